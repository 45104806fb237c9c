package main

import (
	"slices"
	"sync"
	"time"
)

// arrivals records when a read_committed reader got each partition's outputs.
type arrivals struct {
	mu         sync.Mutex
	partitions [][]arrival
}

// An arrival is the outputs that came at one time, up to an offset.
type arrival struct {
	time time.Time
	last int64
}

func (a *arrivals) add(partition int32, offset int64, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := a.partitions[partition]
	if n := len(all); n > 0 && all[n-1].time.Equal(at) {
		all[n-1].last = offset
		return
	}
	a.partitions[partition] = append(all, arrival{at, offset})
}

// reached gives, for each partition, when an output first came from its mark or beyond. It gives
// nil while some partition has had none.
func (a *arrivals) reached(marks offsets) []time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	times := make([]time.Time, len(marks))
	for partition, all := range a.partitions {
		i := slices.IndexFunc(all, func(a arrival) bool { return a.last >= marks[partition] })
		if i < 0 {
			return nil
		}
		times[partition] = all[i].time
	}
	return times
}

// longestGap is the longest wait between two of a partition's arrivals, of those that ended after
// a given time.
func (a *arrivals) longestGap(since time.Time) (longest time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, all := range a.partitions {
		for i := len(all) - 1; i > 0 && all[i].time.After(since); i-- {
			longest = max(longest, all[i].time.Sub(all[i-1].time))
		}
	}
	return longest
}
