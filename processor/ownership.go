package processor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// This file holds how tasks come to a loop and leave it.

func (l *loop) rebalance(ctx context.Context, e groupEvent) error {
	if e.kind == assigned {
		unbroken := l.members.unbroken(e)
		if l.members.apply(e); !unbroken {
			return cluster.Errorf("the instance missed a generation of the group")
		}
		return l.place(ctx)
	}
	defer l.members.apply(e)
	if e.kind == lost {
		return cluster.Errorf("the instance has lost its place in the group")
	}
	l.heldAt = time.Now()
	return l.handOver(ctx, e.tasks)
}

// place acts on an assignment: it starts a restore for each task that is new, and
// follows those that the instance is a standby for.
func (l *loop) place(ctx context.Context) error {
	verdict := l.members.verdict
	l.tidy, l.asked, l.removed = verdict.Uniform, verdict.Rejoin, false
	l.placedAt, l.readyAt = time.Now(), time.Time{}
	declined := func(id assign.Task) bool { return slices.Contains(*l.members.declined.Load(), id.Source) }
	// An assignment may have been made for the job that ran here before.
	standbys := slices.DeleteFunc(slices.Clone(verdict.Standbys), func(id assign.Task) bool {
		g := l.layout.groups[id.Source]
		return g == nil || g.Name() != id.Source || declined(id) || l.members.owned[id] || id.Partition >= l.layout.topics[id.Source].Partitions()
	})
	stateless := func(id assign.Task) bool { return len(l.layout.groups[id.Source].States) == 0 }
	l.shares.replicas.Store(int64(len(slices.DeleteFunc(slices.AppendSeq(slices.Clone(standbys), maps.Keys(l.members.owned)), stateless))))

	var opened []assign.Task
	for id := range l.members.owned {
		if l.workers[id] != nil || declined(id) {
			continue
		}
		if id.Partition >= l.layout.topics[id.Source].Partitions() {
			return cluster.Errorf("topic %q was given more partitions", id.Source)
		}
		ctx, cancel := context.WithCancel(ctx)
		w := &worker{replica: l.replicas.use(id), group: l.layout.groups[id.Source], ctx: ctx, cancel: cancel, openedAt: l.placedAt}
		w.turn = make(chan struct{}, 1)
		w.queues, w.waiting = make([]queue, len(w.group.Sources)), make([][]*kgo.Record, len(w.group.Sources))
		l.workers[id], opened = w, append(opened, id)
		wait := w.interrupt()
		l.start(w, restoring, func() error {
			wait()
			return l.restoreTask(ctx, w)
		})
	}
	l.setStandbys(standbys)
	for _, r := range l.replicas.all() {
		if r.unused {
			r.then(func(context.Context) { r.close() })
		}
	}
	l.metrics.rebalances.Inc()
	l.reroute()
	l.warmedUp = l.warmedUp || len(verdict.Awaited) == 0
	if len(opened) > 0 {
		l.background(func(ctx context.Context) { l.abortAbandoned(ctx, opened) })
	}
	return nil
}

// restored takes the outcome of w's restore.
func (l *loop) restored(ctx context.Context, w *worker, err error) error {
	switch {
	case err == nil:
		w.restored, w.cached, w.untried, w.watermark = true, w.store.Size(), w.task.Open(), w.task.Watermark()
		w.warm.Store(true)
		if w.snapshots != nil {
			// They are spread out, so that the tasks do not all save at once.
			w.snapshotter.nextAt = time.Now().Add(l.SnapshotInterval/2 + rand.N(l.SnapshotInterval/2))
			if w.mark.Position != nil {
				w.snapshotter.changedAt = time.Now()
			}
		}
		l.hasRun = true
		w.serve(w.store)
		return nil
	case w.leaving && cluster.IsTransient(err):
		return nil // it was cut short, and what it has done is sound
	case w.leaving:
		w.failure = err
		return nil
	}
	if err = w.explain(err); cluster.IsTransient(err) {
		return err
	}
	// An upgraded instance has added a state, and has then gone. It is likely to be
	// back, and the others stopping would not help.
	if errors.As(err, new(task.MissingStateError)) && l.hasRun {
		l.members.decline(w.id.Source)
		return cluster.Errorf("%w; this instance leaves the source to those that have the state", err)
	}
	// If the instance has lost the task unawares, the new owner's commits look like damage.
	return cmp.Or(l.members.confirm(ctx), err)
}

// askForMoves starts a rebalance, once for each assignment, if that would move a task
// to where it is better off.
func (l *loop) askForMoves(now time.Time) {
	const (
		// Each rebalance holds every instance up for a moment, so copies that are warm
		// wait for the others, though not for ever.
		patience = 30 * time.Second
		// A restore that takes this long is not a restart's, and a standby would do better.
		slow = 2 * time.Second
	)
	if l.asked {
		return
	}
	awaited, warm := 0, 0
	for _, s := range *l.standbys.Load() {
		if slices.Contains(l.members.verdict.Awaited, s.id) {
			if awaited++; s.warm.Load() {
				warm, l.readyAt = warm+1, cmp.Or(l.readyAt, now)
			}
		}
	}
	l.asked = warm > 0 && (warm == awaited || now.Sub(l.readyAt) > patience)
	for _, w := range l.workers {
		if l.StandbyReplicas > 0 && w.activity == restoring && !w.openedAt.IsZero() && now.Sub(w.openedAt) > slow && w.remaining() > bulkOffsets {
			l.asked, w.openedAt = true, time.Time{}
		}
	}
	// A restart may have changed the instance's address, which is not worth holding a short restore up for.
	settled := l.busy[restoring] == 0 || now.Sub(l.placedAt) > slow
	if l.asked = l.asked || settled && !slices.Contains(l.members.verdict.Peers, l.self); l.asked {
		l.members.client.ForceRebalance()
	}
}

// handOver commits everything, and lets the given tasks go. They are saved and closed
// in the background, since their next owner does not need that.
func (l *loop) handOver(ctx context.Context, ids []assign.Task) error {
	var leaving []*worker
	for _, id := range ids {
		if w := l.workers[id]; w != nil {
			w.leaving, leaving = true, append(leaving, w)
			w.cancel()
		}
	}
	// In the middle of a rebalance the fence is out of date. All that can be open then
	// is the first epoch of a task that has just been restored, which nobody needs.
	if l.members.active {
		if err := l.settle(ctx); err != nil {
			return err
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	busy := func(w *worker) bool { return w.activity != idle }
	if err := l.await(ctx, func() bool { return !slices.ContainsFunc(leaving, busy) }); err != nil {
		return err
	}
	if err := l.enqueue(l.input.interrupt()); err != nil {
		return err
	}
	for _, w := range leaving {
		l.stopFetching(w)
		delete(l.workers, w.id)
		w.serve(nil)
		if w.failure != nil {
			w.then(func(context.Context) { w.closeAfter(w.failure) })
		}
		l.setAside(w.replica)
	}
	return nil
}

// shutDown leaves the group as soon as all is committed, and then saves.
func (l *loop) shutDown(ctx context.Context) error {
	l.notReady.Store("shutting down")
	if err := l.handOver(ctx, slices.Collect(maps.Keys(l.workers))); err != nil {
		return err
	}
	l.setStandbys(nil)
	l.members.leave(ctx)
	return nil
}

// drop closes every replica, and forgets what is not on disk.
func (l *loop) drop() {
	l.pause.Store(true)
	for _, w := range l.workers {
		w.cancel()
	}
	if l.inFlight != nil {
		// Left to finish, it is spared an open transaction. The next restore finds its outcome.
		_ = l.record(<-l.outcome)
	}
	for range l.busy[restoring] + l.busy[processing] + l.busy[fetching] + l.busy[saving] {
		(<-l.reports).worker.startUpload()
	}
	for _, w := range l.workers {
		w.serve(nil)
		w.unused = true
		if useless(w.failure) {
			w.then(func(context.Context) { w.closeAfter(w.failure) })
		}
	}
	for _, s := range *l.standbys.Load() {
		s.unused = true
	}
	replicas := l.replicas.all()
	for _, r := range replicas {
		r.then(func(context.Context) { r.close() })
	}
	for _, r := range replicas {
		r.interrupt()()
	}
	l.metrics.show(status{})
	l.metrics.lag.Reset()
	l.metrics.watermarkDelay.Reset()
	l.router.SetTasks(nil)
}
