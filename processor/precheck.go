package processor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// checkJob refuses a job that does not fit the stored state, before it joins the
// group. In a rolling deployment it would otherwise get no task, and look healthy
// until it had replaced every instance that could run.
func (s *service) checkJob(ctx context.Context, l *layout) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, g := range s.groups {
		position, err := s.recentPosition(ctx, l.topics[l.groups[g.Name()].positionTopic()])
		if err == nil {
			_, err = position.TakeOver(g, s.DropStates, 0)
		}
		if err == nil {
			_, err = s.releaseOutlets(ctx, l, g, &position)
		}
		if err != nil {
			return fmt.Errorf("source %q: %w", g.Name(), err)
		}
	}

	// No task opens for a source that the job has lost, but the group's offsets name it.
	offsets, _ := kadm.NewClient(s.admin).FetchOffsets(ctx, s.AppID) // a new application has no group
	for source, partitions := range offsets {
		if l.groups[source] == nil && strings.HasPrefix(partitions[0].Metadata, offsetMarkPrefix) {
			if err := s.checkLostSource(ctx, l, source); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkLostSource fails for a state of source that has not been dropped. With no
// task to record that it was, deleting its changelog counts too.
func (s *service) checkLostSource(ctx context.Context, l *layout, source string) error {
	name := changelog.PositionTopic(s.AppID, source)
	topics, err := cluster.Describe(ctx, s.admin, name)
	if len(topics) == 0 {
		return err
	}
	position, err := s.recentPosition(ctx, topics[name])
	for state := range position.States {
		if err == nil && !slices.Contains(s.DropStates, state) {
			if topics, err = cluster.Describe(ctx, s.admin, changelog.StateTopic(s.AppID, state)); len(topics) > 0 {
				err = task.MissingStateError(state)
			}
		}
	}
	for _, topic := range position.Outlets {
		err = cmp.Or(err, s.checkDrained(ctx, l, topic))
	}
	if err != nil {
		return fmt.Errorf("source %q, which the job no longer has: %w", source, err)
	}
	return nil
}

// recentPosition returns the last position of the first task that can be read
// without waiting, or else an empty one. Each restore checks its own again.
func (s *service) recentPosition(ctx context.Context, topic cluster.Topic) (task.Position, error) {
	const window = 64
	first := topic.All()[0]
	ends, _ := cluster.StableEnds(ctx, s.admin, []cluster.Partition{first})
	var last []byte
	reader := changelog.Reader{Client: s.admin, Topic: topic, MaxBytes: 1 << 20}
	_ = reader.Replay(ctx, max(0, ends[first]-window), ends[first], func(records []*kgo.Record, _ int64) error {
		if len(records) > 0 {
			last = records[len(records)-1].Value
		}
		return nil
	})
	return task.ParsePosition(last)
}
