package processor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// A layout is the job's topics as they were at the last start or recovery. When
// anything suggests that they have changed, the service recovers, and working
// the layout out again either copes with the change or names it.
type layout struct {
	topics   map[string]cluster.Topic
	settings map[string]cluster.Settings
	groups   map[string]*groupLayout // by each of its sources
	// inputs has the sources and the broadcast topics.
	inputs []string
	// deadLetters is "" if failed records stop the service.
	deadLetters string
}

type groupLayout struct {
	*topology.Group
	// logs has the changelog of each state, and then the position topic.
	logs []string
}

func (g *groupLayout) changelogs() []string { return g.logs[:len(g.logs)-1] }

func (g *groupLayout) positionTopic() string { return g.logs[len(g.logs)-1] }

// maxBatchBytes keeps a batch within the size of request that brokers accept by default.
const maxBatchBytes = 80 << 20

// newLayout checks the job's own topics, and creates and checks the internal ones.
func newLayout(ctx context.Context, cl *kgo.Client, c *Config, groups []*topology.Group) (*layout, error) {
	l := &layout{topics: map[string]cluster.Topic{}, settings: map[string]cluster.Settings{}, groups: map[string]*groupLayout{}}
	roles := map[string]string{}
	for _, g := range groups {
		gl := &groupLayout{Group: g}
		for _, state := range g.States {
			gl.logs = append(gl.logs, changelog.StateTopic(c.AppID, state.Name))
		}
		gl.logs = append(gl.logs, changelog.PositionTopic(c.AppID, g.Name()))
		for _, topic := range g.Sinks {
			roles[topic] = "output"
		}
		for _, b := range g.Broadcasts {
			l.inputs, roles[b.Topic] = append(l.inputs, b.Topic), "broadcast"
		}
		for _, topic := range g.Sources {
			l.inputs, l.groups[topic], roles[topic] = append(l.inputs, topic), gl, "input"
		}
	}
	l.inputs = slices.Compact(slices.Sorted(slices.Values(l.inputs)))
	missing, err := l.describe(ctx, cl, slices.Sorted(maps.Keys(roles)))
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		for i, name := range missing {
			missing[i] = fmt.Sprintf("the %s topic %q does not exist", roles[name], name)
		}
		return nil, fmt.Errorf("%s: create what is missing, or correct the job", strings.Join(missing, ", and "))
	}

	specs, err := l.internalTopics(c, groups)
	if err != nil {
		return nil, err
	}
	for _, spec := range specs {
		if role, taken := roles[spec.name]; taken {
			return nil, fmt.Errorf("topic %q is internal to this application, and cannot also be its %s", spec.name, role)
		}
	}
	if err := l.ensure(ctx, cl, cmp.Or(c.ReplicationFactor, -1), specs); err != nil {
		return nil, err
	}
	return l, l.check(ctx, cl, groups)
}

// describe adds the named topics to the layout, and returns those that do not
// exist. It waits a little for them, because news of a topic takes time to reach
// every broker.
func (l *layout) describe(ctx context.Context, cl *kgo.Client, names []string) (missing []string, err error) {
	for wait := 10 * time.Millisecond; ; wait *= 2 {
		if missing, err = l.describeOnce(ctx, cl, names); err != nil || len(missing) == 0 || wait > time.Second {
			return missing, err
		}
		if !cluster.Sleep(ctx, wait) {
			return nil, cluster.Errorf("waiting for topics %q: %w", missing, ctx.Err())
		}
	}
}

func (l *layout) describeOnce(ctx context.Context, cl *kgo.Client, names []string) (missing []string, err error) {
	topics, err := cluster.Describe(ctx, cl, names...)
	if err != nil {
		return nil, err
	}
	maps.Copy(l.topics, topics)
	if missing = slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := topics[name]; return ok }); len(missing) > 0 {
		return missing, nil
	}
	settings, err := cluster.ReadSettings(ctx, cl, names...)
	maps.Copy(l.settings, settings)
	return nil, err
}

type topicSpec struct {
	name       string
	partitions int32
	settings   map[string]string
}

func (l *layout) internalTopics(c *Config, groups []*topology.Group) ([]topicSpec, error) {
	var specs []topicSpec
	// A batch that was compressed can hold a record far over its topic's limit.
	largestInput := 8 << 20
	for _, name := range l.inputs {
		largestInput = max(largestInput, l.batchBytes(name)+task.MaxDeadLetterHeaders)
	}
	for _, g := range groups {
		partitions := l.topics[g.Name()].Partitions()
		for _, source := range g.Sources {
			if n := l.topics[source].Partitions(); n != partitions {
				return nil, fmt.Errorf("the job merges topic %q, which has %d partitions, with %q, which has %d: they need the same number", g.Name(), partitions, source, n)
			}
		}
		gl := l.groups[g.Name()]
		for i, state := range g.States {
			specs = append(specs, topicSpec{gl.logs[i], partitions, changelog.StateSettings(state.TTL)})
		}
		specs = append(specs, topicSpec{gl.positionTopic(), partitions, changelog.PositionSettings()})
	}
	if c.OnError != onErrorStop {
		l.deadLetters = c.AppID + "-dlq"
		specs = append(specs, topicSpec{l.deadLetters, -1, map[string]string{
			"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": strconv.Itoa(largestInput),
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

func (l *layout) check(ctx context.Context, cl *kgo.Client, groups []*topology.Group) error {
	for _, g := range groups {
		partitions := l.topics[g.Name()].Partitions()
		if name := l.groups[g.Name()].positionTopic(); changelog.Kept(l.settings[name]) != changelog.Forever {
			return retentionTooShort(name, l.settings[name])
		}
		for _, name := range l.groups[g.Name()].logs {
			if err := changelog.Check(name, l.settings[name]); err != nil {
				return err
			}
			switch n := l.topics[name].Partitions(); {
			case n < partitions && len(g.States) == 0:
				// With no state, it does not matter that keys have moved.
				return cmp.Or(cluster.Grow(ctx, cl, name, partitions), cluster.Errorf("topic %q was given more partitions, to match %q", name, g.Name()))
			case n != partitions:
				return partitionsChanged(g.Name(), partitions, n, fmt.Sprintf("topic %q", name))
			}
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

func (l *layout) batchBytes(name string) int {
	s := l.settings[name]
	return int(min(s.Limit("max.message.bytes"), s.Limit("segment.bytes"), maxBatchBytes))
}

// destinations describes topics as a task needs them in order to write there.
func (l *layout) destinations(names ...string) []task.Topic {
	topics := make([]task.Topic, len(names))
	for i, name := range names {
		s := l.settings[name]
		topics[i] = task.Topic{
			Name:          name,
			MaxBatchBytes: l.batchBytes(name),
			Compacted:     strings.Contains(s.Text("cleanup.policy"), "compact"),
			MaxAhead:      s.Limit("message.timestamp.after.max.ms"),
			MaxBehind:     s.Limit("message.timestamp.before.max.ms"),
		}
		if s.Text("message.timestamp.type") == "LogAppendTime" {
			topics[i].MaxAhead, topics[i].MaxBehind = math.MaxInt64, math.MaxInt64
		}
	}
	return topics
}

// verify fails if an input topic has been recreated or has grown. Added
// partitions move keys between tasks that exist, so it is called between fetching
// an epoch's records and committing them.
func (l *layout) verify(ctx context.Context, cl *kgo.Client) error {
	fresh, err := cluster.Describe(ctx, cl, l.inputs...)
	if err != nil {
		return err
	}
	for _, name := range l.inputs {
		if was, is := l.topics[name], fresh[name]; is.ID != was.ID || is.Partitions() != was.Partitions() {
			return cluster.Errorf("topic %q was deleted, recreated or given more partitions", name)
		}
	}
	return nil
}
