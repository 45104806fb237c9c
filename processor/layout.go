package processor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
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
	all      []*groupLayout
	// inputs has the sources and the broadcast topics.
	inputs []string
	// deadLetters is "" if failed records stop the service.
	deadLetters string
}

type groupLayout struct {
	*topology.Group
	// logs has the changelog of each state, and then the position topic.
	logs  []string
	tasks int32
}

func (g *groupLayout) changelogs() []string { return g.logs[:len(g.logs)-1] }

func (g *groupLayout) positionTopic() string { return g.logs[len(g.logs)-1] }

func logsOf(app string, g *topology.Group) (logs []string) {
	for _, state := range g.States {
		logs = append(logs, changelog.StateTopic(app, state.Name))
	}
	return append(logs, changelog.PositionTopic(app, g.Name()))
}

// maxBatchBytes keeps a batch within the size of request that brokers accept by default.
const maxBatchBytes = 80 << 20

// newLayout checks the job's own topics, and creates and checks the internal ones.
func newLayout(ctx context.Context, cl *kgo.Client, c *Config, groups []*topology.Group) (*layout, error) {
	l, specs, err := surveyLayout(ctx, cl, c, groups)
	if err == nil {
		err = l.ensure(ctx, cl, cmp.Or(c.ReplicationFactor, -1), specs)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(l.problems()...); err != nil {
		return nil, err
	}
	return l, l.follow(ctx, cl)
}

// surveyLayout checks the job's own topics, and returns the internal ones that it needs. It
// changes nothing.
func surveyLayout(ctx context.Context, cl *kgo.Client, c *Config, groups []*topology.Group) (*layout, []topicSpec, error) {
	l := &layout{topics: map[string]cluster.Topic{}, settings: map[string]cluster.Settings{}, groups: map[string]*groupLayout{}}
	roles := map[string]string{}
	var rekeys []string
	for _, g := range groups {
		gl := &groupLayout{Group: g, logs: logsOf(c.AppID, g)}
		l.all = append(l.all, gl)
		for _, topic := range g.Sinks {
			roles[topic] = "output"
		}
		for _, b := range g.Broadcasts {
			l.inputs, roles[b.Topic] = append(l.inputs, b.Topic), "broadcast"
		}
		for i, topic := range g.Sources {
			l.inputs, l.groups[topic], roles[topic] = append(l.inputs, topic), gl, "input"
			if g.Inputs[i].Feeder != nil {
				rekeys = append(rekeys, topic)
				delete(roles, topic)
			}
		}
	}
	l.inputs = slices.Compact(slices.Sorted(slices.Values(l.inputs)))
	missing, err := l.describe(ctx, cl, slices.Sorted(maps.Keys(roles)))
	if err != nil {
		return nil, nil, err
	}
	if len(missing) > 0 {
		for i, name := range missing {
			missing[i] = fmt.Sprintf("the %s topic %q does not exist", roles[name], name)
		}
		return nil, nil, fmt.Errorf("%s: create what is missing, or correct the job", strings.Join(missing, ", and "))
	}

	if _, err := l.describeOnce(ctx, cl, rekeys); err != nil {
		return nil, nil, err
	}
	specs, err := l.internalTopics(c)
	if err != nil {
		return nil, nil, err
	}
	for _, spec := range specs {
		if role, taken := roles[spec.name]; taken {
			return nil, nil, fmt.Errorf("topic %q is internal to this application, and cannot also be its %s", spec.name, role)
		}
		if err := topology.CheckTopicName(spec.name); err != nil {
			return nil, nil, fmt.Errorf("%w; shorten WEIR_APP_ID", err)
		}
	}
	return l, specs, nil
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
	if len(names) == 0 {
		return nil, nil
	}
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

// exists reports whether a topic has been described. All have, except in a survey.
func (l *layout) exists(name string) bool { return l.topics[name].Partitions() > 0 }

func batchBytes(s cluster.Settings) int {
	return int(min(s.Limit("max.message.bytes"), s.Limit("segment.bytes"), maxBatchBytes))
}

func (l *layout) taskConfig(g *groupLayout, partition int32) task.Config {
	config := task.Config{Group: g.Group, Partition: partition, Partitions: g.tasks, Logs: l.destinations(g.logs...), Sinks: l.destinations(g.Sinks...)}
	if l.deadLetters != "" {
		config.DeadLetters = &l.destinations(l.deadLetters)[0]
	}
	return config
}

// destinations describes topics as a task needs them in order to write there.
func (l *layout) destinations(names ...string) []task.Topic {
	topics := make([]task.Topic, len(names))
	for i, name := range names {
		s := l.settings[name]
		topics[i] = task.Topic{
			Name:          name,
			Partitions:    l.topics[name].Partitions(),
			MaxBatchBytes: batchBytes(s),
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

// describeExisting is describeOnce that has the settings of those that exist, even if others do not.
func (l *layout) describeExisting(ctx context.Context, cl *kgo.Client, names []string) (missing []string, err error) {
	if missing, err = l.describeOnce(ctx, cl, names); len(missing) > 0 {
		_, err = l.describeOnce(ctx, cl, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(missing, name) }))
	}
	return missing, err
}
