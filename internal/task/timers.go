package task

import (
	"cmp"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// timers is what a task needs to act on processing time and event time.
//
// The watermark moves after each record, not on a period, and its timers fire
// before the next. So what fires when depends only on the input.
type timers struct {
	// eventTimers has an item for each operator, upstream first.
	eventTimers      [][]topology.TimerSet
	hasEventTimers   bool
	processingTimers []topology.TimerSet
	sealedAt         int64
}

func (t *Task) startTimers(now int64) {
	t.job.Watermark, t.job.NextWatermark = t.position.Watermark, t.position.NextWatermark
	t.sealedAt = now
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
	// A timer may emit to a join.
	if !t.tablesLoaded() {
		return true, nil
	}
	if done, err = t.fire(budget); !done {
		return false, err
	}
	t.raiseCeiling()
	t.advance()
	if done, err = t.fire(budget); !done {
		return false, err
	}
	return true, t.announce()
}

// NextTick returns the time from which Tick has something to do.
func (t *Task) NextTick() (int64, error) {
	if !t.tablesLoaded() {
		return t.expiryDue(), nil
	}
	if max(t.job.NextWatermark, t.combined()) > t.job.Watermark {
		return math.MinInt64, nil
	}
	_, next, err := earliest(t.processingTimers)
	announcement, announceErr := t.announcementDue()
	return min(next, t.expiryDue(), t.ceilingDue(), announcement), cmp.Or(err, announceErr)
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
			if set.Evidence != nil {
				_ = t.store.Aside(func() { timer.Value = set.Evidence(at) }) // it can do without
			}
			if err = t.deadLetter(timer, set.Name, rejected); err != nil {
				set.PutBack()
			} else if set.Skip != nil {
				_, err = t.run(key, func() error {
					set.Skip(at)
					return nil
				})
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
