package processor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// This file holds the parts of a rescale that deal in topics and positions.

// oldPositions returns those of the tasks from before, as this job would take them over. A
// state that is new to a task has no topic ID there.
func (r *rescale) oldPositions(ctx context.Context) ([]task.Position, error) {
	_, stored, err := r.lastValues(ctx, changelog.PositionTopic(r.AppID, r.before.Name()))
	if err != nil {
		return nil, err
	}
	positions := make([]task.Position, r.plan.From)
	for p := range positions {
		if positions[p], err = r.takeOver(ctx, r.before, int32(p), stored[p]); err != nil {
			return nil, fmt.Errorf("task %s/%d: %w", r.before.Name(), p, err)
		}
	}
	return positions, nil
}

// takeOver returns a task's position, having checked its sources as a restore does.
func (r *rescale) takeOver(ctx context.Context, g *topology.Group, partition int32, stored []byte) (task.Position, error) {
	position, err := task.ParsePosition(stored)
	if err == nil {
		_, err = position.TakeOver(g, r.DropStates, time.Now().UnixMilli())
	}
	if err != nil {
		return position, err
	}
	for i, name := range g.Sources {
		if position.Sources[name].Replay != nil {
			return position, errReplayPending
		}
		topic, err := r.describe(ctx, name)
		if err != nil {
			return position, err
		}
		if partition >= topic.Partitions() {
			continue
		}
		bounds, err := r.bounds(ctx, topic)
		if err != nil {
			return position, err
		}
		offsets, err := cluster.StableOffsets(ctx, r.client, r.AppID, partition, topic)
		if err == nil {
			err = resumeSource(r.AppID, g, i, topic, partition, bounds[partition], offsets, position.Sources[name])
		}
		if err != nil {
			return position, err
		}
	}
	return position, nil
}

// begin makes every check that it can, and then bars the service from starting.
func (r *rescale) begin(ctx context.Context) error {
	positions, err := r.oldPositions(ctx)
	if err != nil {
		return err
	}
	r.plan.Waiting, r.plan.Dealt = map[string][]cluster.Bounds{}, map[string]uint64{}
	for i, name := range r.before.Sources {
		if r.before.Inputs[i].Feeder == nil {
			continue
		}
		topic, err := r.describe(ctx, name)
		if err != nil {
			return err
		}
		if r.plan.Waiting[name], err = r.bounds(ctx, topic); err != nil {
			return err
		}
		for p, position := range positions {
			r.plan.Waiting[name][p].Start = position.Sources[name].Offset
		}
	}
	for p, position := range positions {
		r.plan.Sequence = max(r.plan.Sequence, position.Sequence)
		for name, state := range position.States {
			if _, _, err := r.changelogOf(ctx, name, int32(p), state); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Concat(r.after.Sources, logsOf(r.AppID, r.after)) {
		if err := topology.CheckTopicName(name); err != nil {
			return err
		}
	}
	r.plan.Step = copying
	if err := r.provide(ctx, topicSpec{planTopic(r.AppID), 1, changelog.PositionSettings()}); err != nil {
		return err
	}
	return r.note(ctx, nil, nil)
}

// provideTopics gives the group all of its new partitions. Nothing may have been written to
// one of those topics yet, since the producer would not see them at once.
func (r *rescale) provideTopics(ctx context.Context) error {
	logs := logsOf(r.AppID, r.after)
	specs := []topicSpec{{logs[len(logs)-1], r.plan.To, changelog.PositionSettings()}}
	for i, state := range r.after.States {
		specs = append(specs, topicSpec{logs[i], r.plan.To, changelog.StateSettings(state.TTL)})
	}
	for i, name := range r.after.Sources {
		spec := topicSpec{name: name, partitions: r.plan.To}
		if feeder := r.after.Inputs[i].Feeder; feeder.Forwards {
			input, err := r.describe(ctx, feeder.Name())
			if err != nil {
				return err
			}
			spec.settings = rekeySettings(int(r.batchBytes(input.Name)) + task.MaxDeadLetterHeaders)
			specs = append(specs, topicSpec{changelog.PositionTopic(r.AppID, input.Name), input.Partitions(), changelog.PositionSettings()})
		}
		specs = append(specs, spec)
	}
	for _, spec := range specs {
		if err := r.provide(ctx, spec); err != nil {
			return err
		}
		r.session.Client().PurgeTopicsFromProducing(spec.name)
	}
	return nil
}

// A handover is the transaction in which the new positions take the place of the old.
type handover struct {
	records []*kgo.Record
	offsets offsetCommits
}

func (h *handover) add(log cluster.Topic, partition int32, p task.Position, sources map[string]cluster.Topic) {
	for name, at := range p.Sources {
		at.TopicID, at.Partitions = sources[name].ID.String(), sources[name].Partitions()
		h.offsets.add(sources[name], partition, at.Offset, offsetMark(log.ID, ""))
	}
	h.records = append(h.records, p.Record(log.Name, partition))
}

func (r *rescale) replacePositions(ctx context.Context) error {
	old, err := r.oldPositions(ctx)
	if err != nil {
		return err
	}
	logs := logsOf(r.AppID, r.after)
	names := slices.Concat(logs, r.after.Sources, r.before.Sources)
	for _, input := range inputsOf(r.before) {
		names = append(names, changelog.PositionTopic(r.AppID, input))
	}
	topics, err := cluster.Describe(ctx, r.client, slices.Compact(slices.Sorted(slices.Values(names)))...)
	if err != nil {
		return err
	}
	ends := make([][]cluster.Bounds, len(r.after.States))
	for i := range ends {
		if ends[i], err = r.bounds(ctx, topics[logs[i]]); err != nil {
			return err
		}
	}

	var h handover
	for partition := range r.plan.To {
		p := r.newPosition(old, partition)
		for i, state := range r.after.States {
			p.States[state.Name].TopicID, p.States[state.Name].End = topics[logs[i]].ID.String(), ends[i][partition].End
		}
		h.add(topics[logs[len(logs)-1]], partition, p, topics)
	}
	for _, input := range inputsOf(r.before) {
		for partition := range min(r.plan.From, topics[input].Partitions()) {
			p, _ := task.ParsePosition(nil)
			p.Sources[input], p.Forwards = old[partition].Sources[input], true
			h.add(topics[changelog.PositionTopic(r.AppID, input)], partition, p, topics)
		}
	}
	r.plan.Step = draining
	return r.note(ctx, h.records, h.offsets)
}

// newPosition returns that of a task whose keys may come from any of the old ones. Its
// broadcast states are those of one.
func (r *rescale) newPosition(old []task.Position, partition int32) task.Position {
	p := old[partition%r.plan.From].Clone()
	p.Sources, p.Ceilings, p.Sequence = map[string]*task.SourcePosition{}, nil, r.plan.Sequence
	for _, dealt := range r.plan.Dealt {
		p.Sequence += dealt
	}
	p.Watermark, p.Floors = math.MaxInt64, nil
	for _, other := range old {
		// With any later watermark, some backlog would be late.
		p.Watermark = min(p.Watermark, other.Watermark)
		if !r.plan.OtherHash {
			p.Floors = append(p.Floors, other.Watermark)
		}
		for name, state := range p.States {
			theirs := other.States[name]
			state.Floor, state.Newest = max(state.Floor, theirs.Floor), max(state.Newest, theirs.Newest)
		}
	}
	p.NextWatermark = p.Watermark
	for i, name := range r.after.Sources {
		at, input := p.Source(name), r.after.Inputs[i]
		if at.KeyFormat, at.ValueFormat = input.KeyFormat, input.ValueFormat; int(partition) < len(r.plan.Waiting[name]) {
			at.Offset = r.plan.Waiting[name][partition].End
		}
	}
	return p
}
