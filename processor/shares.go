package processor

import (
	"context"
	"sync/atomic"

	"github.com/weir/weir/internal/cluster"
)

// shares divides the caches and the tail between the open replicas.
type shares struct {
	cache    int
	replicas atomic.Int64
	// Standbys have a pool of their own, so that no task waits for one.
	restores, standbys pool
}

// A pool is the replicas with much to replay, which put their shares together and take turns.
// With a small share, each would write many small files, which compaction would then write
// again and again.
type pool struct {
	members atomic.Int64
	turns   chan struct{}
}

func newShares(b budget) *shares {
	s := &shares{cache: b.cache}
	// More take turns than can save at once, since a replay also waits for the broker.
	s.restores.turns, s.standbys.turns = make(chan struct{}, 4*b.saves), make(chan struct{}, b.saves)
	return s
}

func (s *shares) each() share {
	n := int(max(1, s.replicas.Load()))
	return share{s.cache / n, maxTail / n}
}

// enlarge returns the share of a replica whose turn it is.
func (p *pool) enlarge(each share) share {
	n := max(cap(p.turns), int(p.members.Load()))
	return share{each.cache * n / cap(p.turns), each.tail * n / cap(p.turns)}
}

// join waits for a turn.
func (p *pool) join(ctx context.Context) (leave func(), err error) {
	p.members.Add(1)
	select {
	case p.turns <- struct{}{}:
		return func() {
			p.members.Add(-1)
			<-p.turns
		}, nil
	case <-ctx.Done():
		p.members.Add(-1)
		return nil, cluster.Errorf("waiting to restore: %w", ctx.Err())
	}
}
