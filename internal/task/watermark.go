package task

import (
	"math"
	"slices"

	"github.com/weir/weir/topology"
)

// A task's watermark is the least of those of its sources. For an internal topic, that
// means of every task that writes to it.
//
// A source that has nothing to say must not hold the others back for ever. But if it could
// just declare itself idle, it would still count as idle when a backlog had arrived and its
// instance was down, and the backlog would be late. So it vouches only for the past.
//
// The past is told by a clock that every instance reads alike, and that stands still when
// nothing happens: the sum of the ends of all the job's inputs. A source is quiet through a
// reading if it has no backlog, and has had no record since the clock showed that, at least
// IdleAfter ago. A task notes the greatest watermark that it knew of at each reading, and
// lifts a quiet source to that ceiling.

// none is no reading of a clock.
const none = -1

// Progress is how far a source, or a task, has got.
type Progress struct {
	Watermark int64 `json:"w"`
	// Quiet is the reading through which it is quiet, or -1.
	Quiet int64 `json:"q"`
	// Through is the reading of [Ends.TableClock] up to which it has read its tables, or -1.
	Through int64 `json:"t"`
}

// A Ceiling is a watermark that some source had reached by a time, and so by the first
// reading of the clock after it, which is -1 until there is one.
type Ceiling struct {
	Watermark int64 `json:"w"`
	At        int64 `json:"at"`
	Clock     int64 `json:"clock"`
}

// Ends is how far the topics reached, at a time no earlier than At.
type Ends struct {
	At int64
	// Clock is the sum of the ends of all the job's inputs, and TableClock of those of its
	// tables. Both were read after each source's Stable.
	Clock, TableClock int64
	Sources           []SourceEnd
}

// A SourceEnd is of one partition.
type SourceEnd struct {
	// Stable is how far it can be read now. High takes in open transactions.
	Stable, High int64
	// Quiet is the clock's reading IdleAfter ago if it has had no record since, or else -1.
	Quiet int64
}

// WatchesEnds reports whether a group's tasks need [Task.SetEnds] to be called.
func WatchesEnds(g *topology.Group) bool {
	return len(g.Sources) > 1 || len(g.Outlets) > 0 || g.Inputs[0].Feeder != nil || looksUp(g)
}

func looksUp(g *topology.Group) bool {
	return slices.ContainsFunc(g.Broadcasts, func(b topology.Broadcast) bool { return b.Table })
}

// tide is what a task has been told of its topics' ends.
type tide struct {
	ends Ends
	told bool
	// lone is set if it has one source, which is not internal.
	lone  bool
	gates []gate
	// gated is set if its streams wait for tables, and loaded once they have been read.
	gated, loaded bool
}

func (t *Task) startTide() {
	g := t.Group
	t.lone = len(g.Sources) == 1 && g.Inputs[0].Feeder == nil
	t.ends.Sources, t.gates = make([]SourceEnd, len(g.Sources)), make([]gate, len(g.Sources))
	for i, input := range g.Inputs {
		t.ends.Sources[i].Quiet, t.gates[i] = none, gate{passed: mark{clock: none}, goal: mark{clock: none}}
		t.gated = t.gated || input.Table && !g.OnlyTables()
	}
	t.gated = t.gated || looksUp(g)
}

// SetEnds tells the task where the topics end. Only that can show a source to have no
// backlog: records that have not arrived may just not have been fetched.
func (t *Task) SetEnds(ends Ends) {
	t.ends, t.told = ends, true
	t.readClock()
}

// readClock gives the ceilings their readings.
func (t *Task) readClock() {
	ends := &t.ends
	for i := range t.position.Ceilings {
		// The clock goes back when the job loses an input.
		if c := &t.position.Ceilings[i]; t.told && c.At <= ends.At && (c.Clock == none || c.Clock > ends.Clock) {
			c.Clock = ends.Clock
		}
	}
}

// Offset returns where a source resumes.
func (t *Task) Offset(source int) int64 { return t.sources[source].Offset }

// Watermark returns the event time that every operator has reached.
func (t *Task) Watermark() int64 { return t.job.Watermark }

// AdvanceWatermark moves the watermark of one of the job's inputs to at, unless it is there
// already. The next Tick fires the timers.
func (t *Task) AdvanceWatermark(source int, at int64) {
	if at > t.sources[source].Watermark {
		t.begin()
		t.sources[source].Watermark = at
	}
}

// observe takes the time of a record that has just got through.
func (t *Task) observe(source int) {
	at, input := t.sources[source], &t.Group.Inputs[source]
	if behind := input.OutOfOrder.Milliseconds() + 1; t.job.RecordTime-behind > at.Watermark && !input.Table && !t.ManualWatermark {
		at.Watermark = t.job.RecordTime - behind
		t.advance()
	}
}

// hear takes another task's announcement.
func (t *Task) hear(source int, a announcement) {
	at := t.sources[source]
	// With another number of senders, each has other keys than it spoke for before.
	if int64(len(at.Senders)) != a.senders {
		at.Senders = slices.Repeat([]Progress{silence}, int(a.senders))
	}
	at.Senders[a.sender] = a.Progress
	t.advance()
}

var silence = Progress{math.MinInt64, none, none}

// streams yields the progress of each source or sender that the watermark goes by. A loop
// over it must not end early.
func (t *Task) streams(yield func(Progress) bool) {
	for i, at := range t.sources {
		switch input, end := &t.Group.Inputs[i], t.ends.Sources[i]; {
		case input.Table:
		case input.Feeder == nil:
			// It has a backlog, or the ends are older than its last record.
			if at.Offset != end.High || t.ManualWatermark {
				end.Quiet = none
			}
			yield(Progress{Watermark: at.Watermark, Quiet: end.Quiet})
		case len(at.Senders) == 0:
			yield(silence)
		default:
			for _, sender := range at.Senders {
				yield(sender)
			}
		}
	}
}

// combined returns where the watermark may be now.
func (t *Task) combined() int64 {
	if t.lone {
		return t.sources[0].Watermark
	}
	least, some := int64(math.MaxInt64), false
	for p := range t.streams {
		for _, c := range t.position.Ceilings {
			if c.Clock == none || c.Clock > p.Quiet {
				break
			}
			p.Watermark = max(p.Watermark, c.Watermark)
		}
		least, some = min(least, p.Watermark), true
	}
	if !some {
		return math.MinInt64
	}
	return least
}

// advance starts a move of the watermark, if there is room for one. One move must finish
// before the next begins, or where a task paused would decide which watermarks its
// handlers saw.
func (t *Task) advance() {
	if t.job.NextWatermark == t.job.Watermark {
		if at := t.combined(); at > t.job.Watermark {
			t.begin()
			t.job.NextWatermark = at
		}
	}
}

const (
	ceilingPeriod = 500 // milliseconds
	maxCeilings   = 32
)

// nextCeiling returns the greatest of the watermarks, if that is news.
func (t *Task) nextCeiling() (watermark int64, ok bool) {
	if t.lone {
		return 0, false
	}
	watermark = math.MinInt64
	for p := range t.streams {
		watermark = max(watermark, p.Watermark)
	}
	ceilings := t.position.Ceilings
	return watermark, watermark > t.job.Watermark && (len(ceilings) == 0 || watermark > ceilings[len(ceilings)-1].Watermark)
}

func (t *Task) ceilingDue() int64 {
	if _, ok := t.nextCeiling(); !ok {
		return math.MaxInt64
	}
	if ceilings := t.position.Ceilings; len(ceilings) > 0 {
		return min(ceilings[len(ceilings)-1].At, t.job.Now) + ceilingPeriod
	}
	return math.MinInt64
}

func (t *Task) raiseCeiling() {
	watermark, ok := t.nextCeiling()
	if !ok {
		return
	}
	ceilings := slices.DeleteFunc(t.position.Ceilings, func(c Ceiling) bool { return c.Watermark <= t.job.Watermark })
	t.position.Ceilings = ceilings
	switch n := len(ceilings); {
	// The oldest are the first that a quiet source will reach, so it is the newest that gives way.
	case n == maxCeilings && t.job.Now >= ceilings[n-1].At+ceilingPeriod, n > 0 && t.job.Now <= ceilings[n-1].At:
		ceilings = ceilings[:n-1]
	case n > 0 && t.job.Now < ceilings[n-1].At+ceilingPeriod:
		return
	}
	t.begin()
	t.position.Ceilings = append(ceilings, Ceiling{watermark, t.job.Now, none})
	t.readClock()
}
