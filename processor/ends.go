package processor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// ends is how far some topics reached at one time: the broadcasts, for tasks to follow, and
// the sources of tasks that merge them, wait for tables or pass their watermark on.
type ends struct {
	at                  int64
	broadcasts, lookups map[cluster.Partition]int64
	sources             map[cluster.Partition]task.SourceEnd
	clock, tableClock   int64
	err                 error
}

// An endWatcher asks the brokers for the ends.
type endWatcher struct {
	*loop
	// lookups are those of the broadcasts that are tables.
	broadcasts, lookups []cluster.Partition
	tableDial           int64
	// watched are the sources that tasks are told of. inputs are all that the clock goes by.
	watched []cluster.Partition
	inputs  map[cluster.Partition]topology.Input
	watch   task.Watch[cluster.Partition]
}

// watchEnds reports the ends until ctx is done, if the job has any to watch.
func (l *loop) watchEnds(ctx context.Context, news chan<- ends) {
	w := endWatcher{loop: l, inputs: map[cluster.Partition]topology.Input{}}
	for _, g := range l.groups {
		for _, b := range g.Broadcasts {
			w.broadcasts = append(w.broadcasts, l.layout.topics[b.Topic].All()...)
			if b.Table {
				w.lookups = append(w.lookups, l.layout.topics[b.Topic].All()...)
			}
		}
		for i, source := range g.Sources {
			for _, p := range l.layout.topics[source].All() {
				if task.WatchesEnds(g) {
					w.watched = append(w.watched, p)
					if g.Inputs[i].Feeder == nil {
						w.inputs[p] = g.Inputs[i]
					}
				}
			}
		}
	}
	var topics, tables []string
	for p, input := range w.inputs {
		if topics = append(topics, l.layout.topics[p.Topic].ID.String()); input.Table {
			tables = append(tables, l.layout.topics[p.Topic].ID.String())
		}
	}
	for _, p := range w.lookups {
		tables = append(tables, l.layout.topics[p.Topic].ID.String())
	}
	w.watch.Dial, w.tableDial = task.Dial(topics), task.Dial(tables)
	const period, verifyEvery = 100 * time.Millisecond, 50
	for n := 1; len(w.broadcasts)+len(w.watched) > 0; n++ {
		e := w.read(ctx)
		// An instance that commits nothing would not learn that the clock has a new partition.
		if e.err == nil && n%verifyEvery == 0 {
			e.err = l.layout.verify(ctx, l.admin)
		}
		select {
		case news <- e:
		case <-ctx.Done():
		}
		if !cluster.Sleep(ctx, period) {
			return
		}
	}
}

// read asks for the streams' ends before the tables', so that a row which was written
// before a record is within the one if that record is within the other.
func (w *endWatcher) read(ctx context.Context) (e ends) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	e.at = time.Now().UnixMilli()
	var stable, high map[cluster.Partition]int64
	// What an open transaction hides is not yet there to read, but is a backlog.
	if stable, e.err = cluster.StableEnds(ctx, w.admin, w.watched); e.err == nil {
		high, e.err = cluster.Ends(ctx, w.admin, slices.Collect(maps.Keys(w.inputs)))
	}
	if e.err == nil {
		e.lookups, e.err = cluster.Ends(ctx, w.admin, w.lookups)
	}
	if e.err == nil {
		e.broadcasts, e.err = cluster.StableEnds(ctx, w.admin, w.broadcasts)
	}
	if e.err != nil {
		return e
	}
	e.clock, e.sources = w.watch.Observe(e.at, high), map[cluster.Partition]task.SourceEnd{}
	e.tableClock = w.tableDial
	for _, end := range e.lookups {
		e.tableClock += end
	}
	for p, end := range stable {
		e.sources[p] = task.SourceEnd{Stable: end, High: high[p], Quiet: w.watch.Quiet(p, w.inputs[p].IdleAfter, e.at)}
		if w.inputs[p].Table {
			e.tableClock += high[p]
		}
	}
	return e
}

// tellEnds passes the latest ends to the task of an idle worker, and reports whether that
// has all it needs of them.
func (l *loop) tellEnds(w *worker) bool {
	if !task.WatchesEnds(w.group.Group) {
		return true
	}
	if e := &l.ends; w.endsAt != e.at {
		w.lock()
		defer w.unlock()
		told := task.Ends{At: e.at, Clock: e.clock, TableClock: e.tableClock, Lookups: map[int][]int64{}}
		for _, f := range w.feeds {
			if w.group.Broadcasts[f.broadcast].Table {
				told.Lookups[f.broadcast] = append(told.Lookups[f.broadcast], e.lookups[f.partition])
			}
		}
		for _, source := range w.group.Sources {
			told.Sources = append(told.Sources, e.sources[w.own(source)])
		}
		w.endsAt = e.at
		w.task.SetEnds(told)
		w.schedule()
	}
	return w.endsAt != 0
}
