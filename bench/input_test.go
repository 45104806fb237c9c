package main

import (
	"bytes"
	"maps"
	"testing"
)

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

func TestZipfGivesEachDecadeOfRanksAnEqualShare(t *testing.T) {
	in := input{seed: 1, keys: 9999, zipf: true}
	byKey := map[int]int{}
	for id := range 40_000 {
		byKey[in.event(id).key]++
	}
	for first := 1; first < in.keys; first *= 10 {
		events := 0
		for rank := first; rank < 10*first; rank++ {
			events += byKey[in.scatter(rank-1)]
		}
		if events < 9500 || events > 10_500 {
			t.Errorf("the ranks from %d have %d events, not about 10,000", first, events)
		}
	}
}

func TestShufflingMovesFieldsAndKeepsThem(t *testing.T) {
	plain, shuffled := input{keys: 1}, input{keys: 1, fields: shuffledOrder(1)}
	a, b := plain.appendValue(nil, plain.event(7)), shuffled.appendValue(nil, shuffled.event(7))
	if bytes.Equal(a, b) || !maps.Equal(decode[map[string]any](a), decode[map[string]any](b)) {
		t.Errorf("%s was shuffled to %s", a, b)
	}
}
