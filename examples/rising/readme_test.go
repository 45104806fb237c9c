package main

import (
	"os"
	"strings"
	"testing"
)

func TestReadmeShowsThisProgram(t *testing.T) {
	source, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	if _, program, _ := strings.Cut(string(source), "\n"); !strings.Contains(string(readme), program) {
		t.Error("the README's job is not main.go")
	}
}
