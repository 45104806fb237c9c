package processor

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/stores"
)

// A restore brings a replica up to its task's last commit, and shows that its state
// is whole. It is the only way in which a task opens.
//
// It reads the logs up to their high watermarks as of a moment after the
// assignment. That takes in the last owner's every commit, even one still under
// way: that owner wrote its records before its offsets were accepted, and they
// were accepted only before the assignment.
type restore struct {
	catchUp
	feeds []*feed
}

// restoreTask starts from the best copy that turns out to be of use.
func (l *loop) restoreTask(ctx context.Context, w *worker) error {
	for began, again := time.Now(), false; ; again = true {
		r := &restore{replica: w.replica, layout: l.layout, shares: l.shares}
		err := r.attempt(ctx)
		if err == nil {
			l.Logger.Info("task restored", "task", w.String(), "records", r.records, "took", time.Since(began).Round(time.Millisecond))
			w.feeds = r.feeds
			w.schedule()
		}
		// The local copy is tried once, then each snapshot, and last the changelog alone.
		if !useless(err) || again && w.origin == "" {
			return err
		}
		l.Logger.Warn("rebuilding the task", "task", w.String(), "cause", err)
		if err := w.discard(); err != nil {
			return err
		}
	}
}

func (r *restore) attempt(ctx context.Context) error {
	group := r.layout.groups[r.id.Source]
	var partitions []cluster.Partition
	for _, name := range slices.Concat(group.logs, group.Sources) {
		partitions = append(partitions, r.own(name))
	}
	for _, b := range group.Broadcasts {
		partitions = append(partitions, r.layout.topics[b.Topic].All()...)
	}
	if err := r.prepare(ctx, partitions); err != nil {
		return err
	}
	if err := r.readPosition(ctx); err != nil {
		return err
	}
	if err := r.resumeSources(ctx); err != nil {
		return err
	}
	if err := r.resumeBroadcasts(); err != nil {
		return err
	}
	released, err := r.service.releaseOutlets(ctx, r.layout, group.Group, &r.position)
	if err != nil {
		return err
	}
	for i, d := range group.States {
		if err := r.service.raiseRetention(ctx, group.logs[i], d.TTL, r.committed.States[d.Name]); err != nil {
			return err
		}
	}
	if err := r.readStates(ctx); err != nil {
		return err
	}
	for i, d := range group.States {
		// The last position knew nothing of its own epoch's records. A dump goes by the next one.
		r.position.States[d.Name].End = r.mark.Logs[group.logs[i]].Offset
		if d.Kind == stores.KindUnionList {
			if err := r.readUnion(ctx, i); err != nil {
				return err
			}
		}
	}
	if err := r.task.Resume(r.position, r.changed || released, time.Now().UnixMilli()); err != nil {
		return err
	}
	if r.tail == 0 {
		r.expire() // the last sweep may have been cut short
	}
	return nil
}

// prepare opens the replica if need be, replaces it with a snapshot if that is the
// quicker way, and reads the bounds of the partitions.
func (c *catchUp) prepare(ctx context.Context, partitions []cluster.Partition) (err error) {
	if c.task == nil {
		if err := c.open(c.layout); err != nil {
			c.close()
			return err
		}
	}
	if c.bounds, err = c.service.readBounds(ctx, partitions, c.following); err != nil {
		return err
	}
	if replaced, err := c.seed(ctx); err != nil || !replaced {
		return err
	}
	if err := c.open(c.layout); err != nil {
		c.close()
		return err
	}
	c.bounds, err = c.service.readBounds(ctx, partitions, c.following)
	return err
}
