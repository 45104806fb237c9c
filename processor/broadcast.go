package processor

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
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
	page      *page
}

// A page is what one fetch of a feed gave. end is the offset after it.
type page struct {
	feed    *feed
	records []*kgo.Record
	end     int64
}

func (f *feed) fetch(ctx context.Context) error {
	records, next, err := f.reader.Page(ctx, f.next)
	if err == nil {
		f.page, f.next = &page{f, records, next}, next
	}
	return err
}

// nextPage returns what has been fetched and not yet applied, or nil.
func (w *worker) nextPage() *page {
	for _, f := range w.feeds {
		if f.page != nil {
			return f.page
		}
	}
	return nil
}

// apply consumes a page until the budget says to stop.
func (w *worker) apply(p *page, budget task.Budget) error {
	budget.Interrupted = w.interruptions(w.service.servesState())
	defer w.schedule()
	done, err := w.task.Broadcast(p.feed.broadcast, p.feed.partition.Number, p.records, p.end, time.Now().UnixMilli(), budget)
	if p.records = p.records[done:]; len(p.records) == 0 {
		p.feed.page = nil
	}
	return err
}

func (w *worker) caughtUp() bool {
	return w.nextPage() == nil && !slices.ContainsFunc(w.feeds, func(f *feed) bool { return f.next < f.catchUp })
}

// feedBehind returns a feed that the worker should fetch now, or nil.
func (l *loop) feedBehind(w *worker) *feed {
	for _, f := range w.feeds {
		if f.next < max(f.catchUp, l.ends.broadcasts[f.partition]) && w.nextPage() == nil {
			return f
		}
	}
	return nil
}
