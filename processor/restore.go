package processor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
)

// A restore brings a worker's copy up to the task's last commit, and shows that
// its state is whole. It is the only way in which a task opens.
//
// It reads the logs up to their high watermarks as of a moment after the
// assignment. That takes in the last owner's every commit, even one still under
// way: that owner wrote its records before its offsets were accepted, and they
// were accepted only before the assignment.
type restore struct {
	*worker
	service *service
	layout  *layout
	shares  *shares
	bounds  map[string]cluster.Bounds
	records int
}

var errTooOld = errors.New("the local copy is older than the changelog's delete.retention.ms, so it may have missed deletes")

const startAfresh = "start afresh under a new WEIR_APP_ID"

func (r *restore) run(ctx context.Context) error {
	began := time.Now()
	if err := r.openCopy(began); err != nil {
		return err
	}
	beganEmpty := r.store.Mark() == nil
	var err error
	r.bounds, err = within(ctx, func(ctx context.Context) (map[string]cluster.Bounds, error) {
		return cluster.ReadBounds(ctx, r.service.admin, r.id.Partition, slices.Concat(r.group.logs, r.group.Sources)...)
	})
	if err != nil {
		return err
	}

	// The position comes first, since it says whether the changelogs are this job's.
	err = r.replay(ctx, r.group.positionTopic(), 0, func(record *kgo.Record) error {
		r.mark.Position, r.mark.Behind = bytes.Clone(record.Value), true
		return nil
	})
	if err != nil {
		return err
	}
	position, err := task.ParsePosition(r.mark.Position)
	if err != nil {
		return fmt.Errorf("topic %q: %w", r.group.positionTopic(), err)
	}
	if err := position.CheckStates(r.group.States); err != nil {
		return err
	}
	if err := r.resumeSources(ctx, position); err != nil {
		return err
	}
	for i := range r.group.States {
		if err := r.restoreState(ctx, i, position); err != nil {
			return err
		}
	}

	if r.mark.Behind && time.Since(r.mark.CurrentAt).Milliseconds() > r.tombstoneRetention() {
		if beganEmpty {
			return errors.New("the restore took longer than a changelog's delete.retention.ms, so it may have missed deletes: raise that setting")
		}
		return errTooOld
	}
	r.mark.CurrentAt, r.mark.Behind = began, false
	r.task.Resume(position)
	r.service.Logger.Info("task restored", "task", r.String(), "records", r.records, "took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (r *restore) openCopy(now time.Time) error {
	backend, err := r.service.engine.open(r.dir)
	if err != nil {
		return err
	}
	r.backend = backend
	r.restartTail()
	if r.store, err = stores.Open(backend); err != nil {
		return err
	}
	r.mark = mark{Version: markVersion, Logs: map[string]logMark{}, CurrentAt: now}
	if saved := r.store.Mark(); saved != nil && (json.Unmarshal(saved, &r.mark) != nil || r.mark.Version != markVersion) {
		return fmt.Errorf("%w: it is not in format version %d", stores.ErrDamaged, markVersion)
	}
	config := task.Config{
		Group: r.group.Group, Partition: r.id.Partition,
		Logs: r.layout.destinations(r.group.logs...), Sinks: r.layout.destinations(r.group.Sinks...),
	}
	if r.layout.deadLetters != "" {
		config.DeadLetters = &r.layout.destinations(r.layout.deadLetters)[0]
	}
	r.task, err = task.New(config, r.store)
	return err
}

// resumeSources decides where each source is read from, and adds new ones to position.
func (r *restore) resumeSources(ctx context.Context, position task.Position) error {
	var topics []cluster.Topic
	for _, name := range r.group.Sources {
		topics = append(topics, r.layout.topics[name])
	}
	offsets, err := cluster.StableOffsets(ctx, r.service.admin, r.service.AppID, r.id.Partition, topics...)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		bounds := r.bounds[topic.Name]
		at, recorded := position.Sources[topic.Name]
		group, inGroup := offsets[topic.Name]
		switch {
		case recorded && at.TopicID != topic.ID.String():
			return fmt.Errorf("the input topic %q was deleted and created again, so the task's offset and state no longer belong to it: %s", topic.Name, startAfresh)
		case recorded && at.Partitions != topic.Partitions() && len(position.States) > 0:
			return partitionsChanged(topic.Name, topic.Partitions(), at.Partitions, "the task")
		case recorded && inGroup && group.Offset != at.Offset:
			return fmt.Errorf("the group's offset in topic %q was moved to %d, but the task's state is as of offset %d: move it back, or %s", topic.Name, group.Offset, at.Offset, startAfresh)
		case recorded:
		case strings.HasPrefix(group.Metadata, offsetMarkPrefix):
			return fmt.Errorf("the group has processed topic %q up to offset %d, but topic %q has no position for it. "+
				"Either that topic was lost, or the job now merges its sources differently: undo the change, or %s", topic.Name, group.Offset, r.group.positionTopic(), startAfresh)
		case inGroup:
			at.Offset = group.Offset
		default:
			at.Offset = bounds.Start
		}
		if at.Offset < bounds.Start {
			return fmt.Errorf("topic %q now starts at offset %d, but the task had only reached %d, so %d offsets were deleted unread: %s", topic.Name, bounds.Start, at.Offset, bounds.Start-at.Offset, startAfresh)
		}
		if at.Offset > bounds.End {
			return fmt.Errorf("topic %q ends at offset %d, but the task had reached %d, so the topic has been truncated: %s", topic.Name, bounds.End, at.Offset, startAfresh)
		}
		position.Sources[topic.Name] = task.SourcePosition{TopicID: topic.ID.String(), Partitions: topic.Partitions(), Offset: at.Offset}
		r.start = append(r.start, at.Offset)
	}
	return nil
}

// restoreState replays one state's changelog, and adds a new state to position.
func (r *restore) restoreState(ctx context.Context, index int, position task.Position) error {
	declared, name := r.group.States[index], r.group.logs[index]
	id := r.layout.topics[name].ID.String()
	state, recorded := position.States[declared.Name]
	if !recorded {
		position.States[declared.Name] = task.StatePosition{Kind: declared.Kind, Format: declared.Format, TopicID: id}
	} else if state.TopicID != id {
		return fmt.Errorf("the changelog %q was deleted, so state %q is lost: %s", name, declared.Name, startAfresh)
	}
	return r.replay(ctx, name, state.End, func(record *kgo.Record) error {
		if !recorded {
			return fmt.Errorf("it has records, but the task's position has no state %q. They are another source's or another application's: rename the state", declared.Name)
		}
		r.records++
		return r.store.Apply(index, record.Key, record.Value)
	})
}

// replay applies what the copy lacks of one log, which is known to have reached
// offset reached.
func (r *restore) replay(ctx context.Context, name string, reached int64, apply func(*kgo.Record) error) error {
	topic, bounds, at := r.layout.topics[name], r.bounds[name], r.mark.Logs[name]
	switch {
	case at.Offset > 0 && at.TopicID != topic.ID.String():
		return fmt.Errorf("topic %q was deleted, and with it state that %s still reflects: %s. If the application was reset on purpose, empty WEIR_STATE_DIR", name, r.dir, startAfresh)
	case bounds.End < max(at.Offset, reached):
		return fmt.Errorf("topic %q ends at offset %d, but had reached %d, so committed state is lost: %s", name, bounds.End, max(at.Offset, reached), startAfresh)
	case bounds.Start > at.Offset:
		return fmt.Errorf("topic %q starts at offset %d, but is needed from %d, so committed state is lost: %s", name, bounds.Start, at.Offset, startAfresh)
	}
	r.mark.Logs[name] = logMark{topic.ID.String(), at.Offset}

	fetchBytes := min(max(r.shares.cache.Load()/16, 64<<10), 2<<20)
	reader := changelog.Reader{Client: r.service.admin, Topic: topic, Partition: r.id.Partition, MaxBytes: int32(fetchBytes), Pool: records}
	return reader.Replay(ctx, at.Offset, bounds.End, func(records []*kgo.Record, next int64) error {
		before := r.records
		for _, record := range records {
			if err := apply(record); err != nil {
				return err
			}
			r.tail += task.ReplayCost(record.Key, record.Value)
		}
		r.service.metrics.restored.Add(float64(r.records - before))
		r.mark.Logs[name] = logMark{topic.ID.String(), next}
		// The tail that a kill leaves is not worth delaying the first commit for.
		if share := int(r.shares.cache.Load()); r.overfull(share) || r.tail > 2*int(r.shares.tail.Load()) {
			return r.save(share)
		}
		return nil
	})
}

// tombstoneRetention returns the shortest of the changelogs', in milliseconds.
func (r *restore) tombstoneRetention() int64 {
	shortest := int64(math.MaxInt64)
	for _, name := range r.group.logs[:len(r.group.States)] {
		shortest = min(shortest, r.layout.settings[name].Limit("delete.retention.ms"))
	}
	return shortest
}
