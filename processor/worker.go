package processor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
)

// A worker is one task with its local copy and its waiting records.
//
//	restoring → idle ⇄ processing, saving, or fetching a broadcast
//
// Every activity but idle is a goroutine that the loop starts, and that has the
// worker to itself until it reports back.
type worker struct {
	id    assign.Task
	group *groupLayout
	dir   string

	backend stores.Backend
	store   *stores.Store
	task    *task.Task
	mark    mark
	// tail is the changelog bytes that the backend lacks.
	tail    int
	savedAt time.Time
	// early is the part of its share of the tail that the worker leaves unused. It
	// is random, so that tasks with equal loads do not all stop to save at once.
	early float64
	// shrunkTo and shrunkFor are the cache's size after it last shrank, and its
	// share at the time.
	shrunkTo, shrunkFor int

	due   time.Time // when the task next needs a tick
	log   *slog.Logger
	saves chan struct{}

	// The rest belongs to the loop at all times.
	activity   activity
	ctx        context.Context // of what it asks of Kafka
	cancel     context.CancelFunc
	feeds      []*feed // set by the restore
	started    bool    // it has caught up with its broadcasts, and its sources are being fetched
	queue      []chunk
	queued     int  // bytes
	dequeues   bool // it is processing the head of its queue, not only a tick
	cached     int  // bytes, when last idle
	committing bool
	paused     bool // its partitions are not being fetched
	leaving    bool
	endsAt     time.Time // of the last ends that the task was told
	untried    bool      // it has a changed position that has yet to commit
}

type activity int

const (
	idle activity = iota
	restoring
	processing
	fetching
	saving
)

const markVersion = 1

// A mark says which committed state a local copy holds. It is saved in the same
// atomic write as that state.
type mark struct {
	Version  int             `json:"version"`
	Position json.RawMessage `json:"position,omitempty"`
	// Logs is how far each changelog has been applied, by topic.
	Logs map[string]logMark `json:"logs"`
	// Swept is each state's expiry floor when the backend last swept it.
	Swept map[string]int64 `json:"swept"`
	// CurrentAt is when the copy last reached the end of its logs, or began empty.
	CurrentAt time.Time `json:"current_at"`
	// Behind is set once the copy is known to have missed commits since then.
	Behind bool `json:"behind,omitempty"`
}

type logMark struct {
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
}

func (w *worker) String() string { return fmt.Sprintf("%s/%d", w.id.Source, w.id.Partition) }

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
	return (w.activity == idle || w.activity == fetching) && w.task.Open()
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
		if name := w.group.logs[i]; log.Last >= 0 {
			w.mark.Logs[name] = logMark{w.mark.Logs[name].TopicID, log.End}
		}
	}
	w.mark.Position, w.mark.CurrentAt = e.Position, sealedAt
	w.tail += e.LogBytes
	w.task.Committed(e)
}

// shares are one task's parts of the budget. They change with the number of tasks.
type shares struct{ cache, tail atomic.Int64 }

// maxSaveDelay is how long a quiet task's changes may stay out of its backend.
const maxSaveDelay = time.Minute

// mustSave reports whether the worker is to save before it processes any more.
func (w *worker) mustSave(s *shares, now time.Time) bool {
	return w.overfull(int(s.cache.Load())) || float64(w.tail) > (1-w.early)*float64(s.tail.Load()) || w.tail > 0 && now.Sub(w.savedAt) > maxSaveDelay
}

// overfull is false for a cache that has just shrunk, so that work goes on even
// if it could not get below its share.
func (w *worker) overfull(share int) bool {
	size := w.store.Size()
	return size > share && (size > w.shrunkTo || share != w.shrunkFor)
}

// save writes the committed changes to the backend and, if the cache is over its
// share, makes room. The worker must have nothing uncommitted.
func (w *worker) save(share int) error {
	w.saves <- struct{}{}
	defer func() { <-w.saves }()
	if w.tail > 0 {
		// The sweep comes after the save, to take in its entries. The mark has the
		// one before, which at worst repeats a sweep.
		data, err := json.Marshal(w.mark)
		if err == nil {
			err = w.store.Save(data)
		}
		if err != nil {
			return fmt.Errorf("saving state, which is safe in the changelog: %w", err)
		}
		w.expire()
	}
	w.restartTail()
	if w.store.Size() > share {
		w.store.Shrink(share / 2)
		w.shrunkTo, w.shrunkFor = w.store.Size(), share
	}
	return nil
}

func (w *worker) expire() {
	// One that does not parse is reported by the restore.
	if committed, err := task.ParsePosition(w.mark.Position); err == nil {
		w.task.Expire(committed, w.mark.Swept)
	}
}

func (w *worker) restartTail() { w.tail, w.savedAt, w.early = 0, time.Now(), rand.Float64()/3 }

func (w *worker) close() {
	if w.task != nil {
		if err := w.task.Close(); err != nil {
			w.log.Error("a close hook failed", "task", w.String(), "cause", err)
		}
	}
	if w.backend != nil {
		w.backend.Close()
		w.backend = nil
	}
}

// discard closes the worker and removes its copy.
func (w *worker) discard() error {
	w.close()
	return os.RemoveAll(w.dir)
}

// explain names the task in an activity's error. A damaged copy is removed, so
// that the next loop rebuilds it.
func (w *worker) explain(err error) error {
	if errors.Is(err, stores.ErrDamaged) && w.discard() == nil {
		return cluster.Errorf("task %s: %w; it will be rebuilt from the changelog", w, err)
	}
	if err != nil {
		return fmt.Errorf("task %s: %w", w, err)
	}
	return nil
}
