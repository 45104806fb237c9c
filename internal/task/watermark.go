package task

import (
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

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

// Dial returns the reading from which a clock counts that sums the ends of these topics. It
// tells readings apart from those of a job with other inputs, or of topics since deleted.
func Dial(topicIDs []string) int64 {
	sum := crc32.ChecksumIEEE([]byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(topicIDs))), " ")))
	return int64(sum>>17) << dialShift
}

const dialShift = 48

// on returns a reading if it is of the same clock as now, and otherwise none.
func on(now, reading int64) int64 {
	if reading>>dialShift != now>>dialShift {
		return none
	}
	return reading
}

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
	// Lookups has the high watermarks of each broadcast that is a table, by its index.
	Lookups map[int][]int64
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
	// lookups is the gate of the broadcasts, whose goal is lookupGoal.
	lookups    gate
	lookupGoal map[int][]int64
	// ceilingPeriod is in milliseconds.
	ceilingPeriod int64
	// gated is set if its streams wait for tables, and loaded once they have been read.
	gated, loaded bool
}

func (t *Task) startTide() {
	g := t.Group
	t.lone = len(g.Sources) == 1 && g.Inputs[0].Feeder == nil
	t.ends.Sources, t.gates = make([]SourceEnd, len(g.Sources)), make([]gate, len(g.Sources))
	for i, input := range g.Inputs {
		t.ends.Sources[i].Quiet, t.gates[i] = none, shut
		t.gated = t.gated || input.Table && !g.OnlyTables()
	}
	t.gated, t.lookups = t.gated || looksUp(g), shut
	t.ceilingPeriod = max(leastCeilingPeriod, 2*longestIdleness(g).Milliseconds()/maxCeilings)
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
		if c := &t.position.Ceilings[i]; t.told && c.At <= ends.At && on(ends.Clock, c.Clock) == none {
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

// EndInput moves the watermark of each of the job's inputs to the end of time.
func (t *Task) EndInput() {
	t.job.Ending = true
	for source, input := range t.Group.Inputs {
		if input.Feeder == nil && !input.Table {
			t.AdvanceWatermark(source, math.MaxInt64)
		}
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

// floor returns the watermark that a record's key had reached before a rescale. With less, a
// late record would open a window again that has given its result.
func (t *Task) floor(r *kgo.Record) int64 {
	floors := t.position.Floors
	if len(floors) == 0 || r.Key == nil {
		return math.MinInt64
	}
	if slices.Max(floors) <= t.job.Watermark {
		t.position.Floors = nil
	}
	return floors[PartitionOf(r, len(floors))]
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
				yield(Progress{Watermark: sender.Watermark, Quiet: on(t.ends.Clock, sender.Quiet)})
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
			if on(t.ends.Clock, c.Clock) == none || c.Clock > p.Quiet {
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
