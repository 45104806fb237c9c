package processor

import (
	"context"
	"sync/atomic"

	"github.com/weir/weir/internal/cluster"
)

// shares divides the caches and the tail between the open replicas.
//
// Replicas with much to replay pool their shares and take turns. With a small share,
// each would write many small files, which compaction would then write again and again.
type shares struct {
	cache    int
	replicas atomic.Int64
	pooling  atomic.Int64
	turns    chan struct{}
}

func newShares(b budget) *shares {
	// More take turns than can save at once, since a replay also waits for the broker.
	return &shares{cache: b.cache, turns: make(chan struct{}, 4*b.saves)}
}

func (s *shares) each() share {
	n := int(max(1, s.replicas.Load()))
	return share{s.cache / n, maxTail / n}
}

// pooled returns the share of a replica whose turn it is.
func (s *shares) pooled() share {
	each, n := s.each(), max(cap(s.turns), int(s.pooling.Load()))
	return share{each.cache * n / cap(s.turns), each.tail * n / cap(s.turns)}
}

// pool waits for a turn.
func (s *shares) pool(ctx context.Context) (leave func(), err error) {
	s.pooling.Add(1)
	select {
	case s.turns <- struct{}{}:
		return func() {
			s.pooling.Add(-1)
			<-s.turns
		}, nil
	case <-ctx.Done():
		s.pooling.Add(-1)
		return nil, cluster.Errorf("waiting to restore: %w", ctx.Err())
	}
}
