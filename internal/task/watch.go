package task

import (
	"slices"
	"time"
)

// A Watch works out the Quiet of sources from the ends that it is shown.
type Watch[Partition comparable] struct {
	// Dial is what the clock counts from.
	Dial int64
	// readings has each value that the clock has had within the longest IdleAfter, an hour.
	readings []reading
	last     map[Partition]reading
}

type reading struct{ at, value int64 }

// Observe takes the high watermarks of all the job's inputs, and returns the clock.
func (w *Watch[Partition]) Observe(at int64, ends map[Partition]int64) (clock int64) {
	if w.last == nil {
		w.last = map[Partition]reading{}
	}
	clock = w.Dial
	for p, end := range ends {
		if last, ok := w.last[p]; !ok || last.value != end {
			w.last[p] = reading{at, end}
		}
		clock += end
	}
	if n := len(w.readings); n == 0 || w.readings[n-1].value != clock {
		w.readings = append(w.readings, reading{at, clock})
	}
	for len(w.readings) > 1 && w.readings[1].at <= at-time.Hour.Milliseconds() {
		w.readings = w.readings[1:]
	}
	return clock
}

// Quiet returns a partition's, as of the last observation, which was at now.
func (w *Watch[Partition]) Quiet(p Partition, idleAfter time.Duration, now int64) int64 {
	then := now - idleAfter.Milliseconds()
	if last, ok := w.last[p]; !ok || last.at > then {
		return none
	}
	i, _ := slices.BinarySearchFunc(w.readings, then, func(r reading, then int64) int {
		if r.at <= then {
			return -1
		}
		return 1
	})
	return w.readings[max(0, i-1)].value
}
