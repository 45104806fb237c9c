package processor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/stores/snapshot"
)

// A replica is this instance's copy of one task's state, open or not. It belongs to
// the task's worker while there is one, and otherwise to a chain of jobs: following
// the task as a standby, saving and closing, and being removed.
type replica struct {
	id      assign.Task
	service *service
	dir     string

	// These are set while it is open.
	group   *groupLayout
	backend stores.Backend
	store   *stores.Store
	task    *task.Task
	mark    mark
	// snapshots is nil if there are to be none.
	snapshots *snapshot.Folder
	// empty is set if it was opened with nothing, and has yet to reach the end of its logs.
	empty bool
	saver

	// origin names the snapshot that the copy came from, if this process fetched it.
	// spoilt has those that led to a copy which was of no use.
	origin string
	spoilt []string

	// Anyone may read these. reached and target are sums of offsets in the changelogs,
	// and fetched is how many of the offsets between them a download has covered.
	reached, target, fetched atomic.Int64
	warm                     atomic.Bool

	// These belong to the loop.
	last *job
	// unused is set while it has files, but the instance neither runs the task nor follows it.
	unused bool
}

func (r *replica) String() string { return fmt.Sprintf("%s/%d", r.id.Source, r.id.Partition) }

type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// interrupt cancels the replica's job. The replica is free once wait has returned.
func (r *replica) interrupt() (wait func()) {
	last := r.last
	if last == nil {
		return func() {}
	}
	last.cancel()
	return func() { <-last.done }
}

// then makes do the replica's job, to start when the one that it interrupts has ended.
func (r *replica) then(do func(context.Context)) {
	wait := r.interrupt()
	ctx, cancel := context.WithCancel(context.Background())
	next := &job{cancel, make(chan struct{})}
	r.last = next
	go func() {
		defer close(next.done)
		wait()
		do(ctx)
	}()
}

// open opens what is in the replica's folder, and binds the job to it.
func (r *replica) open(l *layout) (err error) {
	s := r.service
	r.group = l.groups[r.id.Source]
	if r.backend == nil {
		if r.backend, err = r.openBackend(); err != nil {
			return err
		}
	}
	r.restartTail()
	if r.store, err = stores.Open(r.backend); err != nil {
		return err
	}
	if s.HTTPToken != "" || s.Queries != nil {
		r.store.KeepCommitted()
	}
	r.mark = mark{Version: markVersion, Logs: map[string]logMark{}, Swept: map[string]int64{}, CurrentAt: time.Now()}
	saved := r.store.Mark()
	if r.empty = saved == nil; !r.empty {
		if err := r.mark.read(saved); err != nil {
			return err
		}
	}
	r.reached.Store(r.mark.reached(r.group))
	r.noteReached()
	r.snapshots = s.snapshotFolder(l, r.id)

	r.task, err = task.New(l.taskConfig(r.group, r.id.Partition), r.store)
	return err
}

func (r *replica) openBackend() (stores.Backend, error) {
	s := r.service
	// A database costs memory, and would hold only a position. Any that is there has dropped states.
	if len(r.group.States) == 0 {
		return memory.NewBudget(math.MaxInt64).Open(), s.dir.remove(r.dir)
	}
	if err := s.dir.claim(r.dir); err != nil {
		return nil, err
	}
	done := s.diskTurn()
	backend, err := s.engine.open(r.dir)
	done()
	if err != nil {
		return nil, err
	}
	return countedBackend{backend, s.metrics.cacheMisses}, nil
}

// release closes the task and its cache, and leaves the backend open.
func (r *replica) release() {
	if r.task != nil {
		if err := r.task.Close(); err != nil {
			r.service.Logger.Error("a close hook failed", "task", r.String(), "cause", err)
		}
	}
	r.store, r.task = nil, nil
	r.warm.Store(false)
	r.target.Store(0)
}

// close forgets what is not on disk.
func (r *replica) close() {
	if r.release(); r.backend != nil {
		done := r.service.diskTurn()
		r.backend.Close()
		done()
		r.backend = nil
	}
	r.reached.Store(r.service.dir.reached(r.dir))
}

// retire is a job that saves the replica and releases it, so that it is warm should it be
// needed again.
func (r *replica) retire(context.Context) {
	if r.task != nil && !r.task.Open() {
		if err := r.save(); err != nil {
			r.closeAfter(err)
		}
	}
	r.release()
}

// noteReached records how far the copy has got, if it outlasts the process.
func (r *replica) noteReached() {
	if r.service.StateBackend == backendRocksDB {
		r.service.dir.noteReached(r.dir, r.reached.Load())
	}
}

// closeAfter closes the replica, and removes it if failure, which may be nil, says
// that it is of no more use.
func (r *replica) closeAfter(failure error) {
	if useless(failure) {
		failure = errors.Join(failure, r.discard())
	}
	if r.close(); failure != nil {
		r.service.Logger.Warn("closed the task's local copy", "task", r.String(), "cause", failure)
	}
}

// errOutdated marks a copy that is sound, but cannot be brought up to date.
var errOutdated = errors.New("the local copy is out of date")

func useless(err error) bool {
	return errors.Is(err, errOutdated) || errors.Is(err, stores.ErrDamaged)
}

// discard removes a useless copy, and rules out the snapshot that it came from.
func (r *replica) discard() error {
	if r.origin != "" {
		r.spoilt = append(r.spoilt, r.origin)
	}
	return r.remove()
}

func (r *replica) remove() error {
	r.close()
	r.origin = ""
	r.reached.Store(0)
	return r.service.dir.remove(r.dir)
}
