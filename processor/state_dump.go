package processor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var stateDumpCommand = command{
	name:    "state dump",
	summary: "Writes the committed state as JSON Lines.",
	help: `Writes the committed state to standard output as JSON Lines, from the changelogs. Each entry
is a line with a "state". The other lines are for state import. What has expired is left out.

It changes nothing, and works while instances run: each task is then as of one of its commits.
It needs room in TMPDIR for the state of one task.`,
	define: func(flags *flag.FlagSet) commandFunc {
		d := new(dump)
		flags.Func("state", "write only the state with this `name`, and those that go with it, such as name.timers; may be repeated", func(names string) error {
			d.only = append(d.only, strings.Fields(strings.ReplaceAll(names, ",", " "))...)
			return nil
		})
		return d.run
	},
}

type dump struct {
	*application
	only []string

	header dumpHeader
	end    dumpEnd
	// topics has the position topics, and the changelogs of the states to be written.
	topics  map[string]cluster.Topic
	offsets kadm.OffsetResponses
	readers []*taskReader
	// waiting is where each task will go on from in the internal topics.
	waiting map[string][]int64

	writer           *bufio.Writer
	reading, writing *meter
}

func (d *dump) run(ctx context.Context, call *invocation) (err error) {
	if err := d.checkNames(call); err != nil {
		return err
	}
	if d.application, err = connect(ctx, call); err != nil {
		return err
	}
	defer d.client.Close()
	groups, err := splitJob(ctx, d.client, d.AppID, d.job)
	if err != nil {
		return err
	}
	// A reader that has had enough, as head has, must not kill it before it has cleared TMPDIR.
	signal.Ignore(syscall.SIGPIPE)
	if err := d.begin(ctx, groups); err != nil {
		return err
	}
	for _, g := range groups {
		for p := range d.header.Tasks[g.Name()] {
			if err := withSorter(d.Config, func(live *sorter) error { return d.writeTask(ctx, g, p, live) }); err != nil {
				return fmt.Errorf("task %s/%d: %w", g.Name(), p, err)
			}
		}
	}
	// What waits between two tasks is known only if neither has moved, before or after it is read.
	d.end.AtRest = true
	if err = d.checkAtRest(ctx); err == nil && d.end.AtRest {
		err = cmp.Or(d.writeInFlight(ctx), d.checkAtRest(ctx))
	}
	if err != nil {
		return err
	}
	if err := d.write(dumpLine{End: &d.end}); err != nil {
		return err
	}
	return d.writer.Flush()
}

func (d *dump) checkAtRest(ctx context.Context) error {
	for _, reader := range d.readers {
		if moved, err := reader.moved(ctx); moved || err != nil {
			d.end.AtRest = false
			return err
		}
	}
	return nil
}

func (d *dump) checkNames(call *invocation) error {
	groups, _ := call.job.Groups(call.AppID) // the job has been checked
	names := stateNames(groups)
	for _, only := range d.only {
		if !slices.ContainsFunc(names, func(name string) bool { return goesWith(name, only) }) {
			return usageErrorf("--state: %v", noSuchState(only, names))
		}
	}
	return nil
}

func goesWith(state, name string) bool { return strings.HasPrefix(state+".", name+".") }

func stateNames(groups []*topology.Group) (names []string) {
	for _, g := range groups {
		for _, state := range g.States {
			names = append(names, state.Name)
		}
	}
	return names
}

func noSuchState(name string, names []string) error {
	return fmt.Errorf("the job has no state %q%s. It has %q", name, spelling.Hint(name, names), names)
}

// begin writes the header, unless the job would leave some of the state unseen.
func (d *dump) begin(ctx context.Context, groups []*topology.Group) (err error) {
	if d.offsets, err = cluster.GroupOffsets(ctx, d.client, d.AppID); err != nil {
		return err
	}
	l, err := d.describeLogs(ctx, groups)
	if err != nil {
		return err
	}
	if err := cmp.Or((&service{Config: d.Config, admin: d.client}).checkLostSources(ctx, l)...); err != nil {
		return err
	}
	d.topics, d.waiting, d.end.Placed = l.topics, map[string][]int64{}, map[string]uint32{}
	d.header = dumpHeader{dumpVersion, d.AppID, map[string]int32{}, map[string]dumpedState{}}
	for _, g := range l.all {
		if d.header.Tasks[g.Name()] = g.tasks; g.tasks == 0 && (marks(d.offsets, g.Name(), "") || slices.ContainsFunc(g.changelogs(), l.exists)) {
			return positionLost(g.Group)
		}
		for i, v := range g.Views {
			if len(d.only) == 0 || slices.ContainsFunc(d.only, func(only string) bool { return goesWith(v.Name, only) }) {
				d.header.States[v.Name] = dumpedState{g.Name(), v.Kind, v.Format, v.Key.Format}
			} else {
				delete(d.topics, g.logs[i])
			}
		}
	}
	d.writer, d.reading, d.writing = bufio.NewWriterSize(d.out, 256<<10), d.meter("reading", "records", 0), d.meter("writing", "entries", 0)
	return d.write(dumpLine{Dump: &d.header})
}

func positionLost(g *topology.Group) error {
	return fmt.Errorf("the tasks of %q have no position to say what their state is as of: either the position is lost, or this is not the job that last ran", g.Name())
}

func (d *dump) write(line dumpLine) error { return json.NewEncoder(d.writer).Encode(line) }

func (d *dump) writeTask(ctx context.Context, g *topology.Group, partition int32, live *sorter) error {
	reader := d.newTaskReader(g, partition, d.topics, d.reading)
	d.readers = append(d.readers, reader)
	if err := reader.readPositions(ctx); err != nil {
		return err
	}
	if reader.last == nil && strings.HasPrefix(d.offsets[g.Name()][partition].Metadata, offsetMarkPrefix) {
		return positionLost(g)
	}
	position, err := reader.read(ctx, func(state string, r *kgo.Record) error { return live.put(state, r.Key, r.Value) })
	if err != nil {
		return err
	}
	for i, name := range g.Sources {
		at := position.Sources[name]
		if g.Inputs[i].Feeder != nil {
			d.waiting[name] = append(d.waiting[name], at.Offset)
		}
		if at.Rewind {
			at.Joins = nil // a join that is new has had none of the rows
		}
	}
	if err := d.write(dumpLine{Position: &dumpedPosition{g.Name(), partition, position.Record("", 0).Value}}); err != nil {
		return err
	}
	for _, v := range g.Views {
		if state := position.States[v.Name]; state.TopicID != "" {
			if err := d.writeState(ctx, &v, partition, state.Floor, live); err != nil {
				return fmt.Errorf("state %q: %w", v.Name, err)
			}
		}
	}
	return nil
}

func (d *dump) writeState(ctx context.Context, v *stores.View, partition int32, floor int64, live *sorter) error {
	var line []byte
	return live.each(v.Name, func(key, value []byte) error {
		e, err := v.Kind.Split(key, value)
		if err != nil || e.Written < floor {
			return err
		}
		if d.end.Entries++; v.Kind.Keyed() {
			d.end.Placed[v.Name] += placeOf(e.Key, partition)
		}
		d.writing.add(1)
		line = appendEntry(line[:0], v, e, partition)
		if _, err := d.writer.Write(line); err != nil {
			return err
		}
		return ctx.Err()
	})
}

// writeInFlight leaves announcements out, since their senders make them anew.
func (d *dump) writeInFlight(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(d.waiting)) {
		topic, err := d.describe(ctx, name)
		if err != nil {
			return err
		}
		bounds, err := d.bounds(ctx, topic)
		for p := 0; err == nil && p < min(len(bounds), len(d.waiting[name])); p++ {
			if err := checkOffset(cluster.Partition{Topic: name, Number: int32(p)}, d.waiting[name][p], bounds[p]); err != nil {
				return err
			}
			err = d.read(ctx, topic, int32(p), cluster.Bounds{Start: d.waiting[name][p], End: bounds[p].End}, func(records []*kgo.Record, _ int64) error {
				for _, r := range records {
					if task.IsAnnouncement(r.Value) {
						continue
					}
					if err := d.write(dumpLine{InFlight: &dumpedRecord{name, r.Partition, r.Key, r.Value, r.Headers}}); err != nil {
						return err
					}
				}
				d.reading.add(int64(len(records)))
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
