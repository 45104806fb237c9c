package processor

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

// This file holds how a rescale gets the records that have yet to be processed to their new tasks.

// moveRecords appends what waits in the internal topics to them again. The new tasks start
// from there. Announcements are left out, since their senders make them anew.
func (r *rescale) moveRecords(ctx context.Context) error {
	for name, waiting := range r.plan.Waiting {
		topic, err := r.describe(ctx, name)
		for p := 0; err == nil && p < len(waiting); p++ {
			var b batch
			end := waiting[p].End
			err = r.read(ctx, topic, int32(p), waiting[p], func(records []*kgo.Record, next int64) error {
				for _, old := range records {
					if old.Offset < end && !task.IsAnnouncement(old.Value) {
						b.add(&kgo.Record{Topic: name, Partition: int32(spread(old, int(r.plan.To))), Key: old.Key, Value: old.Value, Headers: old.Headers})
					}
				}
				if b.bytes < batchLimit && next < end {
					return nil
				}
				waiting[p].Start = min(next, end)
				return r.note(ctx, b.take(), nil)
			})
		}
		if err != nil {
			return err
		}
	}
	return r.replacePositions(ctx)
}

func (r *rescale) drainInputs(ctx context.Context) error {
	for _, input := range r.after.Inputs {
		if input.Feeder.Forwards {
			if err := r.drain(ctx, input.Feeder); err != nil {
				return err
			}
		}
	}
	r.plan.Step = cleaning
	return r.note(ctx, nil, nil)
}

// A drain passes on an input's backlog. A key that has moved has older records in one
// partition and newer ones in another, so tasks that ran side by side would swap them. Here
// the same tasks take turns, a record at a time.
type drain struct {
	*rescale
	layout *layout
	group  *groupLayout
	inlets []*inlet
	// before and now are the input's numbers of partitions.
	before, now int
	// murmur2 holds until a key is found that is in neither of its partitions by that hash.
	murmur2 bool
	// turns has a task for each message so far, in their order.
	turns []*inlet
	bytes int
}

// An inlet is one partition of the input, with its task.
type inlet struct {
	*task.Task
	reader    changelog.Reader
	next, end int64
	records   []*kgo.Record
	// epoch is set while it commits, and sent counts its messages.
	epoch *task.Epoch
	sent  int
}

func (r *rescale) drain(ctx context.Context, g *topology.Group) error {
	l, err := newLayout(ctx, r.client, r.Config, []*topology.Group{g})
	if err != nil {
		return err
	}
	input := l.topics[g.Name()]
	d := &drain{rescale: r, layout: l, group: l.all[0], before: int(max(1, r.plan.Partitions[g.Name()])), now: int(input.Partitions()), murmur2: true}
	if err := d.open(ctx, input); err != nil {
		return err
	}
	budget, waiting := task.Budget{Pause: new(atomic.Bool), EpochBytes: math.MaxInt, CacheBytes: math.MaxInt}, make([][]*kgo.Record, 1)
	for {
		in, err := d.earliest(ctx)
		if err != nil {
			return err
		}
		if in == nil || d.bytes >= batchLimit {
			if err := d.commit(ctx); err != nil || in == nil {
				return err
			}
		}
		had, size := in.Messages(), in.EpochSize()
		waiting[0], in.records = in.records[:1], in.records[1:]
		if err := in.Process(waiting, time.Now().UnixMilli(), budget); err != nil {
			return err
		}
		for range in.Messages() - had {
			d.turns = append(d.turns, in)
		}
		d.bytes += recordBytes + in.EpochSize() - size
	}
}

func (d *drain) open(ctx context.Context, input cluster.Topic) error {
	_, stored, err := d.lastValues(ctx, d.group.positionTopic())
	if err != nil {
		return err
	}
	bounds, err := d.bounds(ctx, input)
	for p := int32(0); err == nil && p < input.Partitions(); p++ {
		in := &inlet{end: bounds[p].End, reader: changelog.Reader{Client: d.client, Topic: input, Partition: p, MaxBytes: int32(batchLimit / (1 + d.now)), Markers: true}}
		store, _ := stores.Open(memory.NewBudget(0).Open()) // it has nothing to read
		var position task.Position
		if position, err = d.takeOver(ctx, d.group.Group, p, stored[p]); err == nil {
			in.Task, err = task.New(d.layout.taskConfig(d.group, p), store)
		}
		if err == nil {
			err = in.Resume(position, true, time.Now().UnixMilli())
			in.next, d.inlets = in.Offset(0), append(d.inlets, in)
		}
	}
	return err
}

// placed reports whether murmur2 puts a record where it is, with so many partitions.
func placed(r *kgo.Record, partitions int) bool {
	return r.Key == nil || r.Attrs.IsControl() || task.PartitionOf(r, partitions) == int(r.Partition)
}

// earliest returns the partition whose next record goes first, or nil when all have ended.
// With murmur2, a record that was placed among the new partitions can be told from an older
// one. Otherwise only their timestamps tell.
func (d *drain) earliest(ctx context.Context) (first *inlet, err error) {
	for _, in := range d.inlets {
		for len(in.records) == 0 && in.next < in.end {
			if in.records, in.next, err = in.reader.Page(ctx, in.next); err != nil {
				return nil, err
			}
			d.murmur2 = d.murmur2 && !slices.ContainsFunc(in.records, func(r *kgo.Record) bool { return !placed(r, d.before) && !placed(r, d.now) })
		}
	}
	var firstRank [3]int64
	for _, in := range d.inlets {
		if len(in.records) == 0 {
			continue
		}
		r := in.records[0]
		rank := [3]int64{0, r.Timestamp.UnixMilli(), int64(r.Partition)}
		if r.Attrs.IsControl() {
			return in, nil
		}
		if d.murmur2 && !placed(r, d.before) {
			rank[0] = 1
		}
		if first == nil || slices.Compare(rank[:], firstRank[:]) < 0 {
			first, firstRank = in, rank
		}
	}
	return first, nil
}

func (d *drain) commit(ctx context.Context) error {
	var records []*kgo.Record
	var offsets offsetCommits
	for _, in := range d.inlets {
		if in.epoch, in.sent = nil, 0; in.Open() {
			in.epoch = in.Seal(time.Now().UnixMilli())
			defer in.epoch.Release()
			// What is left after its turns is its position.
			d.turns = append(d.turns, in)
			offsets.add(in.reader.Topic, in.Partition, in.Offset(0), offsetMark(d.layout.topics[d.group.positionTopic()].ID, ""))
		}
	}
	for _, in := range d.turns {
		r := new(kgo.Record)
		in.epoch.Message(in.sent, r)
		if in.sent++; r.Topic != d.group.positionTopic() {
			r.Partition = int32(spread(r, int(cmp.Or(d.layout.topics[r.Topic].Partitions(), 1))))
		}
		records = append(records, r)
	}
	d.turns, d.bytes = d.turns[:0], 0
	d.Logger.Info("passing on the backlog", "topic", d.group.Name(), "offsets_left", d.left())
	return d.note(ctx, records, offsets)
}

func (d *drain) left() (offsets int64) {
	for _, in := range d.inlets {
		offsets += max(0, in.end-in.Offset(0))
	}
	return offsets
}
