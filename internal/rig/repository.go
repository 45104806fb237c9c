package rig

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// inRepository returns the absolute form of a path below the repository's root.
func inRepository(t testing.TB, path string) string {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	Check(t, err)
	return filepath.Join(strings.TrimSpace(string(root)), path)
}
