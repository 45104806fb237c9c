package processor

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

var dlqReplayCommand = command{
	name:    "dlq replay",
	summary: "Sends the records that failed back to a stopped application.",
	help: `Sends each dead letter back once, to this application alone: no input topic is written to.
When the application next starts, each task takes its own before any new input. One that
fails again is a new dead letter.

It does all of this or none of it, so if it is cut short, run it again.`,
	changes: true,
	define: func(flags *flag.FlagSet) commandFunc {
		r := &dlqReplay{tasks: map[*topology.Group]*storedTasks{}, counts: map[replayCount]int64{}}
		flags.BoolVar(&r.cancel, "cancel", false, "instead, give up on those that were sent back and have yet to be processed")
		return r.run
	},
}

// A dlqReplay copies dead letters to the replay topics, where nothing reads them until its last
// transaction. That puts their offsets in the tasks' positions, and moves the mark past them.
type dlqReplay struct {
	*deadLetters
	cancel bool
	tasks  map[*topology.Group]*storedTasks
	counts map[replayCount]int64
	copies batch
	// ranges are the copies that have been written, by their partition of a replay topic.
	ranges map[cluster.Partition]*task.Replay
	made   map[string]cluster.Topic
}

// storedTasks are the positions of one group.
type storedTasks struct {
	topic     string
	positions []task.Position
	changed   map[int32]bool
}

type replayCount struct {
	Topic    string `json:"topic"`
	Obstacle string `json:"cannot_replay,omitempty"`
}

func (r *dlqReplay) run(ctx context.Context, call *invocation) error {
	app, err := openStopped(ctx, call)
	if err != nil {
		return err
	}
	defer app.close()
	if r.deadLetters, err = openDeadLetters(ctx, app); err != nil {
		return err
	}
	if err := r.readPositions(ctx); err != nil {
		return err
	}
	var last []*kgo.Record
	if r.cancel {
		r.cancelAll()
	} else if last, err = r.copyAll(ctx); err != nil {
		return err
	}
	for _, stored := range r.tasks {
		for p := range stored.changed {
			last = append(last, stored.positions[p].Record(stored.topic, p))
		}
	}
	if r.yes && len(last) > 0 {
		if err := r.commit(ctx, last, nil); err != nil {
			return err
		}
	}
	return r.show()
}

func (r *dlqReplay) readPositions(ctx context.Context) error {
	for _, g := range r.groups {
		stored := &storedTasks{topic: changelog.PositionTopic(r.AppID, g.Name()), changed: map[int32]bool{}}
		_, values, err := r.lastValues(ctx, stored.topic)
		if err != nil {
			return err
		}
		for _, value := range values {
			position, err := task.ParsePosition(value)
			if err != nil {
				return fmt.Errorf("topic %q: %w", stored.topic, err)
			}
			stored.positions = append(stored.positions, position)
		}
		r.tasks[g] = stored
	}
	return nil
}

func (r *dlqReplay) cancelAll() {
	for _, stored := range r.tasks {
		for p, position := range stored.positions {
			for source, at := range position.Sources {
				if at.Replay != nil {
					r.counts[replayCount{Topic: source}] += at.Replay.End - at.Replay.Offset
					at.Replay, stored.changed[int32(p)] = nil, true
				}
			}
		}
	}
}

// copyAll returns the new mark, if there is to be one.
func (r *dlqReplay) copyAll(ctx context.Context) ([]*kgo.Record, error) {
	r.ranges, r.made = map[cluster.Partition]*task.Replay{}, map[string]cluster.Topic{}
	err := r.each(ctx, false, func(l *letter) error { return r.take(ctx, l) })
	if err == nil {
		err = r.writeCopies(ctx)
	}
	if err != nil || len(r.ranges) == 0 {
		return nil, err
	}
	for g, stored := range r.tasks {
		for _, source := range g.Sources {
			for p, position := range stored.positions {
				if replay := r.ranges[cluster.Partition{Topic: replayTopic(r.AppID, source), Number: int32(p)}]; replay != nil {
					position.Sources[source].Replay, stored.changed[int32(p)] = replay, true
				}
			}
		}
	}
	mark, err := r.markAll(ctx, false)
	return []*kgo.Record{mark}, err
}

func (r *dlqReplay) take(ctx context.Context, l *letter) error {
	source := l.Record.Topic
	if r.counts[replayCount{source, l.obstacle}]++; l.obstacle != "" {
		return nil
	}
	positions, partition := r.tasks[l.group].positions, l.Record.Partition
	// A rescale may have moved the key.
	if l.group.Inputs[l.source].Feeder != nil && l.Record.Key != nil && len(positions) > 0 {
		partition = int32(task.PartitionOf(&l.Record, len(positions)))
	}
	switch {
	case int(partition) >= len(positions) || positions[partition].Sources[source] == nil:
		return fmt.Errorf("a dead letter is from topic %q, partition %d, which no task has read: run the application first", source, partition)
	case positions[partition].Sources[source].Replay != nil:
		return errReplayPending
	case !r.yes:
		return nil
	}
	name := replayTopic(r.AppID, source)
	if _, ok := r.made[name]; !ok {
		spec := topicSpec{name, int32(len(positions)), rekeySettings(int(r.batchBytes(r.topic.Name)))}
		err := cmp.Or(topology.CheckTopicName(name), r.provideChecked(ctx, spec, checkRekeyTopic))
		if err == nil {
			r.made[name], err = r.describe(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	// Its own bytes would keep the whole page that it came in.
	record := &kgo.Record{Topic: name, Partition: partition, Key: bytes.Clone(l.stored.Key), Value: bytes.Clone(l.stored.Value)}
	for _, h := range l.stored.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
		r.copies.bytes += len(h.Key) + len(h.Value)
	}
	if r.copies.add(record) {
		return r.writeCopies(ctx)
	}
	return nil
}

func (r *dlqReplay) writeCopies(ctx context.Context) error {
	records := r.copies.take()
	if len(records) == 0 {
		return nil
	}
	if err := r.commit(ctx, records, nil); err != nil {
		return err
	}
	for _, record := range records {
		p := cluster.Partition{Topic: record.Topic, Number: record.Partition}
		if r.ranges[p] == nil {
			r.ranges[p] = &task.Replay{Topic: p.Topic, TopicID: r.made[p.Topic].ID.String(), Offset: record.Offset}
		}
		r.ranges[p].End = record.Offset + 1
	}
	return nil
}

func (r *dlqReplay) show() error {
	type row struct {
		replayCount
		Records int64 `json:"records"`
	}
	rows := []row{}
	var b strings.Builder
	for _, c := range slices.SortedFunc(maps.Keys(r.counts), func(a, b replayCount) int {
		return cmp.Or(cmp.Compare(a.Obstacle, b.Obstacle), cmp.Compare(a.Topic, b.Topic))
	}) {
		effect := "sent back"
		if r.cancel {
			effect = "given up, at most"
		} else if c.Obstacle != "" {
			effect = "left, since " + c.Obstacle
		}
		rows = append(rows, row{c, r.counts[c]})
		fmt.Fprintf(&b, "%s\t%d\t%s\n", printable(c.Topic), r.counts[c], effect)
	}
	text := "TOPIC\tRECORDS\tEFFECT\n" + b.String() + r.ending()
	if len(rows) == 0 {
		text = "There is nothing to do.\n"
	}
	return show(r.invocation, struct {
		Topics []row `json:"topics"`
		Done   bool  `json:"done"`
	}{rows, r.yes}, text)
}
