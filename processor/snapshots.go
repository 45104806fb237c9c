package processor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/stores/snapshot"
)

// This file holds when snapshots are taken and used. No failure of their target is a
// failure of the service: the changelog has all that they do.

// snapshotFolder returns nil if the task has no snapshots. The ID keeps them apart from
// those of another cluster, or from before a reset.
func (s *service) snapshotFolder(l *layout, id assign.Task) *snapshot.Folder {
	g := l.groups[id.Source]
	if s.repository == nil || len(g.States) == 0 {
		return nil
	}
	return s.repository.Folder(snapshotPath(s.AppID, id.Source, l.topics[g.positionTopic()].ID, id.Partition))
}

// offsetBytes is how much can be downloaded in about the time that replaying one
// offset takes.
const offsetBytes = 200

// seed closes the replica and replaces its files with a snapshot's, if there is one
// that saves time.
func (c *catchUp) seed(ctx context.Context) (replaced bool, err error) {
	lag := c.lag()
	// A restart on a good disk does not depend on the target, even for its speed.
	recent := lag < bulkOffsets || time.Since(c.mark.CurrentAt) < 2*max(c.service.SnapshotInterval, maxSaveDelay)
	if c.snapshots == nil || lag == 0 || recent && !c.empty {
		return false, nil
	}
	for m, err := range c.snapshots.Snapshots(ctx) {
		var dir string
		if err == nil {
			var at mark
			if m.Backend != c.service.StateBackend || slices.Contains(c.spoilt, m.Name) || json.Unmarshal(m.Mark, &at) != nil {
				continue
			}
			gain := min(lag, at.reached(c.group)-c.reached.Load())
			if gain <= 0 || !c.empty && gain < m.Size()/offsetBytes {
				break
			}
			// A commit's marker follows its position.
			position := c.own(c.group.positionTopic())
			if behind := at.Behind || c.bounds.of[position].End > m.Sequence+1; behind && c.outlived(at.CurrentAt) {
				err = errTooOld
			} else {
				dir, err = c.download(ctx, m, gain)
			}
		}
		if err == nil {
			err = cmp.Or(c.remove(), c.service.dir.install(dir, c.dir))
			c.origin = m.Name
			return true, err
		}
		if ctx.Err() != nil {
			return false, cluster.Errorf("fetching a snapshot: %w", ctx.Err())
		}
		c.service.metrics.snapshotFailures.Inc()
		c.service.Logger.Warn("passing over a snapshot", "task", c.String(), "cause", err)
		if !errors.Is(err, snapshot.ErrUnusable) {
			break
		}
	}
	return false, nil
}

// download returns a folder with the files of a snapshot that is gain offsets ahead.
func (c *catchUp) download(ctx context.Context, m *snapshot.Manifest, gain int64) (string, error) {
	s, began := c.service, time.Now()
	dir, err := s.dir.scratch()
	if err != nil {
		return "", err
	}
	defer c.fetched.Store(0)
	offsetsPerByte := float64(gain) / float64(max(1, m.Size()))
	err = c.snapshots.Download(ctx, m, dir, func(bytes int64) {
		offsets := int64(float64(bytes) * offsetsPerByte)
		c.fetched.Add(offsets)
		s.progress.done.Add(offsets)
		s.metrics.downloaded.Add(float64(bytes))
	})
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	s.Logger.Info("snapshot fetched", "task", c.String(), "bytes", m.Size(), "took", time.Since(began).Round(time.Millisecond))
	return dir, nil
}

// A snapshotter is a worker's way from one snapshot to the next:
//
//	waiting → wanted, which makes the worker save → uploading, while it goes on
type snapshotter struct {
	// changedAt is when the first commit since the last checkpoint was, or zero. While
	// that checkpoint is not known to be on the target, pendingAt is the same for it.
	changedAt, pendingAt time.Time
	nextAt               time.Time
	wanted               bool
	// upload is set by the save, for the loop to start.
	upload   func(context.Context)
	uploaded chan error // nil unless uploading
}

// oldest returns the time of the first commit that no snapshot has, or zero.
func (s *snapshotter) oldest() time.Time { return cmp.Or(s.pendingAt, s.changedAt) }

// uploadsAtOnce is low because a checkpoint holds on to what its backend replaces.
const uploadsAtOnce = 2

// scheduleSnapshots picks the workers that are to take a checkpoint.
func (l *loop) scheduleSnapshots(now time.Time) {
	var due []*worker
	busy := 0
	for _, w := range l.workers {
		s := &w.snapshotter
		select {
		case err := <-s.uploaded:
			if s.uploaded = nil; err == nil {
				s.pendingAt = time.Time{}
			}
		default:
		}
		if s.wanted || s.uploaded != nil {
			busy++
		} else if !s.oldest().IsZero() && now.After(s.nextAt) {
			due = append(due, w)
		}
	}
	slices.SortFunc(due, func(a, b *worker) int { return a.snapshotter.nextAt.Compare(b.snapshotter.nextAt) })
	for _, w := range due[:min(len(due), uploadsAtOnce-busy)] {
		w.snapshotter.wanted, w.snapshotter.nextAt = true, now.Add(l.SnapshotInterval)
	}
}

// checkpoint follows a save, and returns the job that makes a snapshot of it. That job
// sends its outcome to done.
func (l *loop) checkpoint(r *replica, done chan<- error) func(context.Context) {
	scratch, err := l.dir.scratch()
	dir, finish := filepath.Join(scratch, "checkpoint"), func() error { return nil }
	if err == nil {
		finish, err = r.backend.Checkpoint(dir)
	}
	folder, m := r.snapshots, snapshot.Manifest{Sequence: r.mark.Logs[r.group.positionTopic()].Offset, Backend: l.StateBackend, Mark: r.store.Mark()}

	return func(ctx context.Context) {
		if err == nil {
			err = finish()
		}
		if err == nil {
			err = folder.Upload(ctx, dir, m, func(bytes int64) { l.metrics.uploaded.Add(float64(bytes)) })
		}
		if err := errors.Join(err, os.RemoveAll(scratch)); err == nil {
			l.metrics.snapshots.Inc()
		} else if ctx.Err() == nil {
			l.metrics.snapshotFailures.Inc()
			l.Logger.Warn("could not take a snapshot; the state is safe in the changelog", "task", r.String(), "cause", err)
		}
		// The next snapshot would cut the clean-up short, so it waits for one round. After a
		// failure, that may be what makes room.
		more := ctx.Err() == nil && l.tidySnapshots(ctx, r, folder)
		done <- err
		l.wake()
		for more && cluster.Sleep(ctx, l.snapshotGrace()) {
			more = l.tidySnapshots(ctx, r, folder)
		}
	}
}

// snapshotGrace is how long a download may take and still find all its files.
func (s *service) snapshotGrace() time.Duration { return 10 * s.SnapshotInterval }

func (s *service) tidySnapshots(ctx context.Context, r *replica, folder *snapshot.Folder) (more bool) {
	more, err := folder.Tidy(ctx, time.Now().Add(-s.snapshotGrace()))
	if err != nil && ctx.Err() == nil {
		s.metrics.snapshotFailures.Inc()
		s.Logger.Warn("could not delete old snapshots", "task", r.String(), "cause", err)
	}
	return more
}

// saveWorker starts a save and, if one is wanted, a checkpoint.
func (l *loop) saveWorker(w *worker, cache int) {
	s := &w.snapshotter
	var done chan error
	if s.wanted {
		done = make(chan error, 1)
		s.wanted, s.uploaded, s.pendingAt, s.changedAt = false, done, s.oldest(), time.Time{}
	}
	l.start(w, saving, func() error {
		err := w.saveAndShrink(cache, cache/2)
		if err == nil && done != nil {
			s.upload = l.checkpoint(w.replica, done)
		}
		return err
	})
}

// startUpload follows a save.
func (w *worker) startUpload() {
	if s := &w.snapshotter; s.upload != nil {
		w.then(s.upload)
		s.upload = nil
	}
}
