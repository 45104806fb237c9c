package processor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/topology"
)

var stateImportCommand = command{
	name:     "state import",
	operands: "[FILE]",
	summary:  "Seeds a new application with state from JSON Lines.",
	help: `Seeds an application that has no state from FILE or standard input, which holds what state dump
wrote, or lines such as

  {"state":"totals","key":"ada","value":{"count":3,"sum":16}}

A dump's offsets are kept for inputs that are the same topics. Any other input is read from its
group's offsets or its start, and counts on top of the imported state.

It reads every line before it changes anything, and needs room in TMPDIR for all the state. If it
is cut short, run it again: until it has finished, the service refuses to start.`,
	changes: true,
	define: func(flags *flag.FlagSet) commandFunc {
		m := new(stateImport)
		flags.BoolVar(&m.murmur2, "murmur2", false, "the inputs' producers place keys by murmur2, though there are too few records to show it")
		return m.run
	},
}

// A stateImport lists the topics that it will write to, writes the entries, and then commits every
// position at once. If it finds such a list, it deletes those topics and begins again.
type stateImport struct {
	*stoppedApp
	murmur2 bool

	earlier unfinished
	seed    *seed
	layout  *layout
	specs   []topicSpec
	heirs   []*heir
	starts  []start
	notes   []string
}

func (m *stateImport) say(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(m.notes, note) {
		m.notes = append(m.notes, note)
	}
}

func (m *stateImport) run(ctx context.Context, call *invocation) (err error) {
	if len(call.args) > 1 {
		return usageErrorf("state import takes one file, not %d", len(call.args))
	}
	file, err := call.open(append(call.args, "-")[0])
	if err != nil {
		return usageError{err}
	}
	defer file.Close()
	if m.stoppedApp, err = openStopped(ctx, call); err != nil {
		return err
	}
	defer m.close()
	if m.earlier, err = m.readUnfinished(ctx); err != nil {
		return err
	}
	return withSorter(m.Config, func(sorted *sorter) error {
		if err := m.prepare(ctx, file, sorted); err != nil {
			return fmt.Errorf("%w. Nothing was imported", err)
		}
		if m.yes {
			if err := m.carryOut(ctx); err != nil {
				return err
			}
		}
		return m.show()
	})
}

var errHasState = errors.New("run the command reset, or import under a new WEIR_APP_ID")

// prepare makes every check that it can.
func (m *stateImport) prepare(ctx context.Context, file io.Reader, sorted *sorter) (err error) {
	groups, _ := m.job.Groups(m.AppID) // the job has been checked
	var rescaled []string
	switch m.earlier.Command {
	case "":
		rescaled, err = m.checkNew(ctx)
	case m.command.name:
	default:
		err = fmt.Errorf("a %s has begun and not finished: run that command again", m.earlier.Command)
	}
	if err != nil {
		return err
	}
	m.seed = newSeed(groups, sorted)
	if err := m.seed.read(ctx, file, m.meter("reading", "lines", 0)); err != nil {
		return err
	}
	if m.earlier.Imported != "" {
		if m.say("An earlier run had imported all of it."); m.earlier.Imported != m.checksum() {
			return fmt.Errorf("an earlier run has imported another file: give that one again or else %w", errHasState)
		}
		return nil
	}
	for _, input := range inputsOf(groups...) {
		if old := m.seed.positions[input]; len(old) > 0 && old[0].Forwards {
			rescaled = append(rescaled, input)
		}
	}
	if err := m.plan(ctx, rescaled); err != nil {
		return err
	}
	if m.earlier.Command == "" {
		if _, err := m.layout.describeExisting(ctx, m.client, namesOf(m.specs)); err != nil {
			return err
		}
		if err := errors.Join(m.layout.problems()...); err != nil {
			return err
		}
	}
	for _, h := range m.heirs {
		if err := cmp.Or(m.position(ctx, h), m.checkRepeats(h)); err != nil {
			return err
		}
	}
	for _, old := range slices.Sorted(maps.Keys(m.seed.inFlight)) {
		if m.internalSources()[old] == "" {
			return fmt.Errorf("the dump has %d records that waited in topic %q, which this job has no step for: to lose them, remove their lines", m.seed.inFlight[old], old)
		}
	}
	return nil
}

func (m *stateImport) checksum() string { return fmt.Sprintf("%d:%08x", m.seed.lines, m.seed.checksum) }

// internalSources maps the names that internal topics had to those that they have.
func (m *stateImport) internalSources() map[string]string {
	names := map[string]string{}
	for _, h := range m.heirs {
		for i, name := range h.Sources {
			if h.Inputs[i].Feeder != nil {
				names[m.oldName(h.Group, i)] = name
			}
		}
	}
	return names
}

// checkNew fails unless nothing has been committed. It returns the inputs that are already rescaled.
func (m *stateImport) checkNew(ctx context.Context) (rescaled []string, err error) {
	offsets, err := cluster.GroupOffsets(ctx, m.client, m.AppID)
	if err != nil {
		return nil, err
	}
	for _, source := range slices.Sorted(maps.Keys(offsets)) {
		if marks(offsets, source, "") {
			return nil, fmt.Errorf("application %q already has state, from topic %q: %w", m.AppID, source, errHasState)
		}
	}
	plain, _ := m.job.Groups(m.AppID) // the job has been checked
	rekeyed, _ := m.job.Groups(m.AppID, inputsOf(plain...)...)
	var names []string
	for _, g := range rekeyed {
		names = slices.Concat(names, logsOf(m.AppID, g), g.Outlets)
	}
	topics, err := cluster.Describe(ctx, m.client, slices.DeleteFunc(names, func(name string) bool { return topology.CheckTopicName(name) != nil })...)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if used, err := m.hasRecords(ctx, topics[name], topics[name].All()...); used || err != nil {
			return nil, cmp.Or(err, fmt.Errorf("application %q already has state, in topic %q: %w", m.AppID, name, errHasState))
		}
	}
	rescaled, _, err = rescaledInputs(ctx, m.client, m.AppID, m.job)
	return rescaled, err
}

// eachPlaced lends visit each entry of a state with each task that is to have it.
func (m *stateImport) eachPlaced(h *heir, state *seedState, visit func(e seedEntry, task int32) error) error {
	var dealt int64
	return m.seed.each(state.Name, func(e seedEntry) (err error) {
		h.homes(state, e, &dealt, func(task int32) {
			if err == nil {
				err = visit(e, task)
			}
		})
		return err
	})
}

// checkRepeats fails if two lines are for one entry of one task, since one of them would be lost.
func (m *stateImport) checkRepeats(h *heir) error {
	for _, state := range h.states {
		progress := m.meter("checking "+state.Name, "entries", 0)
		last, lines := []byte{}, map[int32]uint64{}
		err := m.eachPlaced(h, state, func(e seedEntry, task int32) error {
			if !bytes.Equal(e.key, last) {
				last = append(last[:0], e.key...)
				clear(lines)
			}
			if other, taken := lines[task]; taken {
				return fmt.Errorf("line %d: it is for the same entry of state %q as line %d: keep one of them", max(e.line, other), state.Name, min(e.line, other))
			}
			lines[task] = e.line
			progress.add(1)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *stateImport) carryOut(ctx context.Context) error {
	if m.earlier.Imported == "" {
		plan := unfinished{Topics: slices.DeleteFunc(namesOf(m.specs), func(name string) bool { return name == m.layout.deadLetters })}
		err := m.provideTopics(ctx, plan)
		if tooLarge := m.checkSizes(); err == nil && tooLarge != nil {
			return errors.Join(tooLarge, m.delete(ctx, unfinishedTopic(m.AppID)))
		}
		if err == nil {
			err = m.write(ctx, plan)
		}
		if err != nil {
			return fmt.Errorf("%w. The import is unfinished: run the command again", err)
		}
	}
	return m.delete(ctx, unfinishedTopic(m.AppID))
}

func (m *stateImport) provideTopics(ctx context.Context, plan unfinished) error {
	if err := m.deleteAll(ctx, m.earlier.Topics); err != nil {
		return err
	}
	if err := m.noteUnfinished(ctx, plan, nil, nil); err != nil {
		return err
	}
	if err := m.layout.ensure(ctx, m.client, cmp.Or(m.ReplicationFactor, -1), m.specs); err != nil {
		return err
	}
	return cmp.Or(m.layout.problems()...)
}

// checkSizes can come only once the changelogs exist, since the brokers choose their limit.
func (m *stateImport) checkSizes() error {
	const framing = 512
	for _, h := range m.heirs {
		for i, state := range h.states {
			if limit := batchBytes(m.layout.settings[h.logs[i]]) - framing; state.largest > limit {
				return fmt.Errorf("line %d: an entry of %d bytes is over the %d that topic %q allows: raise its max.message.bytes. Nothing was imported", state.largestAt, state.largest, limit, h.logs[i])
			}
		}
	}
	return nil
}

func (m *stateImport) write(ctx context.Context, plan unfinished) error {
	var b batch
	progress := m.meter("writing", "records", 0)
	add := func(r *kgo.Record) error {
		if progress.add(1); !b.add(r) {
			return nil
		}
		return m.commit(ctx, b.take(), nil)
	}
	for _, h := range m.heirs {
		for i, state := range h.states {
			err := m.eachPlaced(h, state, func(e seedEntry, task int32) error {
				return add(&kgo.Record{Topic: h.logs[i], Partition: task, Key: bytes.Clone(e.key), Value: bytes.Clone(e.value)})
			})
			if err != nil {
				return err
			}
		}
	}
	for old, name := range m.internalSources() {
		err := m.seed.sorted.each(inFlightSpace(old), func(_, value []byte) error {
			var waited dumpedRecord
			if err := json.Unmarshal(value, &waited); err != nil {
				return err
			}
			r := &kgo.Record{Topic: name, Partition: max(0, waited.Task), Key: waited.Key, Value: waited.Value, Headers: waited.Headers}
			r.Partition = int32(spread(r, int(m.layout.topics[name].Partitions())))
			return add(r)
		})
		if err != nil {
			return err
		}
	}
	if err := m.noteUnfinished(ctx, plan, b.take(), nil); err != nil {
		return err
	}
	var all handover
	for _, h := range m.heirs {
		if err := m.handOver(ctx, h, &all); err != nil {
			return err
		}
	}
	plan.Imported = m.checksum()
	return m.noteUnfinished(ctx, plan, all.records, all.offsets)
}

func (m *stateImport) show() error {
	var b strings.Builder
	entries, inFlight := map[string]int64{}, int64(0)
	b.WriteString("STATE\tENTRIES\n")
	for _, name := range slices.Sorted(maps.Keys(m.seed.states)) {
		entries[name] = m.seed.states[name].entries
		fmt.Fprintf(&b, "%s\t%d\n", name, entries[name])
	}
	b.WriteString("\nINPUT\tPARTITION\tOFFSET\tFROM\tBACKLOG\n")
	for _, s := range m.starts {
		fmt.Fprintf(&b, "%s\t%d\t%d\t%s\t%d\n", s.Topic, s.Partition, s.Offset, s.From, s.Backlog)
	}
	for _, n := range m.seed.inFlight {
		inFlight += n
	}
	if inFlight > 0 {
		m.say("%d records that waited in internal topics come with it.", inFlight)
	}
	return show(m.invocation, struct {
		Entries  map[string]int64 `json:"entries"`
		InFlight int64            `json:"in_flight"`
		Starts   []start          `json:"starts"`
		Notes    []string         `json:"notes"`
		Done     bool             `json:"done"`
	}{entries, inFlight, append([]start{}, m.starts...), append([]string{}, m.notes...), m.yes}, b.String()+"\n"+strings.Join(append(m.notes, m.ending()), "\n"))
}
