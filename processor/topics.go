package processor

import (
	"cmp"
	"context"
	"errors"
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
	var mismatches []error
	for _, g := range l.all {
		mismatches = append(mismatches, l.countTasks(g))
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
	return specs, errors.Join(mismatches...)
}

func namesOf(specs []topicSpec) (names []string) {
	for _, spec := range specs {
		names = append(names, spec.name)
	}
	return names
}

func (l *layout) ensure(ctx context.Context, cl *kgo.Client, replicas int16, specs []topicSpec) error {
	names := namesOf(specs)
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

// follow gives the logs of a group that follows its input as many partitions as that has.
func (l *layout) follow(ctx context.Context, cl *kgo.Client) error {
	for _, g := range l.all {
		if name := g.positionTopic(); l.topics[name].Partitions() < g.tasks {
			return cmp.Or(cluster.Grow(ctx, cl, name, g.tasks), cluster.Errorf("topic %q was given more partitions, to match %q", name, g.Name()))
		}
	}
	return nil
}

// problems returns all that is wrong with the internal topics that exist.
func (l *layout) problems() (all []error) {
	for _, g := range l.all {
		all = append(append(all, l.settingProblems(g)...), l.checkPartitions(g))
	}
	return slices.DeleteFunc(append(all, l.checkDeadLetters()), func(err error) bool { return err == nil })
}

func (l *layout) settingProblems(g *groupLayout) (all []error) {
	for _, name := range g.logs {
		switch {
		case !l.exists(name):
		case name == g.positionTopic():
			all = append(all, checkKeptForever(name, l.settings[name]))
		default:
			all = append(all, changelog.Check(name, l.settings[name]))
		}
	}
	for i, name := range g.Sources {
		if g.Inputs[i].Feeder != nil && l.exists(name) {
			all = append(all, checkRekeyTopic(name, l.settings[name]))
		}
	}
	return all
}

func (l *layout) checkPartitions(g *groupLayout) error {
	for _, name := range slices.Concat(g.logs, g.Sources) {
		if n := l.topics[name].Partitions(); l.exists(name) && (n > g.tasks || n < g.tasks && !followsItsInput(g.Group)) {
			return partitionsChanged(append(inputsOf(g.Group), g.Name())[0], g.tasks, n, fmt.Sprintf("topic %q", name))
		}
	}
	return nil
}

func (l *layout) checkDeadLetters() error {
	switch s := l.settings[l.deadLetters]; {
	case !l.exists(l.deadLetters):
	case strings.Contains(s.Text("cleanup.policy"), "compact"):
		return fmt.Errorf("topic %q has cleanup.policy=%s, which would lose dead letters: set it to delete", l.deadLetters, s.Text("cleanup.policy"))
	case s.Limit("retention.ms") != math.MaxInt64 && !s.SetOnTopic("retention.ms"):
		return fmt.Errorf("topic %q has the broker's default retention.ms, which would lose dead letters: set it on the topic, to -1 or to what you can accept", l.deadLetters)
	}
	return nil
}

func partitionsChanged(source string, now, before int32, where string) error {
	return fmt.Errorf("topic %q has %d partitions, but %s has state for %d, so keys would be parted from their state: stop every instance, and run the command rescale",
		source, now, where, before)
}
