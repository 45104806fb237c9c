package processor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// A loop runs the instance's tasks until something fails. One goroutine makes
// every decision; the work itself is done by goroutines that report back.
//
// Tasks process into memory. When a commit is due they pause between two records,
// their epochs are sealed, and they go on while the transaction is written. What
// they do meanwhile rests on an epoch that may yet abort, which is safe because:
//
//   - one transaction is in flight at most, and any failure ends the loop;
//   - a task saves only when it has no open or committing epoch;
//   - a rebalance first commits everything, and no task processes until the next
//     assignment, which ends the loop unless ownership was unbroken.
type loop struct {
	*service
	layout   *layout
	input    *input
	producer *producer
	workers  map[assign.Task]*worker
	standbys atomic.Pointer[[]*standby]
	shares   *shares
	replays  map[string]string // the source of each replay topic

	// background runs work that lasts no longer than the loop.
	background func(func(context.Context))
	wakes      chan struct{}

	reports chan report
	busy    [saving + 1]int // workers, by activity
	pause   atomic.Bool

	ends ends
	// lags is by partition of every source. shownAt is when the tasks were last listed.
	lags    atomic.Pointer[map[cluster.Partition]int64]
	shownAt time.Time
	trimmer trimmer
	// tidy is set while retentions are yet to be lowered to the job's TTLs.
	tidy bool

	inFlight  *transaction
	outcome   chan error
	lastSeal  time.Time
	lastTook  time.Duration // from its seal to its outcome
	heldAt    time.Time     // when the last rebalance began
	lastAlarm time.Time     // of the last warning of dead letters

	// These are of the last assignment: when it came, when one of the copies that it
	// awaits was first warm, whether another has been asked for, and whether the copies
	// that it has no use for have been removed.
	placedAt, readyAt time.Time
	asked, removed    bool
}

// A report ends a worker's activity.
type report struct {
	worker *worker
	err    error
}

func newLoop(s *service, l *layout, in *input, p *producer) *loop {
	loop := &loop{
		service: s, layout: l, input: in, producer: p, shares: newShares(s.budget), workers: map[assign.Task]*worker{},
		reports: make(chan report), outcome: make(chan error, 1), wakes: make(chan struct{}, 1),
	}
	loop.replays = map[string]string{}
	loop.standbys.Store(new([]*standby))
	return loop
}

// wake makes the loop look again at what is done in the background.
func (l *loop) wake() {
	select {
	case l.wakes <- struct{}{}:
	default:
	}
}

// run returns nil only once ctx has ended and all is committed and saved.
func (l *loop) run(ctx context.Context) error {
	defer l.drop()
	// A commit or a restore is ended by the loop, not by a signal.
	work := context.WithoutCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helping, stop := context.WithCancel(work)
	defer stop()
	l.background = func(do func(context.Context)) { helpers.Go(func() { do(helping) }) }

	ends := make(chan ends)
	l.background(func(ctx context.Context) { l.watchEnds(ctx, ends) })
	l.background(l.watchLogs)
	l.background(l.watchLag)
	err := l.place(work)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for err == nil {
		timer.Reset(l.advance(work))
		l.publish(time.Now())
		select {
		case <-ctx.Done():
			return l.shutDown(work)
		case e := <-l.members.events:
			err = l.rebalance(work, e)
		case err = <-l.members.failed:
		case fetches := <-l.input.polled:
			err = l.enqueue(fetches)
		case r := <-l.reports:
			err = l.finish(work, r)
		case outcome := <-l.outcome:
			err = l.conclude(outcome)
		case l.ends = <-ends:
			err = l.ends.err
		case <-l.wakes:
		case <-timer.C:
		}
		if err == nil && l.tidy {
			err = l.lowerRetentions(work)
		}
	}
	// What came before a record that stops the service is sound.
	for next := err; errors.As(next, new(*task.RecordError)); {
		if next = l.settle(work); next != nil {
			err = next
		}
	}
	return err
}

// advance starts whatever can start now, and returns how long it can wait for an
// event before it must look again.
func (l *loop) advance(ctx context.Context) time.Duration {
	now := time.Now()
	wake := now.Add(time.Second)
	if !l.members.active {
		return wake.Sub(now)
	}

	l.askForMoves(now)
	l.removeUnused(now)
	l.scheduleSnapshots(now)
	l.trim(now)

	working := 0
	for _, w := range l.workers {
		if w.activity == processing || w.activity == idle && (w.hasRecords() || w.task.Open()) {
			working++
		}
	}
	share := l.shares.each()
	budget := task.Budget{Pause: &l.pause, EpochBytes: l.epochBytes / max(1, working), CacheBytes: share.cache}
	blocked := func(w *worker) bool {
		return w.task.EpochSize() >= budget.EpochBytes || w.mustSave(share, now) || w.snapshotter.wanted
	}

	commit := l.commitDue()
	open, due := l.busy[processing] > 0, !now.Before(commit)
	for _, w := range l.workers {
		if w.sealable() {
			open, due = true, due || blocked(w)
		}
	}
	if open && due && l.inFlight == nil {
		l.pause.Store(true)
	}
	if l.pause.Load() && l.busy[processing] == 0 {
		l.seal(ctx)
	}

	atOnce := l.atOnce(now)
	for _, w := range l.workers {
		if w.activity != idle {
			continue
		}
		if l.tellEnds(w) && !w.started && w.caughtUp() {
			l.startFetching(w)
		}
		// Timers too wait for the broadcasts to catch up.
		ticks, free := w.started && !now.Before(w.due), !l.pause.Load() && l.busy[processing] < atOnce
		switch behind, page := l.feedBehind(w), w.nextPage(); {
		case blocked(w):
			if !w.task.Open() && !w.committing {
				l.saveWorker(w, share.cache)
			}
		case behind != nil:
			l.start(w, fetching, func() error { return behind.fetch(w.ctx) })
		case now.Before(w.stall.until):
			if w.stall.until.Before(wake) {
				wake = w.stall.until
			}
		case page != nil && free:
			open = true
			clear(w.waiting)
			l.start(w, processing, func() error { return w.apply(page, budget) })
		case free && (w.offer() || ticks):
			open = true
			l.start(w, processing, func() error { return w.process(budget) })
		case w.started && !ticks && w.due.Before(wake):
			wake = w.due
		}
	}
	l.feed(now)

	if open && l.inFlight == nil && !l.pause.Load() && commit.Before(wake) {
		wake = commit
	}
	return wake.Sub(now)
}

// atOnce returns how many tasks may be processing.
func (l *loop) atOnce(now time.Time) int {
	// A commit is a chain of round trips: with every core busy, each would wait for the
	// scheduler, and the commit would take several intervals.
	if l.inFlight != nil {
		return max(1, l.cores-1)
	}
	// A core is left for queries too, for as long as the rest keep up.
	keepsUp := l.servesState()
	for _, w := range l.workers {
		keepsUp = keepsUp && !w.waitsSince(now.Add(-l.CommitInterval/4))
	}
	if keepsUp {
		return max(1, l.cores-1)
	}
	// A pause waits for every task that is processing, so only a few more run than there are cores.
	return 2 * l.cores
}

func (l *loop) start(w *worker, a activity, do func() error) {
	w.activity = a
	l.busy[a]++
	go func() {
		r := report{worker: w, err: errors.New("the job's code ended its goroutine")}
		defer func() { l.reports <- r }()
		if a == processing || a == saving {
			w.lock()
			defer w.unlock()
		}
		r.err = do()
	}()
}

// finish takes a worker back from its goroutine.
func (l *loop) finish(ctx context.Context, r report) error {
	w, was := r.worker, r.worker.activity
	w.activity = idle
	l.busy[was]--
	switch {
	case was == restoring:
		return l.restored(ctx, w, r.err)
	case was == saving:
		w.startUpload()
	case was == fetching && w.leaving:
		return nil
	case was == processing:
		w.dequeue()
		r.err = w.waitOut(r.err)
	}
	w.cached, w.watermark = w.store.Size(), w.task.Watermark()
	return w.explain(r.err)
}

// await handles reports until done says so.
func (l *loop) await(ctx context.Context, done func() bool) error {
	for !done() {
		var err error
		select {
		case r := <-l.reports:
			err = l.finish(ctx, r)
		case outcome := <-l.outcome:
			err = l.conclude(outcome)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
