package processor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// This file holds which task an import gives each entry to.

// An heir is one of the new application's groups, with the dumped tasks that it follows.
//
// A key's state must be in the task that will get its records. That is the task that it was in, if
// the input is the same topic. After an internal topic, it is the one that murmur2 gives. Otherwise
// only the producers know, so the input is read through an internal topic, as after a rescale,
// unless there is good reason to think that they use murmur2.
type heir struct {
	*groupLayout
	old    []*task.Position
	states []*seedState
	// sameInputs is set if the old tasks read these very topics.
	sameInputs bool
	// byTask is set if keys go to the tasks that their lines name, rather than by murmur2.
	byTask           bool
	keyed, otherHash bool
	positions        []task.Position
}

// plan works out the layout, which it may have to do again with more inputs rescaled.
func (m *stateImport) plan(ctx context.Context, rescaled []string) error {
	groups, err := m.job.Groups(m.AppID, rescaled...)
	if err != nil {
		return err
	}
	if m.layout, _, err = surveyLayout(ctx, m.client, m.Config, groups); err != nil {
		return err
	}
	m.heirs = nil
	for _, g := range m.layout.all {
		h, err := m.heirOf(g)
		if err != nil {
			return err
		}
		m.heirs = append(m.heirs, h)
	}
	if m.specs, err = m.layout.internalTopics(m.Config); err != nil {
		return err
	}
	for _, h := range m.heirs {
		why, err := m.needsRekeying(ctx, h)
		if err != nil {
			return err
		}
		if inputs := inputsOf(h.Group); why != "" {
			m.say("The input %s will be read through an internal topic, which costs throughput, because %s.", strings.Join(inputs, " and "), why)
			return m.plan(ctx, append(rescaled, inputs...))
		}
	}
	return nil
}

// oldName returns what the dumped application called one of a group's sources.
func (m *stateImport) oldName(g *topology.Group, source int) string {
	if g.Inputs[source].Feeder == nil {
		return g.Sources[source]
	}
	return m.seed.header.App + strings.TrimPrefix(g.Sources[source], m.AppID)
}

// oldSource returns the dumped tasks that read this very topic.
func (m *stateImport) oldSource(topic cluster.Topic) []*task.Position {
	for _, old := range m.seed.positions {
		if reads(old, topic) {
			return old
		}
	}
	return nil
}

func reads(tasks []*task.Position, topic cluster.Topic) bool {
	return slices.ContainsFunc(tasks, func(p *task.Position) bool {
		return p.Sources[topic.Name] != nil && p.Sources[topic.Name].TopicID == topic.ID.String()
	})
}

func (m *stateImport) heirOf(g *groupLayout) (*heir, error) {
	h, source, intact := &heir{groupLayout: g, sameInputs: true}, "", m.seed.end != nil
	for _, d := range g.States {
		state := m.seed.states[d.Name]
		if was, dumped := m.seed.header.States[d.Name]; dumped && source != "" && was.Source != source {
			return nil, fmt.Errorf("state %q was in the tasks of %s, but now shares those of states from %s: dump only some of them, with --state", d.Name, was.Source, source)
		} else if dumped {
			source = was.Source
		}
		if h.states = append(h.states, state); d.Kind.Keyed() && state.entries > 0 {
			h.keyed, h.otherHash = true, h.otherHash || state.otherHash
			intact = intact && !state.loose && state.placed == m.seed.end.Placed[d.Name]
		}
	}
	if h.old = m.seed.positions[source]; source == "" {
		h.old = m.seed.positions[m.oldName(g.Group, 0)]
	}
	inputs := inputsOf(g.Group)
	for _, name := range inputs {
		topic := m.layout.topics[name]
		h.sameInputs = h.sameInputs && reads(h.old, topic)
		// Only a rescale keeps a key's records from before and after the growth in order.
		if had := len(m.oldSource(topic)); had > 0 && had < len(topic.Leaders) {
			if !followsItsInput(g.Group) {
				m.say("Topic %s has grown from %d partitions to %d: run the command rescale before you start the service.", name, had, len(topic.Leaders))
			}
			topic.Leaders = topic.Leaders[:had]
			m.layout.topics[name] = topic
		}
	}
	if len(inputs) == 0 {
		g.tasks = max(g.tasks, int32(len(h.old)))
	} else if !h.sameInputs && source == "" {
		h.old = nil
	}
	h.byTask = h.sameInputs && intact && len(g.Sources) == 1 && len(inputs) == 1
	return h, nil
}

func (h *heir) hasEventTimers() bool {
	return slices.ContainsFunc(h.States, func(d stores.Declaration) bool { return d.Kind == stores.KindEventTimers })
}

// keysStay reports whether each key is in the task with the number that it had.
func (h *heir) keysStay() bool { return len(h.old) == int(h.tasks) && (h.byTask || !h.otherHash) }

// watermarks returns how far each old task had fired its timers, if they are to be floors.
func (h *heir) watermarks() (floors []int64) {
	for _, old := range h.old {
		if floors = append(floors, old.NextWatermark); h.otherHash || len(old.Floors) > 0 {
			return nil
		}
	}
	return floors
}

// needsRekeying returns why a group cannot read its inputs as they are, or "".
func (m *stateImport) needsRekeying(ctx context.Context, h *heir) (why string, err error) {
	inputs, floors := inputsOf(h.Group), h.watermarks()
	switch {
	case len(inputs) == 0:
	case h.hasEventTimers() && !h.keysStay() && len(slices.Compact(floors)) > 1:
		return "only then can each key keep its watermark in another task", nil
	// Tasks with several sources stop at a key that murmur2 has not placed.
	case !h.keyed || h.byTask || h.tasks == 1 || len(h.Sources) > 1:
	default:
		keys, murmur2, err := m.sample(ctx, m.layout.topics[inputs[0]])
		const remedy = "; if its producers use murmur2, as Java's do, say so with --murmur2"
		switch {
		case !murmur2:
			return "its keys are not where murmur2 puts them", err
		case h.sameInputs && h.otherHash && !m.murmur2:
			return "some keys in the file are not in the tasks that murmur2 gives them" + remedy, err
		case keys < enoughKeys && !m.murmur2:
			return "it has too few keys to show how they are partitioned" + remedy, err
		}
		return "", err
	}
	return "", nil
}

// enoughKeys leaves another hash one chance in a billion of agreeing with murmur2.
const enoughKeys = 30

// sample looks at the first and last records of each partition, and counts their keys up to enough.
func (m *stateImport) sample(ctx context.Context, topic cluster.Topic) (keys int, murmur2 bool, err error) {
	const records = 200
	seen, murmur2 := map[string]bool{}, true
	all, err := cluster.StableBounds(ctx, m.client, topic.All())
	for p, b := range all {
		for _, part := range []cluster.Bounds{{Start: b.Start, End: min(b.End, b.Start+records)}, {Start: max(b.Start+records, b.End-records), End: b.End}} {
			err := m.read(ctx, topic, p.Number, part, func(page []*kgo.Record, _ int64) error {
				for _, r := range page {
					if murmur2 = murmur2 && placed(r, len(all)); r.Key != nil && len(seen) < enoughKeys {
						seen[string(r.Key)] = true
					}
				}
				return nil
			})
			if err != nil {
				return 0, false, err
			}
		}
	}
	return len(seen), murmur2, err
}

// homes calls give with each task that is to have an entry. dealt counts the elements of a list.
func (h *heir) homes(state *seedState, e seedEntry, dealt *int64, give func(task int32)) {
	switch kind := state.Kind; {
	case kind.Keyed() && h.byTask:
		give(e.task)
	case kind.Keyed():
		give(int32(task.PartitionOf(&kgo.Record{Key: kind.KeyOf(e.key)}, int(h.tasks))))
	case kind == stores.KindBroadcast:
		// Each old task had read the topic to a point of its own, so a new one copies just one of them.
		for to := range h.tasks {
			if e.task == anyTask || e.task == to%max(int32(len(h.old)), state.tasks) {
				give(to)
			}
		}
	case e.task != anyTask && len(h.old) == int(h.tasks) && e.task < h.tasks:
		give(e.task)
	default:
		give(int32(*dealt % int64(h.tasks)))
		*dealt++
	}
}

// inheritTime gives a task its watermarks. With less than a key has had, a late record would open a
// window again that has given its result. With more, records that are on time would be late.
func (m *stateImport) inheritTime(h *heir, partition int32, p *task.Position) {
	if len(h.old) == 0 {
		return
	}
	internal := len(inputsOf(h.Group)) == 0
	if old := h.old[int(partition)%len(h.old)]; h.keysStay() && (internal || len(old.Floors) == 0) {
		p.Watermark, p.NextWatermark, p.Floors = old.Watermark, old.NextWatermark, old.Floors
		return
	}
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for _, old := range h.old {
		least, greatest = min(least, old.Watermark), slices.Max(append([]int64{greatest, old.NextWatermark}, old.Floors...))
	}
	if p.Watermark, p.NextWatermark = least, least; internal && h.watermarks() != nil {
		p.Floors = h.watermarks()
	} else if p.NextWatermark = greatest; greatest > least && h.hasEventTimers() {
		m.say("The tasks of %s start from the greatest of the old watermarks, which is %d ms after the least. Windows up to there close at once, and records for them are late.", h.Name(), uint64(greatest-least))
	}
}
