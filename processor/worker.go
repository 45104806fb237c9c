package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	due time.Time // when the task next needs a tick

	// The rest belongs to the loop at all times.
	group       *groupLayout
	activity    activity
	ctx         context.Context // of what it asks of Kafka
	cancel      context.CancelFunc
	openedAt    time.Time // zero once its restore has been found slow
	restored    bool      // it is idle without that only if its restore was cut short
	feeds       []*feed   // set by the restore
	started     bool      // it has caught up with its broadcasts, and its sources are being fetched
	queue       []chunk
	queued      int  // bytes
	dequeues    bool // it is processing the head of its queue, not only a tick
	cached      int  // bytes, when last idle
	committing  bool
	paused      bool // its partitions are not being fetched
	leaving     bool
	endsAt      time.Time // of the last ends that the task was told
	untried     bool      // it has a changed position that has yet to commit
	snapshotter snapshotter
	failure     error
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

// process consumes c's records until the budget says to stop, and returns how
// many it took. With no chunk, it does only what the time calls for.
func (w *worker) process(c *chunk, budget task.Budget) (done int, err error) {
	switch now := time.Now().UnixMilli(); {
	case c == nil:
		_, err = w.task.Tick(now, budget)
	case c.feed != nil:
		done, err = w.task.Broadcast(c.feed.broadcast, c.feed.partition.Number, c.records, c.end, now, budget)
	default:
		for slice := range slices.Chunk(c.records, sliceRecords) {
			var n int
			n, err = w.task.Process(c.source, slice, time.Now().UnixMilli(), budget)
			for _, r := range slice[:n] {
				r.Recycle()
			}
			if done += n; err != nil || n < len(slice) {
				break
			}
		}
	}
	w.schedule()
	return done, err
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

// dequeue drops the first n records of the queue.
func (w *worker) dequeue(n int) {
	if head := &w.queue[0]; n < len(head.records) {
		head.records = head.records[n:]
		return
	}
	w.queued -= w.queue[0].bytes
	w.queue = slices.Delete(w.queue, 0, 1)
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
	case err != nil:
		return fmt.Errorf("task %s: %w", w, err)
	}
	return nil
}
