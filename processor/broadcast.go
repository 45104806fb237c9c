package processor

import (
	"context"
	"slices"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
)

// Every task reads a broadcast topic from offsets of its own, so the input's
// consumer cannot serve them. The loop watches how far the topics reach, and a task
// that is behind fetches a page for itself.

// A feed is one partition of one broadcast, as one task reads it.
type feed struct {
	broadcast int // its index in the group
	partition cluster.Partition
	reader    *changelog.Reader
	next      int64 // to fetch
	catchUp   int64 // the task takes no input before it has got here
	page      *chunk
}

func (f *feed) fetch(ctx context.Context) error {
	records, next, err := f.reader.Page(ctx, f.next)
	if err == nil {
		f.page = new(newChunk(0, records))
		f.page.feed, f.page.end, f.next = f, next, next
	}
	return err
}

// enqueuePages puts what has been fetched ahead of the input.
func (w *worker) enqueuePages() {
	for _, f := range w.feeds {
		if f.page != nil {
			w.queue, w.queued = slices.Insert(w.queue, 0, *f.page), w.queued+f.page.bytes
			f.page = nil
		}
	}
}

func (w *worker) hasPage() bool { return len(w.queue) > 0 && w.queue[0].feed != nil }

func (w *worker) caughtUp() bool {
	return !w.hasPage() && !slices.ContainsFunc(w.feeds, func(f *feed) bool { return f.next < f.catchUp })
}

// feedBehind returns a feed that the worker should fetch now, or nil.
func (l *loop) feedBehind(w *worker) *feed {
	for _, f := range w.feeds {
		if f.next < max(f.catchUp, l.ends.broadcasts[f.partition]) && !w.hasPage() {
			return f
		}
	}
	return nil
}
