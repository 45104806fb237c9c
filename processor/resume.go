package processor

import (
	"context"
	"fmt"
	"strings"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// This file holds the part of a restore that checks the inputs against the position.

// resumeSources decides where each source is read from.
func (r *restore) resumeSources(ctx context.Context) error {
	for i, name := range r.group.Sources {
		topic := r.layout.topics[name]
		offsets, err := cluster.StableOffsets(ctx, r.service.admin, r.service.AppID, r.id.Partition, topic)
		if err == nil {
			err = resumeTaskSource(r.service.AppID, r.group.Group, i, topic, r.id.Partition, r.bounds.of[r.own(name)], offsets, &r.position)
		}
		if err == nil {
			err = checkReplay(ctx, r.service.admin, r.id.Partition, r.position.Sources[name].Replay)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resumeTaskSource is resumeSource for a task that is to keep its keys.
func resumeTaskSource(app string, g *topology.Group, source int, topic cluster.Topic, partition int32, bounds cluster.Bounds, offsets map[string]cluster.GroupOffset, p *task.Position) error {
	at := p.Sources[topic.Name]
	had := at.Partitions
	err := resumeSource(app, g, source, topic, partition, bounds, offsets, at)
	if err == nil && had != 0 && had != topic.Partitions() && len(p.States) > 0 {
		return partitionsChanged(topic.Name, topic.Partitions(), had, "the task")
	}
	return err
}

// resumeSource checks a task's position in one of its sources against the group's offsets, or else
// fills it in.
func resumeSource(app string, g *topology.Group, source int, topic cluster.Topic, partition int32, bounds cluster.Bounds, offsets map[string]cluster.GroupOffset, at *task.SourcePosition) error {
	group, inGroup := offsets[topic.Name]
	recorded, internal := at.TopicID != "", g.Inputs[source].Feeder != nil
	switch {
	case recorded && internal && (at.TopicID != topic.ID.String() || at.Offset < bounds.Start || at.Offset > bounds.End):
		return fmt.Errorf("the internal topic %q was deleted or truncated, and with it records that were on their way: "+
			"to go on without them, run the command seek --topic %[1]s --to start, or else %s", topic.Name, startAfresh)
	case recorded && at.TopicID != topic.ID.String():
		return fmt.Errorf("the input topic %q was deleted and created again, so the task's offset and state no longer belong to it: "+
			"to keep the state, run the command seek --topic %[1]s --to start, or else %s", topic.Name, startAfresh)
	case recorded && inGroup && group.Offset != at.Offset:
		return fmt.Errorf("the group's offset in topic %q was moved to %d, but the task's state is as of offset %d: "+
			"run the command seek, with --to position to undo that or --to group to accept it", topic.Name, group.Offset, at.Offset)
	case recorded:
	case strings.HasPrefix(group.Metadata, offsetMarkPrefix):
		return fmt.Errorf("the group has processed topic %q up to offset %d, but topic %q has no position for it. "+
			"Either that topic was lost, or the job now merges its sources differently: undo the change, or %s", topic.Name, group.Offset, changelog.PositionTopic(app, g.Name()), startAfresh)
	case inGroup:
		at.Offset = group.Offset
	default:
		at.Offset = bounds.Start
	}
	if at.Rewind {
		at.Offset = bounds.Start
	}
	if err := checkOffset(cluster.Partition{Topic: topic.Name, Number: partition}, at.Offset, bounds); err != nil {
		return fmt.Errorf("%w: %s", err, seekAdvice(at.Offset, bounds))
	}
	at.TopicID, at.Partitions = topic.ID.String(), topic.Partitions()
	return nil
}

// resumeBroadcasts does the same for each partition of each broadcast.
func (r *restore) resumeBroadcasts() error {
	for i, b := range r.group.Broadcasts {
		topic, at := r.layout.topics[b.Topic], r.position.States[b.State].Broadcast
		if err := resumeBroadcast(b, topic, r.bounds.of, at); err != nil {
			return err
		}
		for _, p := range topic.All() {
			r.feeds = append(r.feeds, &feed{broadcast: i, reader: r.reader(p), partition: p, next: at.Offsets[p.Number], catchUp: r.bounds.of[p].End})
		}
	}
	return nil
}

func resumeBroadcast(b topology.Broadcast, topic cluster.Topic, bounds map[cluster.Partition]cluster.Bounds, at *task.BroadcastPosition) error {
	if at.TopicID != "" && at.TopicID != topic.ID.String() {
		return fmt.Errorf("the broadcast topic %q was deleted and created again, so state %q no longer follows it: rename the state, and add the old name to WEIR_DROP_STATES", b.Topic, b.State)
	}
	at.TopicID = topic.ID.String()
	for _, p := range topic.All() {
		if int(p.Number) == len(at.Offsets) {
			at.Offsets = append(at.Offsets, bounds[p].Start)
		}
		if err := checkOffset(p, at.Offsets[p.Number], bounds[p]); err != nil {
			return fmt.Errorf("%w: rename state %q, and add the old name to WEIR_DROP_STATES", err, b.State)
		}
	}
	return nil
}

func checkOffset(p cluster.Partition, offset int64, bounds cluster.Bounds) error {
	if offset < bounds.Start {
		return fmt.Errorf("topic %q, partition %d, now starts at offset %d, but the task had only reached %d, so %d offsets were deleted unread",
			p.Topic, p.Number, bounds.Start, offset, bounds.Start-offset)
	}
	if offset > bounds.End {
		return fmt.Errorf("topic %q, partition %d, ends at offset %d, but the task had reached %d, so it has been truncated", p.Topic, p.Number, bounds.End, offset)
	}
	return nil
}

func seekAdvice(offset int64, bounds cluster.Bounds) string {
	if offset < bounds.Start {
		return "to go on without them, run the command seek --to available"
	}
	return "check the results, and choose where to go on with the command seek"
}
