package task

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file holds which record a task takes next.

// Process consumes records, and leaves the rest in waiting, which has a batch for each of
// the group's sources. It returns when a batch has run out, or the next record has to wait
// for another source. Timers fire between records as they fall due. The records are only lent.
//
// Tables go first. Of the other sources, the one with the earliest record does.
func (t *Task) Process(waiting [][]*kgo.Record, now int64, budget Budget) error {
	if done, err := t.Tick(now, budget); !done || !t.Ready(waiting) {
		return err
	}
	t.keys = t.keys[:0]
	defer func() { clear(t.keys) }()
	only := -1
	for source, records := range waiting {
		if len(records) == 0 || t.table(waiting) >= 0 && source != t.table(waiting) {
			continue
		}
		only = source
		for _, r := range records {
			if r.Key != nil && !r.Attrs.IsControl() {
				t.keys = append(t.keys, r.Key)
			}
		}
	}
	if err := t.store.Prefetch(t.keys, budget.CacheBytes/4); err != nil {
		return err
	}
	t.begin()
	merges := t.table(waiting) < 0 && slices.ContainsFunc(waiting[:only], func(records []*kgo.Record) bool { return len(records) > 0 })
	t.heads = t.heads[:0]
	for source := range waiting {
		if merges {
			t.heads = append(t.heads, t.timeOf(source, waiting[source]))
		}
	}

	for source := only; ; {
		if merges {
			source = slices.Index(t.heads, slices.Min(t.heads))
		}
		if t.gated && t.barred(source, waiting[source][0]) {
			return nil
		}
		if t.Before != nil {
			if err := t.announce(); err != nil {
				return err
			}
			t.Before(waiting[source][0])
		}
		if err := t.consume(source, waiting[source][0]); err != nil {
			return err
		}
		if waiting[source] = waiting[source][1:]; t.spent(budget) {
			return nil
		}
		if t.tablesLoaded() {
			if done, err := t.fire(budget); !done {
				return err
			}
		}
		if len(waiting[source]) == 0 {
			return nil
		}
		if merges {
			t.heads[source] = t.timeOf(source, waiting[source])
		}
	}
}

// Ready reports whether Process would consume anything.
func (t *Task) Ready(waiting [][]*kgo.Record) (ready bool) {
	if t.table(waiting) >= 0 {
		return true
	}
	for source, records := range waiting {
		switch {
		case t.Group.Inputs[source].Table:
		case len(records) == 0 && t.Offset(source) < t.ends.Sources[source].Stable:
			return false
		case len(records) > 0 && t.gated && t.barred(source, records[0]):
			return false
		default:
			ready = ready || len(records) > 0
		}
	}
	return ready
}

// table returns a table that has records waiting, or -1.
func (t *Task) table(waiting [][]*kgo.Record) int {
	for source, records := range waiting {
		if len(records) > 0 && t.Group.Inputs[source].Table {
			return source
		}
	}
	return -1
}

// timeOf returns the time of a source's next record. One that has none goes at once.
func (t *Task) timeOf(source int, records []*kgo.Record) int64 {
	if len(records) == 0 {
		return math.MaxInt64
	}
	r, at := records[0], int64(math.MinInt64)
	switch times := t.job.Times[source]; {
	case r.Attrs.IsControl() || t.replays(source, r):
	case t.Group.Inputs[source].Feeder != nil:
		if wrapped, _, err := unwrap(r.Value); err == nil {
			at = wrapped
		}
	case times == nil:
		at = r.Timestamp.UnixMilli()
	default:
		// If it fails, it will again.
		_ = t.store.Aside(func() {
			if err := times(r.Key, r.Value, r.Timestamp, copyHeaders(r.Headers)); err == nil {
				at = t.job.RecordTime
			} else if blameless(err) {
				t.untimed = err
			}
		})
	}
	return min(at, math.MaxInt64-1)
}

func (t *Task) consume(source int, r *kgo.Record) (err error) {
	switch {
	case t.replays(source, r):
		return t.replay(source, r)
	// A transaction marker only moves the offset. Left behind, the offset
	// would look like lost input once retention had removed the marker.
	case r.Attrs.IsControl():
	case t.Group.Inputs[source].Feeder != nil:
		err = t.receive(source, r)
	case t.partitions > 0 && r.Key != nil && PartitionOf(r, t.partitions) != int(t.Partition):
		err = fmt.Errorf("topic %q, partition %d, offset %d: the key is not in the partition that murmur2 gives it, so reading the topics %q together could "+
			"split its state: have their producers use murmur2, or re-key them, as a join does for a topic that is not declared murmur2", r.Topic, r.Partition, r.Offset, t.Group.Sources)
	default:
		var ok bool
		if ok, err = t.handle(t.job.Inputs[source], r.Key, r); ok && err == nil {
			t.observe(source)
		}
	}
	if err == nil {
		t.sources[source].Offset = r.Offset + 1
	}
	return err
}

// receive consumes a record of an internal topic.
func (t *Task) receive(source int, r *kgo.Record) (err error) {
	if IsAnnouncement(r.Value) {
		var a announcement
		if a, err = parseAnnouncement(r.Value); err == nil {
			t.hear(source, a)
			return nil
		}
	} else {
		var at int64
		inner := &t.unwrapped
		if at, inner.Value, err = unwrap(r.Value); err == nil {
			inner.Topic, inner.Partition, inner.Offset = r.Topic, r.Partition, r.Offset
			inner.Key, inner.Headers, inner.Timestamp = r.Key, r.Headers, time.UnixMilli(at)
			t.job.Floor = t.floor(r)
			_, err = t.handle(t.job.Inputs[source], r.Key, inner)
			t.job.Floor = math.MinInt64
			inner.Key, inner.Value, inner.Headers = nil, nil, nil
			return err
		}
	}
	return fmt.Errorf("topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
}

var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf returns which of n partitions murmur2 gives r's key, which is not null.
func PartitionOf(r *kgo.Record, n int) int { return murmur2.Partition(r, n) }
