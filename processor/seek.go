package processor

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

var seekCommand = command{
	name:    "seek",
	summary: "Moves where a stopped application reads its input from.",
	help: `Moves where a stopped application reads its input from. State and watermarks stay as they
are: records that are read again count again, and those that are skipped never do.

--to is one of:
  start, end   the first offset that the partition still has, or the one after its last
  available    as start, but only where unread records have been deleted
  position     where the task is, which undoes a change to the group's offsets
  group        the group's offset, which accepts such a change
  an offset    such as 1200
  a time       such as 2027-01-02T15:04:05Z: the first record stamped then or later`,
	changes: true,
	define: func(flags *flag.FlagSet) commandFunc {
		s := &seek{partition: -1}
		flags.StringVar(&s.to, "to", "", "where to move to")
		flags.StringVar(&s.topic, "topic", "", "move only this input `topic`")
		countFlag(flags, &s.partition, "partition", "move only this `partition`")
		return s.run
	},
}

type seek struct {
	*invocation
	to, topic string
	partition int

	offset int64
	time   time.Time

	moves   []move
	records []*kgo.Record
	offsets offsetCommits
}

// A move is what a seek does to one partition.
type move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

func (s *seek) parse() error {
	s.to = strings.ToLower(strings.TrimSpace(s.to))
	places := []string{"start", "end", "available", "position", "group"}
	if slices.Contains(places, s.to) {
		return nil
	}
	var err error
	if s.offset, err = strconv.ParseInt(s.to, 10, 64); err == nil {
		return nil
	}
	// A number is an offset, so one such as 1.200 or 1e6 must not pass for a time.
	if _, err = strconv.ParseFloat(s.to, 64); err == nil {
		return usageErrorf("--to: %q is not an offset, which is written in digits alone", s.to)
	}
	switch s.time, err = spelling.Time(s.to); {
	case errors.Is(err, spelling.ErrNotTime):
		return usageErrorf("--to: %q is not %s, an offset, or a time with its zone, such as 2027-01-02T15:04:05Z%s", s.to, strings.Join(places, ", "), spelling.Hint(s.to, places))
	case err != nil:
		return usageErrorf("--to: %q is not a time with its zone and one meaning: %w", s.to, err)
	}
	return nil
}

func (s *seek) run(ctx context.Context, call *invocation) error {
	s.invocation = call
	if err := s.parse(); err != nil {
		return err
	}
	app, err := openStopped(ctx, call)
	if err != nil {
		return err
	}
	defer app.close()
	groups, err := splitJob(ctx, app.client, s.AppID, s.job)
	if err != nil {
		return err
	}
	if s.topic != "" && !slices.ContainsFunc(groups, func(g *topology.Group) bool { return slices.Contains(g.Sources, s.topic) }) {
		return usageErrorf("--topic: the job has no input %q", s.topic)
	}
	for _, g := range groups {
		if err := s.plan(ctx, app, g); err != nil {
			return err
		}
	}
	if len(s.moves) == 0 {
		return usageErrorf("--partition: there is no partition %d", s.partition)
	}
	if s.yes {
		if err := app.commit(ctx, s.records, s.offsets); err != nil {
			return err
		}
	}
	return s.show()
}

// plan adds the moves of one group's tasks, and their new positions.
func (s *seek) plan(ctx context.Context, app *stoppedApp, g *topology.Group) error {
	// An internal topic is moved only if it is named.
	topics := inputsOf(g)
	if s.topic != "" {
		topics = slices.DeleteFunc(slices.Clone(g.Sources), func(name string) bool { return name != s.topic })
	}
	if len(topics) == 0 {
		return nil
	}
	log, stored, err := app.lastValues(ctx, changelog.PositionTopic(app.AppID, g.Name()))
	if err != nil {
		return err
	}
	var sources []cluster.Topic
	for _, name := range topics {
		topic, err := app.describe(ctx, name)
		if err != nil {
			return err
		}
		switch n, tasks := topic.Partitions(), log.Partitions(); {
		case n < tasks:
			return fmt.Errorf("topic %q has %d partitions, but %d tasks read it: give it as many, or %s", name, n, tasks, startAfresh)
		case n > tasks && tasks > 0 && !followsItsInput(g):
			return partitionsChanged(name, n, tasks, fmt.Sprintf("topic %q", log.Name))
		}
		sources = append(sources, topic)
	}
	// Some tasks, or all, may never have run.
	tasks := sources[0].Partitions()
	if spec := (topicSpec{changelog.PositionTopic(app.AppID, g.Name()), tasks, changelog.PositionSettings()}); s.yes && tasks > log.Partitions() {
		if err = app.provide(ctx, spec); err == nil {
			log, err = app.describe(ctx, spec.name)
		}
	}
	stored = append(stored, make([][]byte, int(tasks)-len(stored))...)
	for p := int32(0); err == nil && p < tasks; p++ {
		if s.partition < 0 || int(p) == s.partition {
			err = s.planTask(ctx, app, g, sources, log, p, stored[p])
		}
	}
	return err
}

func (s *seek) planTask(ctx context.Context, app *stoppedApp, g *topology.Group, sources []cluster.Topic, log cluster.Topic, partition int32, stored []byte) error {
	position, err := task.ParsePosition(stored)
	if err != nil {
		return err
	}
	position.Forwards = position.Forwards || stored == nil && g.Forwards
	for _, topic := range sources {
		at := position.Source(topic.Name)
		to, err := s.target(ctx, app, topic, partition, at)
		if err != nil {
			return fmt.Errorf("topic %q, partition %d: %w", topic.Name, partition, err)
		}
		s.moves = append(s.moves, move{topic.Name, partition, at.Offset, to})
		s.offsets.add(topic, partition, to, offsetMark(log.ID, ""))
		at.Offset, at.TopicID, at.Partitions = to, topic.ID.String(), cmp.Or(at.Partitions, topic.Partitions())
	}
	s.records = append(s.records, position.Record(log.Name, partition))
	return nil
}

// target returns where to move to. For a task that has yet to read the topic, it first
// sets at to where that would start.
func (s *seek) target(ctx context.Context, app *stoppedApp, topic cluster.Topic, number int32, at *task.SourcePosition) (int64, error) {
	p := cluster.Partition{Topic: topic.Name, Number: number}
	all, err := cluster.ReadBounds(ctx, app.client, []cluster.Partition{p})
	if err != nil {
		return 0, err
	}
	bounds, to := all[p], s.offset
	offsets, err := cluster.StableOffsets(ctx, app.client, app.AppID, number, topic)
	if err != nil {
		return 0, err
	}
	group, inGroup := offsets[topic.Name]
	if at.TopicID == "" {
		if strings.HasPrefix(group.Metadata, offsetMarkPrefix) {
			return 0, fmt.Errorf("it has been processed, but the task's position is lost: %s", startAfresh)
		}
		if at.TopicID, at.Offset = topic.ID.String(), bounds.Start; inGroup {
			at.Offset = group.Offset
		}
	}
	switch {
	case (s.to == "available" || s.to == "position") && at.TopicID != topic.ID.String():
		return 0, errors.New("the task's offset is not of this topic, which was deleted and created again: seek to start, end, an offset or a time")
	case s.to == "start":
		to = bounds.Start
	case s.to == "available":
		to = max(at.Offset, bounds.Start)
	case s.to == "position":
		to = at.Offset
	case s.to == "group" && !inGroup:
		return 0, errors.New("the group has no offset")
	case s.to == "group":
		to = group.Offset
	case s.to == "end":
		// Records of a transaction that is still open are yet to come.
		ends, err := cluster.StableEnds(ctx, app.client, []cluster.Partition{p})
		return ends[p], err
	case !s.time.IsZero():
		return cluster.OffsetAt(ctx, app.client, p, s.time)
	}
	if to < bounds.Start || to > bounds.End {
		return 0, fmt.Errorf("offset %d is outside %d to %d, which is what it has", to, bounds.Start, bounds.End)
	}
	return to, nil
}

func (s *seek) show() error {
	var b strings.Builder
	b.WriteString("TOPIC\tPARTITION\tFROM\tTO\tEFFECT\n")
	for _, m := range s.moves {
		effect := "none"
		if m.To > m.From {
			effect = fmt.Sprintf("skips %d offsets", m.To-m.From)
		} else if m.To < m.From {
			effect = fmt.Sprintf("goes back %d offsets", m.From-m.To)
		}
		fmt.Fprintf(&b, "%s\t%d\t%d\t%d\t%s\n", m.Topic, m.Partition, m.From, m.To, effect)
	}
	return show(s.invocation, struct {
		Moves []move `json:"moves"`
		Done  bool   `json:"done"`
	}{s.moves, s.yes}, b.String()+s.ending())
}
