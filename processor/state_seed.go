package processor

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A seed is a file for state import, once every line of it has been read.
type seed struct {
	// header is zero, and end nil, for a file that was written by hand.
	header dumpHeader
	end    *dumpEnd
	// positions are by the name that their group had.
	positions map[string][]*task.Position
	states    map[string]*seedState
	// inFlight counts the records that waited in each topic.
	inFlight map[string]int64

	// sorted has a space for each state, and for each of those topics.
	sorted     *sorter
	now        int64
	lines      int
	checksum   uint32
	key, value []byte
}

// A seedState is what a file has for one of the job's states.
type seedState struct {
	stores.View
	entries, newest int64
	// tasks is one more than the greatest task that a line has named.
	tasks  int32
	placed uint32
	// loose is set by a line with no task, and otherHash by a key that murmur2 would not give to its task.
	loose, otherHash bool
	// largest is the size of the largest entry, which is on line largestAt.
	largest, largestAt int
	// raw is set if any line has raw bytes.
	raw bool
}

// anyTask is the task of a line that names none.
const anyTask = -1

func newSeed(groups []*topology.Group, sorted *sorter) *seed {
	s := &seed{positions: map[string][]*task.Position{}, states: map[string]*seedState{}, inFlight: map[string]int64{}, sorted: sorted, now: time.Now().UnixMilli()}
	for _, g := range groups {
		for _, v := range g.Views {
			s.states[v.Name] = &seedState{View: v}
		}
	}
	return s
}

func (s *seed) read(ctx context.Context, r io.Reader, progress *meter) error {
	err := eachLine(ctx, r, func(number int, text []byte) error {
		line, err := parseLine(text)
		if err == nil {
			err = s.add(number, &line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		s.lines, s.checksum = number, crc32.Update(s.checksum, crc32.IEEETable, text)
		progress.add(1)
		return nil
	})
	switch {
	case err != nil:
		return err
	case s.lines == 0:
		return errors.New("the file is empty")
	case s.header.Version != 0 && s.end == nil:
		return fmt.Errorf(`the dump is cut short: it stops at line %d, with no line that has "end"`, s.lines)
	}
	for _, source := range slices.Sorted(maps.Keys(s.positions)) {
		if p := slices.Index(s.positions[source], nil); p >= 0 {
			return fmt.Errorf(`the dump has no line with the "position" of task %s/%d`, source, p)
		}
		if !s.end.AtRest && slices.ContainsFunc(s.positions[source], func(p *task.Position) bool { return len(p.Outlets) > 0 }) {
			return errors.New("the application was committing during the dump, so records that were being re-keyed would be lost or counted twice: stop it, and dump it again")
		}
	}
	return nil
}

func (s *seed) add(number int, line *dumpLine) error {
	switch {
	case line.State != "":
		return s.addEntry(number, line)
	case line.Dump != nil:
		return s.addHeader(line.Dump)
	case line.Position == nil && line.InFlight == nil && line.End == nil:
		return errors.New(`it has no "state"`)
	case s.header.Version == 0:
		return errors.New(`it is part of a dump whose first line is missing: put that back, or keep only the lines with a "state"`)
	case line.End != nil:
		s.end = line.End
		return nil
	case line.InFlight != nil:
		s.inFlight[line.InFlight.Topic]++
		value, _ := json.Marshal(line.InFlight) // it has just been decoded
		return s.sorted.put(inFlightSpace(line.InFlight.Topic), binary.BigEndian.AppendUint64(nil, uint64(number)), value)
	}
	at := line.Position
	if at.Task < 0 || int(at.Task) >= len(s.positions[at.Source]) {
		return fmt.Errorf("the dump has no task %s/%d", at.Source, at.Task)
	}
	position, err := task.ParsePosition(at.Stored)
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(position.Sources)), func(at *task.SourcePosition) bool { return at.Replay != nil }) {
		return fmt.Errorf("when it was dumped, %w, and dump it again", errReplayPending)
	}
	s.positions[at.Source][at.Task] = &position
	return err
}

// inFlightSpace starts with what no state's name does.
func inFlightSpace(topic string) string { return "/" + topic }

func (s *seed) addHeader(h *dumpHeader) error {
	switch {
	case s.lines > 0:
		return errors.New("a dump begins here, but only the first line may begin one")
	case h.Version != dumpVersion:
		return fmt.Errorf("the dump is not in format version %d: it was written by a later release", dumpVersion)
	}
	for source, n := range h.Tasks {
		if n < 0 || n > maxTasks {
			return fmt.Errorf("%d is not a number of tasks", n)
		} else if n > 0 {
			s.positions[source] = make([]*task.Position, n)
		}
	}
	s.header = *h
	return nil
}

// maxWrittenAhead allows for two clocks. A changelog's retention would not cover a later write.
const maxWrittenAhead = time.Minute

func (s *seed) addEntry(number int, line *dumpLine) error {
	state := s.states[line.State]
	if state == nil {
		return noSuchState(line.State, slices.Sorted(maps.Keys(s.states)))
	}
	was, dumped := s.header.States[line.State]
	raw := line.RawMapKey != "" || line.RawValue != ""
	switch {
	case dumped && was.Kind != state.Kind:
		return fmt.Errorf("state %q was dumped as kind %s, but the job declares kind %s", line.State, was.Kind, state.Kind)
	case dumped && raw && was.Format != state.Format:
		return fmt.Errorf("it has raw bytes in format %q, but the job declares state %q in format %q", was.Format, line.State, state.Format)
	case dumped && line.RawKey != "" && was.KeyFormat != state.Key.Format:
		return fmt.Errorf("it has a raw key in format %q, but the job has keys in format %q", was.KeyFormat, state.Key.Format)
	}
	e, err := line.entry(&state.View)
	if err != nil {
		return fmt.Errorf("state %q, of kind %s: %w", line.State, state.Kind, err)
	}
	e.Sequence, e.Written = uint64(number), *cmp.Or(line.Written, &s.now)
	if e.Written < 0 || e.Written > s.now+maxWrittenAhead.Milliseconds() {
		return fmt.Errorf(`"written" is %d, which is not a time in the past in milliseconds`, e.Written)
	}
	from := int32(anyTask)
	if line.Task != nil {
		if from = *line.Task; from < 0 || from >= cmp.Or(s.header.Tasks[was.Source], maxTasks) {
			return fmt.Errorf("there was no task %d", from)
		}
	}
	state.note(e, from, s.header.Tasks[was.Source])

	// The length keeps the lines for one entry together, in order of task and then of line.
	key := state.Kind.AppendKey(s.value[:0], e)
	s.key = append(binary.AppendUvarint(s.key[:0], uint64(len(key))), key...)
	s.key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(s.key, uint32(from-anyTask)), uint64(number))
	s.value = e.AppendValue(key[:0])
	if size := len(key) + len(s.value); size > state.largest {
		state.largest, state.largestAt = size, number
	}
	state.raw = state.raw || raw
	return s.sorted.put(line.State, s.key, s.value)
}

// note takes an entry that was in task from of so many, which is 0 if that is not known.
func (s *seedState) note(e stores.Entry, from, tasks int32) {
	s.entries, s.newest, s.tasks = s.entries+1, max(s.newest, e.Written), max(s.tasks, from+1)
	if from == anyTask || tasks == 0 {
		s.loose = true
	} else if s.Kind.Keyed() {
		s.placed += placeOf(e.Key, from)
		s.otherHash = s.otherHash || !placed(&kgo.Record{Key: e.Key, Partition: from}, int(tasks))
	}
}

// A seedEntry is lent.
type seedEntry struct {
	key, value []byte
	task       int32
	line       uint64
}

func (s *seed) each(state string, visit func(seedEntry) error) error {
	return s.sorted.each(state, func(key, value []byte) error {
		_, n := binary.Uvarint(key)
		end := len(key) - 12
		return visit(seedEntry{key[n:end], value, int32(binary.BigEndian.Uint32(key[end:])) + anyTask, binary.BigEndian.Uint64(key[end+4:])})
	})
}
