package processor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
)

// A worker is one task that the instance owns, with its replica and its waiting records.
//
//	restoring → idle ⇄ processing, saving, or fetching a broadcast
//
// Every activity but idle is a goroutine that the loop starts, and that has the
// worker to itself until it reports back.
type worker struct {
	*replica
	reader
	due time.Time // when the task next needs a tick
	// waiting has what the task has been offered from each queue, and has yet to take.
	waiting [][]*kgo.Record

	// The rest belongs to the loop at all times.
	group       *groupLayout
	activity    activity
	ctx         context.Context // of what it asks of Kafka
	cancel      context.CancelFunc
	openedAt    time.Time // zero once its restore has been found slow
	restored    bool      // it is idle without that only if its restore was cut short
	feeds       []*feed   // set by the restore
	started     bool      // it has caught up with its broadcasts, and its sources are being fetched
	queues      []queue
	starving    bool // it has records, but waits for others
	cached      int  // bytes, when last idle
	committing  bool
	leaving     bool
	endsAt      int64 // of the last ends that the task was told
	untried     bool  // it has a changed position that has yet to commit
	snapshotter snapshotter
	stall       stall
	failure     error
	watermark   int64 // when last idle
}

type activity int

const (
	idle activity = iota
	restoring
	processing
	fetching
	saving
)

// sliceRecords is how many records have their state read in one call.
const sliceRecords = 1024

// process consumes what is waiting, until the budget says to stop or one source has no more.
// With nothing waiting, it does only what the time calls for.
func (w *worker) process(budget task.Budget) error {
	budget.Interrupted = w.interruptions(w.service.servesState())
	defer w.schedule()
	slice := make([][]*kgo.Record, len(w.waiting))
	for {
		for i, records := range w.waiting {
			slice[i] = records[:min(len(records), sliceRecords)]
		}
		err := w.task.Process(slice, time.Now().UnixMilli(), budget)
		more := false
		for i, records := range w.waiting {
			taken := min(len(records), sliceRecords) - len(slice[i])
			for _, r := range records[:taken] {
				r.Recycle()
			}
			w.waiting[i] = records[taken:]
			more = more || len(slice[i]) == 0 && len(w.waiting[i]) > 0
		}
		if err != nil || !more {
			return err
		}
	}
}

// schedule notes when the task next needs a tick.
func (w *worker) schedule() {
	next, err := w.task.NextTick()
	if err != nil {
		next = 0 // the tick will report it
	}
	// It is looked at again within the hour, and far times would overflow.
	if w.due = time.UnixMilli(max(next, 1)); next > time.Now().Add(time.Hour).UnixMilli() {
		w.due = time.Now().Add(time.Hour)
	}
}

// sealable reports whether the worker has an epoch that the loop may seal now.
func (w *worker) sealable() bool {
	return (w.activity == idle || w.activity == fetching) && w.restored && w.task.Open()
}

// committed notes that e, sealed at the given time, is in Kafka.
func (w *worker) committed(e *task.Epoch, sealedAt time.Time) {
	for i, log := range e.Logs {
		if log.Last >= 0 {
			w.advance(w.group.logs[i], log.End)
		}
	}
	w.mark.Position, w.mark.CurrentAt = e.Position, sealedAt
	w.tail += e.LogBytes
	w.task.Committed(e)
	if w.snapshots != nil && w.snapshotter.changedAt.IsZero() {
		w.snapshotter.changedAt = sealedAt
	}
}

// explain names the task in an activity's error, and keeps that for when the worker
// is dropped. A damaged copy is then removed, so that the next loop rebuilds it.
func (w *worker) explain(err error) error {
	switch w.failure = err; {
	case errors.Is(err, stores.ErrDamaged):
		return cluster.Errorf("task %s: %w; it will be rebuilt", w, err)
	case errors.Is(err, codec.ErrUnavailable): // from a state's codec, which has spoilt the store
		return cluster.Errorf("task %s: %w", w, err)
	case err != nil:
		return fmt.Errorf("task %s: %w", w, err)
	}
	return nil
}
