package processor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// This file holds the positions that an import gives the new tasks.

// A start is where one partition of an input will be read from.
type start struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// From is "dump", "group" or "start". Backlog counts the offsets from there to the end.
	From    string `json:"from"`
	Backlog int64  `json:"backlog"`
}

// position makes those of a group's tasks, but for the IDs and ends of internal topics.
func (m *stateImport) position(ctx context.Context, h *heir) error {
	var partitions []cluster.Partition
	for _, name := range inputsOf(h.Group) {
		partitions = append(partitions, m.layout.topics[name].All()...)
	}
	bounds, err := cluster.ReadBounds(ctx, m.client, partitions)
	if err != nil {
		return err
	}
	for partition := range h.tasks {
		p, _ := task.ParsePosition(nil)
		p.Forwards, p.Sequence = h.Forwards, uint64(m.seed.lines)
		for _, old := range h.old {
			p.Sequence = max(p.Sequence, old.Sequence) // joins number their records by it too
		}
		m.inheritTime(h, partition, &p)
		m.inheritStates(h, partition, &p)
		m.inheritSources(h, partition, &p)
		if _, err := p.TakeOver(h.Group, nil, m.seed.now); err != nil {
			return err
		}
		for i, name := range h.Sources {
			if h.Inputs[i].Feeder == nil {
				if err := m.resume(ctx, h, i, partition, bounds[cluster.Partition{Topic: name, Number: partition}], p.Sources[name]); err != nil {
					return err
				}
			}
		}
		h.positions = append(h.positions, p)
	}
	return nil
}

func (m *stateImport) inheritStates(h *heir, partition int32, p *task.Position) {
	for _, state := range h.states {
		at := &task.StatePosition{Kind: state.Kind, Format: state.Format, Fields: map[string]string{}}
		at.Newest, p.States[state.Name] = state.newest, at
		_, dumped := m.seed.header.States[state.Name]
		if !dumped && m.seed.header.Version != 0 && state.entries == 0 {
			m.say("State %s is not in the dump, and starts empty.", state.Name)
		}
		// Raw bytes may hold fields that this job does not have, or has with other types.
		for _, old := range h.old {
			if was := old.States[state.Name]; was != nil && state.raw {
				maps.Copy(at.Fields, was.Fields)
			}
		}
	}
	for _, b := range h.Broadcasts {
		var was *task.StatePosition
		if _, dumped := m.seed.header.States[b.State]; dumped && len(h.old) > 0 {
			was = h.old[int(partition)%len(h.old)].States[b.State]
		}
		if was != nil && was.Broadcast != nil && was.Broadcast.TopicID == m.layout.topics[b.Topic].ID.String() {
			p.States[b.State].Broadcast = was.Broadcast
		} else if m.seed.states[b.State].entries > 0 {
			m.say("The file has no offsets for topic %s, so all of it will be applied on top of state %s.", b.Topic, b.State)
		}
	}
}

func (m *stateImport) inheritSources(h *heir, partition int32, p *task.Position) {
	for i, name := range h.Sources {
		at, oldName := p.Source(name), m.oldName(h.Group, i)
		if old := m.oldSource(m.layout.topics[name]); h.Inputs[i].Feeder == nil && int(partition) < len(old) && old[partition].Sources[name] != nil {
			was := old[partition].Sources[name]
			at.TopicID, at.Offset, at.Watermark = was.TopicID, was.Offset, was.Watermark
			// A join whose rows were not dumped reads its table again.
			at.Joins = slices.DeleteFunc(slices.Clone(was.Joins), func(join string) bool { return m.seed.header.States[join].Source == "" })
		}
		if m.seed.inFlight[oldName] == 0 {
			continue
		}
		// The records that waited must still mean the same.
		for _, old := range m.seed.positions {
			if was := old[0].Sources[oldName]; was != nil {
				at.KeyFormat, at.ValueFormat = was.KeyFormat, was.ValueFormat
			}
		}
	}
}

// resume decides where an input is read from, as a restore would.
func (m *stateImport) resume(ctx context.Context, h *heir, source int, partition int32, bounds cluster.Bounds, at *task.SourcePosition) (err error) {
	topic, from := m.layout.topics[h.Sources[source]], "dump"
	var offsets map[string]cluster.GroupOffset
	if at.TopicID == "" {
		if offsets, err = cluster.StableOffsets(ctx, m.client, m.AppID, partition, topic); err != nil {
			return err
		}
		if from = "start"; len(offsets) > 0 {
			from = "group"
		}
	}
	if at.Rewind {
		from = "start"
	} else if from != "dump" {
		m.say("The file has no offsets for topic %s. All that is read from it counts on top of the imported state, even if that has it already. "+
			"To start elsewhere, run the command seek after the import.", topic.Name)
	}
	if err := resumeSource(m.AppID, h.Group, source, topic, partition, bounds, offsets, at); err != nil {
		m.say("The service will not start as it is: %v.", err)
	}
	m.starts = append(m.starts, start{topic.Name, partition, at.Offset, from, max(0, bounds.End-at.Offset)})
	return nil
}

// handOver adds a group's positions, once its changelogs have been written.
func (m *stateImport) handOver(ctx context.Context, h *heir, to *handover) error {
	for i, state := range h.States {
		log := m.layout.topics[h.logs[i]]
		bounds, err := m.bounds(ctx, log)
		if err != nil {
			return fmt.Errorf("state %q: %w", state.Name, err)
		}
		for partition, p := range h.positions {
			p.States[state.Name].TopicID, p.States[state.Name].End = log.ID.String(), bounds[partition].End
		}
	}
	for partition, p := range h.positions {
		to.add(m.layout.topics[h.positionTopic()], int32(partition), p, m.layout.topics)
	}
	return nil
}
