package processor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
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
	bounds  map[cluster.Partition]cluster.Bounds
	records int
}

// errOutdated marks a local copy that is sound, but cannot be brought up to date.
var errOutdated = errors.New("the local copy is out of date")

const startAfresh = "start afresh under a new WEIR_APP_ID"

func (r *restore) run(ctx context.Context) error {
	err := r.attempt(ctx)
	if !errors.Is(err, errOutdated) && !errors.Is(err, stores.ErrDamaged) {
		return err
	}
	r.service.Logger.Warn("rebuilding the task from the changelog", "task", r.String(), "cause", err)
	if err := r.discard(); err != nil {
		return err
	}
	return r.attempt(ctx)
}

func (r *restore) attempt(ctx context.Context) error {
	began := time.Now()
	if err := r.openCopy(began); err != nil {
		return err
	}
	beganEmpty := r.store.Mark() == nil
	if err := r.readBounds(ctx); err != nil {
		return err
	}

	// The position comes first, since it says whether the changelogs are this job's.
	name := r.group.positionTopic()
	if at := r.mark.Logs[name]; at.Offset > 0 && at.TopicID != r.layout.topics[name].ID.String() {
		return fmt.Errorf("topic %q was deleted, and with it commits that %s still reflects: %s. If the application was reset on purpose, empty WEIR_STATE_DIR", name, r.dir, startAfresh)
	}
	err := r.replay(ctx, name, 0, false, func(record *kgo.Record) error {
		r.mark.Position, r.mark.Behind = bytes.Clone(record.Value), true
		return nil
	})
	if err != nil {
		return err
	}
	// What was committed is kept apart from what the task will go on from.
	committed, err := task.ParsePosition(r.mark.Position)
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	position, _ := task.ParsePosition(r.mark.Position)
	changed, err := position.TakeOver(r.group.Group, r.service.DropStates, began.UnixMilli())
	if err != nil {
		return err
	}
	if err := r.resumeSources(ctx, position); err != nil {
		return err
	}
	if err := r.resumeBroadcasts(position); err != nil {
		return err
	}
	for name := range r.mark.Logs {
		if !slices.Contains(r.group.logs, name) {
			return fmt.Errorf("%w: it holds topic %q, whose state was dropped", errOutdated, name)
		}
	}
	for i, d := range r.group.States {
		if err := r.restoreState(ctx, i, committed.States[d.Name], position.States[d.Name]); err != nil {
			return err
		}
	}

	if r.mark.Behind && time.Since(r.mark.CurrentAt).Milliseconds() > r.tombstoneRetention() {
		if beganEmpty {
			return errors.New("the restore took longer than a changelog's delete.retention.ms, so it may have missed deletes: raise that setting")
		}
		return fmt.Errorf("%w: it is older than a changelog's delete.retention.ms, so it may have missed deletes", errOutdated)
	}
	r.mark.CurrentAt, r.mark.Behind = began, false
	r.service.Logger.Info("task restored", "task", r.String(), "records", r.records, "took", time.Since(began).Round(time.Millisecond))
	if err := r.task.Resume(position, changed, time.Now().UnixMilli()); err != nil {
		return err
	}
	if r.tail == 0 {
		r.expire() // the last sweep may have been cut short
	}
	r.schedule()
	return nil
}

func (r *restore) own(topic string) cluster.Partition {
	return cluster.Partition{Topic: topic, Number: r.id.Partition}
}

func (r *restore) readBounds(ctx context.Context) (err error) {
	var partitions []cluster.Partition
	for _, name := range slices.Concat(r.group.logs, r.group.Sources) {
		partitions = append(partitions, r.own(name))
	}
	for _, b := range r.group.Broadcasts {
		partitions = append(partitions, r.layout.topics[b.Topic].All()...)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r.bounds, err = cluster.ReadBounds(ctx, r.service.admin, partitions)
	return err
}

func (r *restore) openCopy(now time.Time) error {
	backend, err := r.service.engine.open(r.dir)
	if err != nil {
		return err
	}
	r.backend, r.feeds = backend, nil
	r.restartTail()
	if r.store, err = stores.Open(backend); err != nil {
		return err
	}
	r.mark = mark{Version: markVersion, Logs: map[string]logMark{}, Swept: map[string]int64{}, CurrentAt: now}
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

// restoreState replays one state's changelog. committed is nil for a new state.
func (r *restore) restoreState(ctx context.Context, index int, committed, state *task.StatePosition) error {
	declared, name := r.group.States[index], r.group.logs[index]
	id, at := r.layout.topics[name].ID.String(), r.mark.Logs[name]
	if committed != nil && committed.TopicID != id {
		return fmt.Errorf("the changelog %q was deleted, so state %q is lost: %s", name, declared.Name, startAfresh)
	}
	if at.Offset > 0 && (committed == nil || at.TopicID != id) {
		return fmt.Errorf("%w: it holds an earlier state named %q", errOutdated, declared.Name)
	}
	if state.TopicID = id; committed != nil {
		r.store.SetExpiry(index, committed.Expiry)
	}
	if err := r.service.raiseRetention(ctx, name, declared.TTL, committed); err != nil {
		return err
	}
	err := r.replay(ctx, name, state.End, committed == nil || state.Floor > 0, func(record *kgo.Record) error {
		if committed == nil {
			return fmt.Errorf("it has records, but the task's position has no state %q. They are a dropped state's, another source's or another application's: rename the state", declared.Name)
		}
		r.records++
		return r.store.Apply(index, record.Key, record.Value)
	})
	if err == nil && declared.Kind == stores.KindUnionList {
		return r.readUnion(ctx, index)
	}
	return err
}

func (r *restore) reader(p cluster.Partition) *changelog.Reader {
	fetchBytes := min(max(r.shares.cache.Load()/32, 32<<10), 2<<20)
	return &changelog.Reader{Client: r.service.admin, Topic: r.layout.topics[p.Topic], Partition: p.Number, MaxBytes: int32(fetchBytes), Pool: records}
}

// replay applies what the copy lacks of one log, which is known to have reached
// offset reached. If expires is set, the log may have lost its start to retention.
func (r *restore) replay(ctx context.Context, name string, reached int64, expires bool, apply func(*kgo.Record) error) error {
	topic, bounds, at := r.layout.topics[name], r.bounds[r.own(name)], r.mark.Logs[name]
	switch {
	case bounds.End < max(at.Offset, reached):
		return fmt.Errorf("topic %q ends at offset %d, but had reached %d, so committed state is lost: %s", name, bounds.End, max(at.Offset, reached), startAfresh)
	case bounds.Start > at.Offset && !expires:
		return fmt.Errorf("topic %q starts at offset %d, but is needed from %d, so committed state is lost: %s", name, bounds.Start, at.Offset, startAfresh)
	}
	at.Offset = max(at.Offset, bounds.Start)
	r.mark.Logs[name] = logMark{topic.ID.String(), at.Offset}

	return r.reader(r.own(name)).Replay(ctx, at.Offset, bounds.End, func(records []*kgo.Record, next int64) error {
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
