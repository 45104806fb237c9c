package task

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/topology"
)

// This file holds when a task notes a [Ceiling].

const (
	leastCeilingPeriod = 500 // milliseconds
	maxCeilings        = 32
)

// longestIdleness is how far back the ceilings must reach.
func longestIdleness(g *topology.Group) (longest time.Duration) {
	for _, input := range g.Inputs {
		if input.Feeder != nil {
			longest = max(longest, longestIdleness(input.Feeder))
		} else if input.IdleAfter != topology.Never && !input.Table {
			longest = max(longest, input.IdleAfter)
		}
	}
	return longest
}

// nextCeiling returns the greatest of the watermarks, if that is news.
func (t *Task) nextCeiling() (watermark int64, ok bool) {
	if t.lone {
		return 0, false
	}
	watermark = math.MinInt64
	for p := range t.streams {
		watermark = max(watermark, p.Watermark)
	}
	ceilings := t.position.Ceilings
	return watermark, watermark > t.job.Watermark && (len(ceilings) == 0 || watermark > ceilings[len(ceilings)-1].Watermark)
}

func (t *Task) ceilingDue() int64 {
	if _, ok := t.nextCeiling(); !ok {
		return math.MaxInt64
	}
	if ceilings := t.position.Ceilings; len(ceilings) > 0 {
		return min(ceilings[len(ceilings)-1].At, t.job.Now) + t.ceilingPeriod
	}
	return math.MinInt64
}

func (t *Task) raiseCeiling() {
	watermark, ok := t.nextCeiling()
	if !ok {
		return
	}
	ceilings := slices.DeleteFunc(t.position.Ceilings, func(c Ceiling) bool { return c.Watermark <= t.job.Watermark })
	t.position.Ceilings = ceilings
	switch n := len(ceilings); {
	// The oldest are the first that a quiet source will reach, so it is the newest that gives way.
	case n == maxCeilings && t.job.Now >= ceilings[n-1].At+t.ceilingPeriod, n > 0 && t.job.Now <= ceilings[n-1].At:
		ceilings = ceilings[:n-1]
	case n > 0 && t.job.Now < ceilings[n-1].At+t.ceilingPeriod:
		return
	}
	t.begin()
	ceilings = append(ceilings, Ceiling{watermark, t.job.Now, none})
	t.position.Ceilings = ceilings
	t.readClock()
}
