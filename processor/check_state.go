package processor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// This file holds how check goes through a restore of each task, short of replaying its state.

func (c *checkup) checkState(ctx context.Context, l *layout) {
	s := &service{Config: c.Config, admin: c.client}
	problems := s.checkLostSources(ctx, l)
	var tasks, stored int64
	for _, g := range l.all {
		tasks += int64(g.tasks)
	}
	progress := c.meter("checking", "tasks", tasks)
	for _, g := range l.all {
		t, err := c.readTasks(ctx, l, g)
		if problems = append(problems, err); err != nil {
			continue
		}
		// Most problems are the same in every task.
		var texts []string
		partitions := map[string][]int32{}
		for p := range int32(len(t.offsets)) {
			if t.positions[p] != nil {
				stored++
			}
			for _, err := range c.checkTask(ctx, s, t, p) {
				if err != nil {
					text := c.advise(err).Error()
					if partitions[text] = append(partitions[text], p); !slices.Contains(texts, text) {
						texts = append(texts, text)
					}
				}
			}
			progress.add(1)
		}
		for _, text := range texts {
			problems = append(problems, fmt.Errorf("tasks %v of %s: %s", partitions[text], g.Name(), text))
		}
	}
	fine := fmt.Sprintf("this job can take over from the %d of its %d tasks that have run", stored, tasks)
	if stored == 0 {
		fine = "there is none: the application is new"
	}
	c.report("state", fine, problems...)
}

// checkedTasks is what is stored of a group's tasks, by partition.
type checkedTasks struct {
	layout    *layout
	group     *groupLayout
	offsets   []map[string]cluster.GroupOffset
	positions [][]byte
	bounds    map[cluster.Partition]cluster.Bounds
}

// readTasks reads in an order that lets no commit meanwhile look like damage: where the topics
// start and the group's offsets, then the positions, and then where the topics end.
func (c *checkup) readTasks(ctx context.Context, l *layout, g *groupLayout) (t checkedTasks, err error) {
	t.layout, t.group = l, g
	var sources []cluster.Topic
	var partitions []cluster.Partition
	for _, name := range slices.DeleteFunc(slices.Clone(g.Sources), func(name string) bool { return !l.exists(name) }) {
		sources, partitions = append(sources, l.topics[name]), append(partitions, l.topics[name].All()...)
	}
	for _, b := range g.Broadcasts {
		partitions = append(partitions, l.topics[b.Topic].All()...)
	}
	if t.bounds, err = cluster.ReadBounds(ctx, c.client, partitions); err != nil {
		return t, err
	}
	t.offsets = make([]map[string]cluster.GroupOffset, g.tasks)
	for p := int32(0); p < g.tasks && len(sources) > 0; p++ {
		if t.offsets[p], err = cluster.StableOffsets(ctx, c.client, c.AppID, p, sources...); err != nil {
			return t, err
		}
	}
	if _, t.positions, err = c.lastValues(ctx, g.positionTopic()); err != nil {
		return t, err
	}
	t.positions = append(t.positions, make([][]byte, g.tasks)...)
	ends, err := cluster.Ends(ctx, c.client, partitions)
	for p, end := range ends {
		t.bounds[p] = cluster.Bounds{Start: t.bounds[p].Start, End: end}
	}
	return t, err
}

func (c *checkup) checkTask(ctx context.Context, s *service, t checkedTasks, partition int32) (problems []error) {
	l, g, offsets := t.layout, t.group, t.offsets[partition]
	committed, err := task.ParsePosition(t.positions[partition])
	if err != nil {
		return []error{err}
	}
	position := committed.Clone()
	if _, err := position.TakeOver(g.Group, c.DropStates, time.Now().UnixMilli()); err != nil {
		return []error{err}
	}
	for i, name := range g.Sources {
		// Only a member can commit for a group that has any, and one has since the offsets were read.
		if at := position.Sources[name]; c.running && at.TopicID != "" && offsets[name].Offset < at.Offset {
			delete(offsets, name)
		}
		topic := l.topics[name]
		topic.Name = name // an internal one may not exist
		bounds := t.bounds[cluster.Partition{Topic: name, Number: partition}]
		problems = append(problems, resumeTaskSource(c.AppID, g.Group, i, topic, partition, bounds, offsets, &position))
		// A running task trims what it has replayed.
		if !c.running {
			problems = append(problems, checkReplay(ctx, c.client, partition, position.Sources[name].Replay))
		}
	}
	for _, b := range g.Broadcasts {
		problems = append(problems, resumeBroadcast(b, l.topics[b.Topic], t.bounds, position.States[b.State].Broadcast))
	}
	_, err = s.releaseOutlets(ctx, l, g.Group, &position)
	problems = append(problems, err)
	for i, d := range g.States {
		log, was := l.topics[g.logs[i]], committed.States[d.Name]
		if l.exists(log.Name) {
			problems = append(problems, checkRetention(log.Name, l.settings[log.Name], d.TTL, was))
		}
		if was != nil {
			_, _, err := c.changelogOf(ctx, d.Name, partition, was)
			problems = append(problems, err)
		} else if partition < log.Partitions() {
			problems = append(problems, c.checkUnused(ctx, g, d.Name, log, partition))
		}
	}
	return problems
}

// checkUnused fails if the changelog of a state that is new to a task has records.
func (c *checkup) checkUnused(ctx context.Context, g *groupLayout, state string, log cluster.Topic, partition int32) error {
	used, err := c.hasRecords(ctx, log, cluster.Partition{Topic: log.Name, Number: partition})
	if !used {
		return err
	}
	// An instance may just have begun to use it.
	_, stored, err := c.lastValues(ctx, g.positionTopic())
	if int(partition) < len(stored) {
		if position, _ := task.ParsePosition(stored[partition]); position.States[state] != nil {
			return err
		}
	}
	return unownedRecords(log.Name, state)
}
