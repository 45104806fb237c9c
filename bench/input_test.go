package main

import "testing"

func TestFillTakesEachKeyOnce(t *testing.T) {
	in := input{seed: 1, keys: 10_000, fills: true}
	taken := map[int]bool{}
	for id := range in.keys {
		taken[in.event(id).key] = true
	}
	if len(taken) != in.keys {
		t.Errorf("%d of %d keys were taken", len(taken), in.keys)
	}
}
