package processor

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
)

// A standby is a replica that follows a task which another instance runs. It makes no
// judgement that stops the service: if something is wrong, the owner will say so, or
// the restore when the task comes here.
type standby struct {
	*replica
	// news has the latest bounds of its logs.
	news chan bounds
}

// followPeriod is how often the standbys learn where their logs end.
const followPeriod = 250 * time.Millisecond

// A standby is warm after a pass that was small or quick, since the next will be too. It is
// cold again from coldOffsets behind.
const (
	warmTime    = 500 * time.Millisecond
	warmBytes   = 8 << 20
	coldOffsets = 1_000_000
)

func (l *loop) logPartitions(r *replica) (partitions []cluster.Partition) {
	for _, topic := range l.layout.groups[r.id.Source].logs {
		partitions = append(partitions, r.own(topic))
	}
	return partitions
}

// follow is a standby's job. It leaves the replica open for a restore to take over.
func (l *loop) follow(ctx context.Context, s *standby) {
	for failures := 0; ctx.Err() == nil; failures++ {
		err := l.followUntilFailure(ctx, s, func() { failures = 0 })
		wait := backoff(failures)
		if !cluster.IsTransient(err) {
			if s.closeAfter(err); !useless(err) || failures > 2 {
				wait = 30 * time.Second
			}
		}
		cluster.Sleep(ctx, wait)
	}
}

func (l *loop) followUntilFailure(ctx context.Context, s *standby, passed func()) error {
	c := catchUp{replica: s.replica, layout: l.layout, shares: l.shares, following: true}
	if err := c.prepare(ctx, l.logPartitions(s.replica)); err != nil {
		return err
	}
	for {
		began := time.Now()
		if c.bytes = 0; c.lag() > coldOffsets {
			s.warm.Store(false)
		}
		if err := c.readPosition(ctx); err != nil {
			return err
		}
		if err := c.readStates(ctx); err != nil {
			return err
		}
		if passed(); (c.bytes <= warmBytes || time.Since(began) < warmTime) && !s.warm.Swap(true) {
			l.wake()
		}
		if share := l.shares.each(); s.mustSave(share, time.Now()) {
			if err := s.saveAndShrink(share.cache, share.cache/2); err != nil {
				return err
			}
		}
		if err := s.awaitWork(ctx, &c); err != nil {
			return err
		}
	}
}

// awaitWork gives c later bounds, once there is something new within them. It does so
// now and then anyway, since a pass also saves, and shows that the copy is current.
func (s *standby) awaitWork(ctx context.Context, c *catchUp) error {
	const quiet = 5 * time.Second
	position, last := s.own(s.group.positionTopic()), c.bounds.at
	for {
		select {
		case news := <-s.news:
			if !news.at.After(last) {
				continue
			}
			c.bounds = news
			if c.lag() > 0 || news.of[position].End > s.mark.Logs[position.Topic].Offset || !s.warm.Load() || news.at.Sub(last) > quiet {
				return nil
			}
		case <-ctx.Done():
			return cluster.Errorf("following the task: %w", ctx.Err())
		}
	}
}

// watchLogs tells all the standbys where their logs end, asking each broker once.
func (l *loop) watchLogs(ctx context.Context) {
	for cluster.Sleep(ctx, followPeriod) {
		var partitions []cluster.Partition
		standbys := *l.standbys.Load()
		for _, s := range standbys {
			partitions = append(partitions, l.logPartitions(s.replica)...)
		}
		news, err := l.readBounds(ctx, partitions, true)
		if err != nil {
			continue // the running tasks and the group report the brokers' troubles
		}
		for _, s := range standbys {
			select {
			case <-s.news:
			default:
			}
			s.news <- news
		}
	}
}

// setStandbys follows the given tasks, and no others. A replica that now has a worker
// is left to that.
func (l *loop) setStandbys(ids []assign.Task) {
	var standbys []*standby
	for _, s := range *l.standbys.Load() {
		if slices.Contains(ids, s.id) {
			standbys = append(standbys, s)
		} else if l.workers[s.id] == nil {
			l.setAside(s.replica)
		}
	}
	for _, id := range ids {
		if !slices.ContainsFunc(standbys, func(s *standby) bool { return s.id == id }) {
			s := &standby{l.replicas.use(id), make(chan bounds, 1)}
			s.then(func(ctx context.Context) { l.follow(ctx, s) })
			standbys = append(standbys, s)
		}
	}
	l.standbys.Store(&standbys)
}
