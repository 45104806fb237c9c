package processor

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// A taskReader reads a task's changelogs up to exactly one commit, while later ones may be made.
//
// It reads the position, then the changelogs to their ends, and then the position again. If that
// is the same, no commit came between. Otherwise it waits for one more position, which says where
// each changelog ended before its epoch: that is, at the commit of the position before it.
//
// Compaction may remove a record from before such an end for the sake of one after it. So the last
// stretch, which is only moments old, counts only if none of its offsets is missing.
type taskReader struct {
	*application
	group     *topology.Group
	partition int32
	apply     func(state string, r *kgo.Record) error
	progress  *meter

	positions logReader
	// logs is by state.
	logs map[string]*logReader
	// commits counts the positions read. last and previous are the latest of them.
	commits        int
	last, previous []byte
	// asOf is the number of the position that the changelogs were read to.
	asOf int
}

type logReader struct {
	topic cluster.Topic
	// next is the offset to read from. applied is the one after the last record.
	next, applied int64
}

// newTaskReader reads those of the states whose changelogs are in topics.
func (a *application) newTaskReader(g *topology.Group, partition int32, topics map[string]cluster.Topic, progress *meter) *taskReader {
	t := &taskReader{application: a, group: g, partition: partition, progress: progress, logs: map[string]*logReader{}}
	t.positions.topic = topics[changelog.PositionTopic(a.AppID, g.Name())]
	for _, state := range g.States {
		if topic := topics[changelog.StateTopic(a.AppID, state.Name)]; partition < topic.Partitions() {
			t.logs[state.Name] = &logReader{topic: topic}
		}
	}
	return t
}

// describeLogs returns a layout with no topics but the logs that exist, so that the others need not.
func (a *application) describeLogs(ctx context.Context, groups []*topology.Group) (*layout, error) {
	l := &layout{topics: map[string]cluster.Topic{}, settings: map[string]cluster.Settings{}, groups: map[string]*groupLayout{}}
	var names []string
	for _, group := range groups {
		g := &groupLayout{Group: group, logs: logsOf(a.AppID, group)}
		l.all, names = append(l.all, g), append(names, g.logs...)
		for _, source := range g.Sources {
			l.groups[source] = g
		}
	}
	missing, err := l.describeExisting(ctx, a.client, names)
	if err == nil && len(missing) == len(names) {
		err = fmt.Errorf("application %q has no stored state: check WEIR_APP_ID and the job", a.AppID)
	}
	for _, g := range l.all {
		g.tasks = l.topics[g.positionTopic()].Partitions()
	}
	return l, err
}

// read passes the records to apply, and returns the position that they are as of, as this job
// would take it over. A state that is new to the task has no topic ID there.
func (t *taskReader) read(ctx context.Context, apply func(state string, r *kgo.Record) error) (task.Position, error) {
	t.apply = apply
	stored, err := t.settle(ctx)
	if t.apply = nil; err != nil {
		return task.Position{}, err
	}
	position, err := task.ParsePosition(stored)
	if err == nil {
		_, err = position.TakeOver(t.group, t.DropStates, time.Now().UnixMilli())
	}
	for _, d := range t.group.States {
		if err != nil {
			break
		}
		state, log := position.States[d.Name], t.logs[d.Name]
		if _, _, err = t.changelogOf(ctx, d.Name, t.partition, state); state.TopicID == "" && log != nil && log.applied > 0 {
			err = unownedRecords(log.topic.Name, d.Name)
		}
	}
	return position, err
}

func unownedRecords(topic, state string) error {
	return fmt.Errorf("topic %q: %w", topic, errUnowned(state))
}

// moved reports whether the task has committed since what was read.
func (t *taskReader) moved(ctx context.Context) (bool, error) {
	err := t.readPositions(ctx)
	return t.commits != t.asOf, err
}

func (t *taskReader) settle(ctx context.Context) (position []byte, err error) {
	for {
		if err := t.readPositions(ctx); err != nil {
			return nil, err
		}
		before := t.commits
		for state := range t.logs {
			if _, err := t.readState(ctx, state, toTheEnd); err != nil {
				return nil, err
			}
		}
		if err := t.readPositions(ctx); err != nil || t.commits == before {
			t.asOf = t.commits
			return t.last, err
		}
		if exact, err := t.readToPrevious(ctx); err != nil || exact {
			t.asOf = t.commits - 1
			return t.previous, err
		}
	}
}

// readToPrevious reports whether it has brought the changelogs to the position before the last.
func (t *taskReader) readToPrevious(ctx context.Context) (exact bool, err error) {
	for tries, seen := 0, t.commits; t.commits == seen; tries++ {
		if tries == 5 || !cluster.Sleep(ctx, backoff(tries)) {
			return false, ctx.Err()
		}
		if err := t.readPositions(ctx); err != nil {
			return false, err
		}
	}
	last, err := task.ParsePosition(t.last)
	if err != nil {
		return false, err
	}
	for state, log := range t.logs {
		if at := last.States[state]; at != nil {
			if at.End < log.applied {
				return false, nil
			}
			if whole, err := t.readState(ctx, state, at.End); err != nil || !whole {
				return false, err
			}
		}
	}
	return true, nil
}

func (t *taskReader) readPositions(ctx context.Context) error {
	_, err := t.readLog(ctx, &t.positions, toTheEnd, func(r *kgo.Record) error {
		t.commits, t.previous, t.last = t.commits+1, t.last, bytes.Clone(r.Value)
		return nil
	})
	return err
}

func (t *taskReader) readState(ctx context.Context, state string, end int64) (whole bool, err error) {
	return t.readLog(ctx, t.logs[state], end, func(r *kgo.Record) error { return t.apply(state, r) })
}

const toTheEnd = -1

// readLog reads on to end, and reports whether it met every offset on the way.
func (t *taskReader) readLog(ctx context.Context, log *logReader, end int64, visit func(*kgo.Record) error) (whole bool, err error) {
	p := cluster.Partition{Topic: log.topic.Name, Number: t.partition}
	bounds, err := cluster.ReadBounds(ctx, t.client, []cluster.Partition{p})
	if err != nil {
		return false, err
	}
	if end == toTheEnd {
		end = bounds[p].End
	}
	unmet := max(0, end-log.next)
	reader := changelog.Reader{Client: t.client, Topic: log.topic, Partition: t.partition, MaxBytes: 1 << 20, Markers: true, Pool: records}
	err = reader.Replay(ctx, max(log.next, bounds[p].Start), end, func(page []*kgo.Record, _ int64) error {
		if past := slices.IndexFunc(page, func(r *kgo.Record) bool { return r.Offset >= end }); past >= 0 {
			page = page[:past]
		}
		for _, r := range page {
			if unmet--; !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
				log.applied = r.Offset + 1
			}
		}
		t.progress.add(int64(len(page)))
		return nil
	})
	log.next = max(log.next, end)
	return unmet == 0, err
}
