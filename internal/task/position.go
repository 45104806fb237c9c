package task

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

const positionVersion = 1

// positionKey is the key of a position record. Compaction keeps only the last.
var positionKey = []byte("position")

// A Position is a task's own state, committed with each of its epochs. It says
// where the task resumes, and what must still be true for its state to be whole.
// Its times are in milliseconds.
type Position struct {
	Version int                        `json:"version"`
	Sources map[string]*SourcePosition `json:"sources"`
	States  map[string]*StatePosition  `json:"states"`
	// Every event-time timer that was due at Watermark has fired. If NextWatermark
	// is later, those due then are in the middle of firing.
	Watermark     int64 `json:"watermark"`
	NextWatermark int64 `json:"next_watermark"`
	// Floors are the watermarks of the tasks from before a rescale, until this one's has
	// passed them. A key that murmur2 gave to one of them never sees less than that one's.
	Floors []int64 `json:"floors,omitempty"`
	// Ceilings are how far the watermark may go past a source that is quiet.
	Ceilings []Ceiling `json:"ceilings,omitempty"`
	// Outlets are the internal topics that the task writes to, or has written to and not
	// seen drained. Forwards is set once its own input has been rescaled.
	Outlets  []string `json:"outlets,omitempty"`
	Forwards bool     `json:"forwards,omitempty"`
	// Sequence is the number of the last element added to any list.
	Sequence uint64 `json:"sequence,omitempty"`
}

// A SourcePosition is how far a task has read one topic.
type SourcePosition struct {
	TopicID    string  `json:"topic_id"`
	Partitions int32   `json:"partitions"`
	Offset     int64   `json:"offset"`
	Watermark  int64   `json:"watermark"`
	Replay     *Replay `json:"replay,omitempty"`
	// For a table, Joins are those that have had all its rows. Rewind is set by
	// [Position.TakeOver] if there is a new one, for which it must be read from its start.
	Joins  []string `json:"joins,omitempty"`
	Rewind bool     `json:"-"`
	// For an internal topic, Senders has what each task that writes there last said, and
	// the formats are those of its codecs.
	Senders     []Progress `json:"senders,omitempty"`
	KeyFormat   string     `json:"key_format,omitempty"`
	ValueFormat string     `json:"value_format,omitempty"`
}

// A StatePosition describes one state and its changelog.
type StatePosition struct {
	Kind   stores.Kind `json:"kind"`
	Format string      `json:"format"`
	// Fields has every field that an entry may have, even one that the job has dropped.
	Fields  map[string]string `json:"fields,omitempty"`
	TopicID string            `json:"topic_id"`
	// End is an offset that the changelog had reached before this epoch.
	End int64 `json:"end"`
	TTL int64 `json:"ttl,omitempty"`
	stores.Expiry
	Broadcast *BroadcastPosition `json:"broadcast,omitempty"`
}

// A BroadcastPosition is how far a broadcast state has read its topic.
type BroadcastPosition struct {
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	// Offsets has one for each partition.
	Offsets []int64 `json:"offsets"`
}

// ParsePosition reads a position record's value. Nil gives the position of a
// task that has never committed.
func ParsePosition(data []byte) (Position, error) {
	p := Position{
		Version: positionVersion, Sources: map[string]*SourcePosition{}, States: map[string]*StatePosition{},
		Watermark: math.MinInt64, NextWatermark: math.MinInt64,
	}
	if data == nil {
		return p, nil
	}
	p.Version = 0
	if err := json.Unmarshal(data, &p); err != nil || p.Version != positionVersion || p.Sources == nil || p.States == nil ||
		slices.Contains(slices.Collect(maps.Values(p.Sources)), nil) || slices.Contains(slices.Collect(maps.Values(p.States)), nil) {
		return p, fmt.Errorf("the position is not in format version %d: it was written by a later release, or by another program", positionVersion)
	}
	return p, nil
}

// Clone returns a position that shares nothing with p.
func (p Position) Clone() Position {
	clone, _ := ParsePosition(p.encode())
	return clone
}

// Record returns p as a record of a position topic.
func (p Position) Record(topic string, partition int32) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Key: positionKey, Value: p.encode()}
}

func (p Position) encode() []byte {
	data, _ := json.Marshal(p) // strings and integers always encode
	return data
}

// A MissingStateError names a stored state that a job does not declare.
type MissingStateError string

func (e MissingStateError) Error() string {
	return fmt.Sprintf("state %q is stored, but the job does not declare it on this source: put it back or, to lose it, set WEIR_DROP_STATES=%[1]s", string(e))
}

// TakeOver makes p the position of a job that declares g and has dropped the named
// states, or reports why that job cannot have the task. What it adds has no topic
// IDs, and offsets of zero.
//
// It returns whether p has changed in a way that must be committed even if no
// record comes. A later restore could not otherwise tell that input had been lost
// meanwhile, or would go by a TTL that no longer held.
func (p *Position) TakeOver(g *topology.Group, dropped []string, now int64) (changed bool, err error) {
	if p.Forwards != g.Forwards && (p.Forwards || len(p.Sources) > 0) {
		return false, fmt.Errorf("topic %q has been rescaled since this instance started, or the topic that it is then read through was deleted or made by hand", g.Name())
	}
	for _, name := range slices.Sorted(maps.Keys(p.States)) {
		if slices.Contains(dropped, name) {
			delete(p.States, name)
			changed = true
		} else if !slices.ContainsFunc(g.States, func(d stores.Declaration) bool { return d.Name == name }) {
			return false, MissingStateError(name)
		}
	}
	const remedy = "put it back or, to start it afresh, rename it and add the old name to WEIR_DROP_STATES"
	for _, d := range g.States {
		s := p.States[d.Name]
		if s == nil {
			s = &StatePosition{Kind: d.Kind, Format: d.Format}
			p.States[d.Name], changed = s, true
		}
		if s.Kind != d.Kind || s.Format != d.Format {
			return false, fmt.Errorf("state %q is stored as kind %s in format %q, but the job declares kind %s in format %q: %s", d.Name, s.Kind, s.Format, d.Kind, d.Format, remedy)
		}
		for _, field := range slices.Sorted(maps.Keys(d.Fields)) {
			was, known := s.Fields[field]
			if known && was != d.Fields[field] {
				return false, fmt.Errorf("state %q has stored its field %q as %s, but the job declares %s: put it back, or give the new field a new name", d.Name, field, was, d.Fields[field])
			}
			if !known {
				if s.Fields == nil {
					s.Fields = map[string]string{}
				}
				s.Fields[field], changed = d.Fields[field], true
			}
		}
		// The old TTL held until now, and the broker may have acted on it.
		s.Expiry = s.At(now, time.Duration(s.TTL)*time.Millisecond).At(now, d.TTL)
		changed = changed || s.TTL != d.TTL.Milliseconds()
		s.TTL = d.TTL.Milliseconds()
	}
	for _, b := range g.Broadcasts {
		s := p.States[b.State]
		if s.Broadcast == nil {
			s.Broadcast = &BroadcastPosition{Topic: b.Topic}
		}
		if s.Broadcast.Topic != b.Topic {
			return false, fmt.Errorf("state %q was built from topic %q, but the job now builds it from %q: %s", b.State, s.Broadcast.Topic, b.Topic, remedy)
		}
	}
	for i, topic := range g.Sources {
		changed = changed || p.Sources[topic] == nil
		at, input := p.Source(topic), g.Inputs[i]
		if at.KeyFormat != "" && (at.KeyFormat != input.KeyFormat || at.ValueFormat != input.ValueFormat) {
			return false, fmt.Errorf("%q has re-keyed records by %s, with values in %s, but the job now has %s and %s: "+
				"put it back or, to start afresh, rename it and its states, and add the old names to WEIR_DROP_STATES",
				input.Name, at.KeyFormat, at.ValueFormat, input.KeyFormat, input.ValueFormat)
		}
		at.Rewind = slices.ContainsFunc(input.Joins, func(name string) bool { return !slices.Contains(at.Joins, name) })
		changed = changed || !slices.Equal(at.Joins, input.Joins)
		at.KeyFormat, at.ValueFormat, at.Joins = input.KeyFormat, input.ValueFormat, input.Joins
	}
	for _, topic := range g.Outlets {
		if !slices.Contains(p.Outlets, topic) {
			p.Outlets, changed = append(p.Outlets, topic), true
		}
	}
	p.Forwards = g.Forwards
	return changed, nil
}

// Source returns the position in a topic, which it adds if need be.
func (p *Position) Source(topic string) *SourcePosition {
	if p.Sources[topic] == nil {
		p.Sources[topic] = &SourcePosition{Watermark: math.MinInt64}
	}
	return p.Sources[topic]
}
