package main

import (
	"slices"
	"testing"
	"time"
)

func TestArrivals(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	a := arrivals{partitions: make([][]arrival, 2)}
	a.add(0, 0, at(0))
	a.add(0, 1, at(9))
	a.add(0, 2, at(9))
	a.add(0, 7, at(11))
	a.add(1, 0, at(8))
	a.add(1, 1, at(12))

	if got, want := a.reached(offsets{2, 1}), []time.Time{at(9), at(12)}; !slices.Equal(got, want) {
		t.Errorf("marks that were reached: got %v, want %v", got, want)
	}
	if got, want := a.reached(offsets{3, 0}), []time.Time{at(11), at(8)}; !slices.Equal(got, want) {
		t.Errorf("a mark among aborted outputs: got %v, want %v", got, want)
	}
	if got := a.reached(offsets{0, 2}); got != nil {
		t.Errorf("a mark that was not reached: got %v", got)
	}
	if got, want := a.longestGap(at(10)), 4*time.Second; got != want {
		t.Errorf("the longest gap: got %v, want %v", got, want)
	}
}
