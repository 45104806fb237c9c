package task

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// clocks is what a task needs to follow processing time and event time.
//
// The watermark moves after each record, not on a period, and its timers fire
// before the next. So what fires when depends only on the input.
type clocks struct {
	// eventTimers has an item for each operator, upstream first.
	eventTimers      [][]topology.TimerSet
	hasEventTimers   bool
	processingTimers []topology.TimerSet
	// ends has each source's end offset, as it was at endsAt.
	ends     []int64
	endsAt   int64
	sealedAt int64
}

func (t *Task) startClocks(now int64) {
	t.job.Watermark, t.job.NextWatermark = t.position.Watermark, t.position.NextWatermark
	t.ends, t.sealedAt = make([]int64, len(t.sources)), now
	t.eventTimers = make([][]topology.TimerSet, len(t.job.Operators))
	for i, operator := range t.job.Operators {
		for _, set := range operator.Timers {
			if set.Kind == stores.KindEventTimers {
				t.eventTimers[i], t.hasEventTimers = append(t.eventTimers[i], set), true
			} else {
				t.processingTimers = append(t.processingTimers, set)
			}
		}
	}
	t.setTime(now)
}

func (t *Task) setTime(now int64) {
	t.job.Now = now
	t.store.SetTime(now)
}

// SetEnds tells the task where its sources ended at a time. Only that can show one
// to be idle: records that have not arrived may just not have been fetched.
func (t *Task) SetEnds(ends []int64, at int64) {
	copy(t.ends, ends)
	t.endsAt = at
}

// Offset returns where a source resumes.
func (t *Task) Offset(source int) int64 { return t.sources[source].Offset }

// Watermark returns the event time that every operator has reached.
func (t *Task) Watermark() int64 { return t.job.Watermark }

// AdvanceWatermark moves the watermark to at, unless it is there already. The next
// Tick fires the timers.
func (t *Task) AdvanceWatermark(at int64) {
	// One move must finish before the next begins, or where a task paused would
	// decide which watermarks its handlers saw.
	if at > t.job.Watermark && t.job.NextWatermark == t.job.Watermark {
		t.begin()
		t.job.NextWatermark = at
	}
}

// observe takes the time of a record that has just got through.
func (t *Task) observe(source int) {
	at := t.sources[source]
	at.ActiveAt = t.job.Now
	if behind := t.Group.Clocks[source].OutOfOrder.Milliseconds() + 1; t.job.RecordTime > at.Watermark+behind {
		at.Watermark = t.job.RecordTime - behind
		t.AdvanceWatermark(t.combined())
	}
}

func (t *Task) idle(source int) bool {
	after, at := t.Group.Clocks[source].IdleAfter.Milliseconds(), t.sources[source]
	return after > 0 && at.Offset >= t.ends[source] && t.endsAt >= at.ActiveAt+after
}

// combined returns the least of the active sources' watermarks or, if all are idle,
// the greatest.
func (t *Task) combined() int64 {
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	if t.ManualWatermark {
		return greatest
	}
	for i, at := range t.sources {
		if greatest = max(greatest, at.Watermark); !t.idle(i) {
			least = min(least, at.Watermark)
		}
	}
	return min(least, greatest)
}

// Tick does what the time calls for, and reports whether it has finished. If the
// budget ran out first, a later Tick or Process goes on.
func (t *Task) Tick(now int64, budget Budget) (done bool, err error) {
	t.setTime(now)
	if err := t.store.Fault(); err != nil {
		return false, err
	}
	if now >= t.expiryDue() {
		t.begin()
	}
	if done, err = t.fire(budget); !done {
		return false, err
	}
	t.AdvanceWatermark(t.combined())
	return t.fire(budget)
}

// NextTick returns the time from which Tick has something to do.
func (t *Task) NextTick() (int64, error) {
	if max(t.job.NextWatermark, t.combined()) > t.job.Watermark {
		return math.MinInt64, nil
	}
	_, next, err := earliest(t.processingTimers)
	return min(next, t.expiryDue()), err
}

// sweepPeriod is how far a state's floor moves between two sweeps.
func sweepPeriod(ttl time.Duration) int64 { return max(ttl/2, time.Second).Milliseconds() }

// expiryDue returns when a task with no input is to commit all the same. A backend
// may drop only what has expired by a commit, so those go on until the last entry
// has been swept.
func (t *Task) expiryDue() int64 {
	due := int64(math.MaxInt64)
	for i, d := range t.Group.States {
		if d.TTL == 0 {
			continue
		}
		period, newest := sweepPeriod(d.TTL), t.store.Expiry(i).Newest
		if newest > 0 && t.position.States[d.Name].Floor <= newest+period && t.epoch == nil {
			due = min(due, t.sealedAt+period)
		}
	}
	return due
}

// fire runs the timers that are due, and reports whether it has finished.
//
// As in Flink, a watermark reaches an operator only after those upstream have fired
// for it, so what they emit is not late. Going over them again after a pause does
// no harm: nothing can have given them another timer.
func (t *Task) fire(budget Budget) (done bool, err error) {
	job := t.job
	if job.NextWatermark > job.Watermark {
		if t.hasEventTimers {
			t.begin()
			for i, operator := range job.Operators {
				operator.Reached = true
				if done, err = t.drain(t.eventTimers[i], job.NextWatermark, budget); !done {
					return false, err
				}
			}
			for _, operator := range job.Operators {
				operator.Reached = false
			}
		}
		job.Watermark = job.NextWatermark
	}
	return t.drain(t.processingTimers, job.Now, budget)
}

// drain fires the timers of sets that are due at until, earliest first. It fires at
// least one, so that it gets on whatever the budget.
func (t *Task) drain(sets []topology.TimerSet, until int64, budget Budget) (done bool, err error) {
	for fired := false; len(sets) > 0; fired = true {
		set, at, err := earliest(sets)
		if err != nil || set == nil || at > until {
			return err == nil, err
		}
		if fired && t.spent(budget) {
			return false, nil
		}
		t.begin()
		key := set.Take()
		rejected, err := t.run(key, func() error { return set.Fire(key, at) })
		if rejected != nil && err == nil {
			timer := &kgo.Record{Topic: t.Group.Name(), Partition: t.Partition, Key: key, Timestamp: time.UnixMilli(at)}
			if err = t.deadLetter(timer, set.Name, rejected); err != nil {
				set.PutBack()
			}
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// earliest returns the set with the first timer, or nil, and that timer's time.
func earliest(sets []topology.TimerSet) (first *topology.TimerSet, at int64, err error) {
	at = math.MaxInt64
	for i := range sets {
		next, ok, err := sets[i].Next()
		if err != nil {
			return nil, 0, err
		}
		if ok && (first == nil || next < at) {
			first, at = &sets[i], next
		}
	}
	return first, at, nil
}
