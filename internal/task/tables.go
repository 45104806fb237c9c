package task

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A record may be joined only once its tables have been read as far as they reached when
// it was written. Otherwise a row that is merely slower to arrive would pass for none.
//
// Each time that the task is told the ends, it learns a mark for each source: an offset, and
// a reading of the tables' clock from after that offset was reached.

type mark struct{ offset, clock int64 }

// A gate is the last mark that a source has passed, and the next. A table passes a mark by
// reaching its offset, and a stream when every table has passed its reading.
type gate struct{ passed, goal mark }

var shut = gate{mark{clock: none}, mark{clock: none}}

// open moves a gate on as far as it can. The goal stays put until it is reached, since the
// latest mark may never be.
func (g *gate) open(latest mark, reached func(mark) bool) {
	if g.goal.clock != none && reached(g.goal) {
		g.passed, g.goal.clock = g.goal, none
	}
	if reached(latest) {
		g.passed, g.goal.clock = latest, none
	} else if g.goal.clock == none {
		g.goal = latest
	}
}

// tablesThrough returns the reading up to which every table has been read.
func (t *Task) tablesThrough() int64 {
	through := t.lookupsThrough()
	for i, at := range t.sources {
		switch input := &t.Group.Inputs[i]; {
		case !input.Table:
		case !t.told || input.Feeder != nil && len(at.Senders) == 0:
			return none
		case input.Feeder == nil:
			t.gates[i].open(mark{t.ends.Sources[i].High, t.ends.TableClock}, func(m mark) bool { return at.Offset >= m.offset })
			through = min(through, t.gates[i].passed.clock)
		}
		for _, sender := range at.Senders {
			if t.Group.Inputs[i].Table {
				through = min(through, on(t.ends.TableClock, sender.Through))
			}
		}
	}
	return through
}

func (t *Task) lookupsThrough() int64 {
	if len(t.ends.Lookups) == 0 {
		return math.MaxInt64
	}
	t.lookups.open(mark{clock: t.ends.TableClock}, func(m mark) bool {
		goal := t.lookupGoal
		if m.clock == t.ends.TableClock {
			goal = t.ends.Lookups
		}
		for index, ends := range goal {
			for partition, offset := range t.position.States[t.Group.Broadcasts[index].State].Broadcast.Offsets {
				if offset < ends[partition] {
					return false
				}
			}
		}
		return true
	})
	if t.lookups.goal.clock == t.ends.TableClock {
		t.lookupGoal = t.ends.Lookups
	}
	return t.lookups.passed.clock
}

// openGate lets a stream's records through as far as the tables allow.
func (t *Task) openGate(source int) *gate {
	g := &t.gates[source]
	if through := t.tablesThrough(); t.told {
		g.open(mark{t.ends.Sources[source].Stable, t.ends.TableClock}, func(m mark) bool { return through >= m.clock })
	}
	return g
}

func (t *Task) barred(source int, r *kgo.Record) bool {
	if t.replays(source, r) {
		return !t.tablesLoaded()
	}
	return r.Offset >= t.gates[source].passed.offset && !t.Group.Inputs[source].Table && r.Offset >= t.openGate(source).passed.offset
}

// tablesLoaded reports whether the tables have caught up since the task opened.
func (t *Task) tablesLoaded() bool {
	if !t.gated || t.loaded {
		return true
	}
	for source, input := range t.Group.Inputs {
		t.loaded = t.loaded || !input.Table && t.openGate(source).passed.clock != none
	}
	return t.loaded
}
