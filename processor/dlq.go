package processor

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// This file holds the dead-letter topic as commands read it.

func deadLetterTopic(app string) string { return app + "-dlq" }
func replayedTopic(app string) string   { return app + "-replayed" }

const replayedVersion = 1

// A replayedMark is the last record of its topic. It is not a group's offset, which would expire.
type replayedMark struct {
	Version int    `json:"version"`
	TopicID string `json:"topic_id"`
	// Offsets has, for each partition, where the dead letters begin that have not been sent back.
	Offsets []int64 `json:"offsets"`
	// Reset has the same for those since the last reset. The earlier ones' records are read again.
	Reset []int64 `json:"reset"`
}

// deadLetters are those that the topic had when it was opened.
type deadLetters struct {
	*stoppedApp
	groups []*topology.Group
	topic  cluster.Topic // with no partitions if it does not exist
	ends   []cluster.Bounds
	mark   replayedMark
}

// A letter is one record of the topic.
type letter struct {
	task.DeadLetter
	stored *kgo.Record
	// group reads its topic, as its source-th. If it is nil, obstacle says why it cannot be sent back.
	group    *topology.Group
	source   int
	obstacle string
	replayed bool
}

func openDeadLetters(ctx context.Context, app *stoppedApp) (*deadLetters, error) {
	groups, err := splitJob(ctx, app.client, app.AppID, app.job)
	if err != nil {
		return nil, err
	}
	return findDeadLetters(ctx, app, groups)
}

func findDeadLetters(ctx context.Context, app *stoppedApp, groups []*topology.Group) (*deadLetters, error) {
	d := &deadLetters{stoppedApp: app, groups: groups}
	topics, err := cluster.Describe(ctx, app.client, deadLetterTopic(app.AppID))
	if err != nil {
		return nil, err
	}
	d.topic = topics[deadLetterTopic(app.AppID)]
	if d.ends, err = app.bounds(ctx, d.topic); err != nil {
		return nil, err
	}
	if d.mark, _, err = lastNote[replayedMark](ctx, app.application, replayedTopic(app.AppID), replayedVersion); err != nil {
		return nil, err
	}
	if d.mark.TopicID != d.topic.ID.String() {
		d.mark = replayedMark{Version: replayedVersion, TopicID: d.topic.ID.String()}
	}
	for _, offsets := range []*[]int64{&d.mark.Offsets, &d.mark.Reset} {
		*offsets = append(*offsets, make([]int64, len(d.ends))...)[:len(d.ends)]
	}
	return d, nil
}

// each lends visit the dead letters, in order within each partition. Unless all is set, it starts at the mark.
func (d *deadLetters) each(ctx context.Context, all bool, visit func(*letter) error) error {
	ranges, total := slices.Clone(d.ends), int64(0)
	for p := range ranges {
		if !all {
			ranges[p].Start = max(ranges[p].Start, d.mark.Offsets[p])
		}
		total += max(0, ranges[p].End-ranges[p].Start)
	}
	progress := d.meter("reading the dead letters", "offsets", total)
	for p, r := range ranges {
		var failure error
		err := d.read(ctx, d.topic, int32(p), r, func(records []*kgo.Record, next int64) error {
			for _, record := range records {
				if record.Offset < r.End && failure == nil {
					failure = visit(d.parse(record))
				}
			}
			progress.add(next - r.Start)
			r.Start = next
			return failure
		})
		if failure != nil {
			return failure
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *deadLetters) parse(record *kgo.Record) *letter {
	parsed, err := task.ParseDeadLetter(record)
	l := &letter{DeadLetter: parsed, stored: record, obstacle: "the job has no such source"}
	for _, g := range d.groups {
		if slices.ContainsFunc(g.Broadcasts, func(b topology.Broadcast) bool { return b.Topic == l.Record.Topic }) {
			l.obstacle = oldRow
		}
		if i := slices.Index(g.Sources, l.Record.Topic); i >= 0 {
			l.group, l.source = g, i
		}
	}
	switch {
	case err != nil:
		l.group, l.obstacle = nil, err.Error()
	case record.Offset < d.mark.Reset[record.Partition]:
		l.group, l.obstacle = nil, "it is from before a reset, after which the input is read again"
	case l.Timers != "":
		l.group, l.obstacle = nil, "it is a timer"
	case l.obstacle == oldRow || l.group != nil && l.group.Inputs[l.source].Table:
		l.group, l.obstacle = nil, oldRow
	case l.group != nil:
		l.obstacle, l.replayed = "", record.Offset < d.mark.Offsets[record.Partition]
	}
	return l
}

const oldRow = "it is of a table or a broadcast, and could replace a later record: write it to its topic again"

// markAll returns the record that counts every dead letter as sent back, or else as from before
// a reset. It provides the record's topic.
func (d *deadLetters) markAll(ctx context.Context, reset bool) (*kgo.Record, error) {
	mark := replayedMark{Version: replayedVersion, TopicID: d.mark.TopicID, Reset: d.mark.Reset}
	for _, b := range d.ends {
		mark.Offsets = append(mark.Offsets, b.End)
	}
	if reset {
		mark.Reset = mark.Offsets
	}
	value, _ := json.Marshal(mark) // strings and integers always encode
	record := &kgo.Record{Topic: replayedTopic(d.AppID), Key: []byte("replayed"), Value: value}
	// If the mark expired, every dead letter would be sent back again.
	return record, d.provideChecked(ctx, topicSpec{record.Topic, 1, changelog.PositionSettings()}, checkKeptForever)
}
