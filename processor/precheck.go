package processor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	if err := cmp.Or(s.checkLostSources(ctx, l)...); err != nil {
		return err
	}
	return s.removeCopiesFromBeforeReset(ctx, l)
}

// removeCopiesFromBeforeReset goes by the position topics that the state folder was last used
// with. If the group's offsets still name one that has gone, that was an accident, and the copies
// are left for a restore to stop at.
func (s *service) removeCopiesFromBeforeReset(ctx context.Context, l *layout) error {
	ids := map[string]string{}
	for _, g := range l.all {
		id, was := l.topics[g.positionTopic()].ID.String(), s.dir.identity.Positions[g.Name()]
		if ids[g.Name()] = id; was == "" || was == id {
			continue
		}
		offsets, err := cluster.GroupOffsets(ctx, s.admin, s.AppID)
		if err != nil {
			return err
		}
		if marks(offsets, g.Name(), was) {
			ids[g.Name()] = was
			continue
		}
		for _, r := range s.replicas.all() {
			if r.id.Source == g.Name() {
				s.Logger.Info("removing a copy from before the application was reset", "task", r.String())
				if err := r.remove(); err != nil {
					return err
				}
			}
		}
	}
	return s.dir.notePositions(ids)
}

// marks reports whether any of the group's offsets in a topic was committed with a position. If id
// is given, that must have been in the position topic with that ID.
func marks(offsets kadm.OffsetResponses, topic, id string) bool {
	for _, at := range offsets[topic] {
		if strings.HasPrefix(at.Metadata, offsetMarkPrefix+id) {
			return true
		}
	}
	return false
}

// checkLostSources goes by the group's offsets, since no task opens for a source that the job has lost.
func (s *service) checkLostSources(ctx context.Context, l *layout) (problems []error) {
	offsets, _ := kadm.NewClient(s.admin).FetchOffsets(ctx, s.AppID) // a new application has no group
	for _, source := range slices.Sorted(maps.Keys(offsets)) {
		if l.groups[source] == nil && marks(offsets, source, "") {
			problems = append(problems, s.checkLostSource(ctx, l, source))
		}
	}
	return problems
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
