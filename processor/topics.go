package processor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// This file holds how a layout makes and checks the internal topics.

type topicSpec struct {
	name       string
	partitions int32
	settings   map[string]string
}

// countTasks goes by the group's inputs, or else by its internal topics. New ones get as
// many partitions as the tasks that write to them.
func (l *layout) countTasks(g *groupLayout) error {
	inputs := inputsOf(g.Group)
	for _, name := range inputs {
		g.tasks = l.topics[inputs[0]].Partitions()
		if n := l.topics[name].Partitions(); n != g.tasks {
			return fmt.Errorf("the job reads topic %q, which has %d partitions, together with %q, which has %d: they need the same number, "+
				"or to be re-keyed, as a join does for a topic that is not declared murmur2", inputs[0], g.tasks, name, n)
		}
	}
	var senders int32
	for i, name := range g.Sources {
		if feeder := g.Inputs[i].Feeder; feeder != nil {
			g.tasks, senders = cmp.Or(g.tasks, l.topics[name].Partitions()), max(senders, l.groups[feeder.Name()].tasks)
		}
	}
	g.tasks = cmp.Or(g.tasks, senders)
	return nil
}

// largestInput returns the most that a record of one of the inputs can take, with some to spare.
func (l *layout) largestInput() int {
	largest := 1 << 20
	for _, name := range l.inputs {
		if g := l.groups[name]; g == nil || slices.Contains(inputsOf(g.Group), name) {
			largest = max(largest, batchBytes(l.settings[name]))
		}
	}
	return largest + task.MaxDeadLetterHeaders
}

func (l *layout) internalTopics(c *Config) ([]topicSpec, error) {
	var specs []topicSpec
	for _, g := range l.all {
		if err := l.countTasks(g); err != nil {
			return nil, err
		}
		for i, name := range g.Sources {
			if g.Inputs[i].Feeder != nil {
				specs = append(specs, topicSpec{name, g.tasks, rekeySettings(l.largestInput())})
			}
		}
		for i, state := range g.States {
			specs = append(specs, topicSpec{g.logs[i], g.tasks, changelog.StateSettings(state.TTL)})
		}
		specs = append(specs, topicSpec{g.positionTopic(), g.tasks, changelog.PositionSettings()})
	}
	if c.OnError != onErrorStop {
		l.deadLetters = deadLetterTopic(c.AppID)
		// A batch that was compressed can hold a record far over its topic's limit.
		specs = append(specs, topicSpec{l.deadLetters, -1, map[string]string{
			"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": strconv.Itoa(max(8<<20, l.largestInput()+task.MaxDeadLetterHeaders)),
		}})
	}
	return specs, nil
}

func (l *layout) ensure(ctx context.Context, cl *kgo.Client, replicas int16, specs []topicSpec) error {
	var names []string
	for _, spec := range specs {
		if err := topology.CheckTopicName(spec.name); err != nil {
			return fmt.Errorf("%w; shorten WEIR_APP_ID", err)
		}
		names = append(names, spec.name)
	}
	missing, err := l.describeOnce(ctx, cl, names)
	if err != nil || len(missing) == 0 {
		return err
	}
	for _, spec := range specs {
		if slices.Contains(missing, spec.name) {
			if err := cluster.Create(ctx, cl, spec.name, spec.partitions, replicas, spec.settings); err != nil {
				return err
			}
		}
	}
	if missing, err = l.describe(ctx, cl, names); len(missing) > 0 {
		return cluster.Errorf("topics %q were created, but have not appeared yet", missing)
	}
	return err
}

// followsItsInput reports whether a group has nothing to lose when keys move between partitions.
func followsItsInput(g *topology.Group) bool {
	return len(g.States) == 0 && !g.Forwards && len(inputsOf(g)) == len(g.Sources)
}

func (l *layout) checkGroup(ctx context.Context, cl *kgo.Client, g *groupLayout) error {
	if name := g.positionTopic(); changelog.Kept(l.settings[name]) != changelog.Forever {
		return retentionTooShort(name, l.settings[name])
	}
	for _, name := range slices.Concat(g.logs, g.Sources) {
		var err error
		if i := slices.Index(g.Sources, name); i < 0 {
			err = changelog.Check(name, l.settings[name])
		} else if g.Inputs[i].Feeder != nil {
			err = checkRekeyTopic(name, l.settings[name])
		}
		switch n := l.topics[name].Partitions(); {
		case err != nil:
			return err
		case n < g.tasks && followsItsInput(g.Group):
			return cmp.Or(cluster.Grow(ctx, cl, name, g.tasks), cluster.Errorf("topic %q was given more partitions, to match %q", name, g.Name()))
		case n != g.tasks:
			return partitionsChanged(append(inputsOf(g.Group), g.Name())[0], g.tasks, n, fmt.Sprintf("topic %q", name))
		}
	}
	return nil
}

func (l *layout) check(ctx context.Context, cl *kgo.Client) error {
	for _, g := range l.all {
		if err := l.checkGroup(ctx, cl, g); err != nil {
			return err
		}
	}
	if s := l.settings[l.deadLetters]; l.deadLetters != "" {
		if strings.Contains(s.Text("cleanup.policy"), "compact") {
			return fmt.Errorf("topic %q has cleanup.policy=%s, which would lose dead letters: set it to delete", l.deadLetters, s.Text("cleanup.policy"))
		}
		if s.Limit("retention.ms") != math.MaxInt64 && !s.SetOnTopic("retention.ms") {
			return fmt.Errorf("topic %q has the broker's default retention.ms, which would lose dead letters: set it on the topic, to -1 or to what you can accept", l.deadLetters)
		}
	}
	return nil
}

func partitionsChanged(source string, now, before int32, where string) error {
	return fmt.Errorf("topic %q has %d partitions, but %s has state for %d, so keys would be parted from their state: stop every instance, and run the command rescale",
		source, now, where, before)
}
