package processor

import (
	"context"
	"time"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/topology"
)

// ends is how far some topics reached at one time: the broadcasts, for tasks to
// follow, and the sources that may fall idle.
type ends struct {
	at                  time.Time
	broadcasts, sources map[cluster.Partition]int64
	err                 error
}

// mayFallIdle is false for a source alone, which has no other to stop holding back.
func mayFallIdle(g *topology.Group, source int) bool {
	return len(g.Sources) > 1 && g.Clocks[source].IdleAfter > 0
}

// watchEnds reports the ends until ctx is done, if the job has any to watch.
func (l *loop) watchEnds(ctx context.Context, news chan<- ends) {
	const period = 100 * time.Millisecond
	var broadcasts, sources []cluster.Partition
	for _, g := range l.groups {
		for _, b := range g.Broadcasts {
			broadcasts = append(broadcasts, l.layout.topics[b.Topic].All()...)
		}
		for i, source := range g.Sources {
			if mayFallIdle(g, i) {
				sources = append(sources, l.layout.topics[source].All()...)
			}
		}
	}
	for len(broadcasts)+len(sources) > 0 && cluster.Sleep(ctx, period) {
		e := ends{at: time.Now()}
		// What an open transaction hides is not yet there to read, but is a backlog.
		if e.broadcasts, e.err = cluster.StableEnds(ctx, l.admin, broadcasts); e.err == nil {
			e.sources, e.err = cluster.Ends(ctx, l.admin, sources)
		}
		select {
		case news <- e:
		case <-ctx.Done():
		}
	}
}

// tellEnds passes the latest ends to the task of an idle worker.
func (l *loop) tellEnds(w *worker) {
	if len(l.ends.sources) == 0 || w.endsAt.Equal(l.ends.at) {
		return
	}
	offsets := make([]int64, len(w.group.Sources))
	for i, source := range w.group.Sources {
		offsets[i] = l.ends.sources[cluster.Partition{Topic: source, Number: w.id.Partition}]
	}
	w.endsAt = l.ends.at
	w.task.SetEnds(offsets, w.endsAt.UnixMilli())
	w.schedule()
}
