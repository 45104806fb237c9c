package processor

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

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
		l.tidy = l.members.balancer.Uniform()
		return l.openTasks(ctx)
	}
	defer l.members.apply(e)
	if e.kind == lost {
		return cluster.Errorf("the instance has lost its place in the group")
	}
	l.heldAt = time.Now()
	return l.handOver(ctx, e.tasks)
}

// openTasks starts a restore for each task that is owned and not yet open.
func (l *loop) openTasks(ctx context.Context) error {
	tasks := int64(max(1, len(l.members.owned)))
	l.shares.cache.Store(int64(l.budget.cache) / tasks)
	l.shares.tail.Store(maxTail / tasks)
	for id := range l.members.owned {
		if l.workers[id] != nil || slices.Contains(*l.members.declined.Load(), id.Source) {
			continue
		}
		if id.Partition >= l.layout.topics[id.Source].Partitions() {
			return cluster.Errorf("topic %q was given more partitions", id.Source)
		}
		ctx, cancel := context.WithCancel(ctx)
		w := &worker{id: id, group: l.layout.groups[id.Source], dir: l.dir.task(id), ctx: ctx, cancel: cancel, log: l.Logger, saves: l.saves}
		l.workers[id] = w
		r := &restore{worker: w, service: l.service, layout: l.layout, shares: &l.shares}
		l.start(w, restoring, func() (int, error) { return 0, r.run(ctx) })
	}
	return nil
}

// restored takes the outcome of w's restore.
func (l *loop) restored(ctx context.Context, w *worker, err error) error {
	if err == nil && !w.leaving {
		w.cached, w.untried = w.store.Size(), w.task.Open()
		l.hasRun = true
		return nil
	}
	w.cancel()
	delete(l.workers, w.id)
	w.close()
	if w.leaving {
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

// handOver commits everything, and then saves and closes the given tasks, so that
// they are warm should they come back.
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
	var saves sync.WaitGroup
	errs := make([]error, len(leaving))
	for i, w := range leaving {
		if l.workers[w.id] == nil {
			continue // its restore was cut short
		}
		l.stopFetching(w)
		delete(l.workers, w.id)
		saves.Go(func() {
			if !w.task.Open() && l.StateBackend == backendRocksDB {
				errs[i] = w.explain(w.save(math.MaxInt))
			}
			w.close()
		})
	}
	saves.Wait()
	return cmp.Or(errs...)
}

// drop closes every task and forgets what is not on disk.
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
		<-l.reports
	}
	for _, w := range l.workers {
		w.close()
	}
	l.metrics.running.Set(0)
	l.metrics.restoring.Set(0)
	l.metrics.cacheBytes.Set(0)
}
