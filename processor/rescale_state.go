package processor

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
)

// This file holds how a rescale moves the entries of states.

// A batch is records that are committed whenever there are enough of them.
type batch struct {
	records []*kgo.Record
	bytes   int
}

const batchLimit = 8 << 20

// add reports whether the batch is then full.
func (b *batch) add(r *kgo.Record) bool {
	b.records, b.bytes = append(b.records, r), b.bytes+recordBytes+len(r.Key)+len(r.Value)
	return b.bytes >= batchLimit
}

func (b *batch) take() []*kgo.Record {
	records := b.records
	*b = batch{}
	return records
}

func (r *rescale) home(key []byte) int32 {
	return int32(task.PartitionOf(&kgo.Record{Key: key}, int(r.plan.To)))
}

// An element of an operator list ends in its sequence number.
func sequenceOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// leaves reports whether an entry is one that an old task is not to keep.
func (r *rescale) leaves(kind stores.Kind, partition int32, key []byte) bool {
	switch kind {
	case stores.KindBroadcast:
		return false
	case stores.KindOperatorList, stores.KindUnionList:
		return sequenceOf(key) <= r.plan.Sequence
	}
	return r.home(kind.KeyOf(key)) != partition
}

func (r *rescale) copyState(ctx context.Context) error {
	if err := r.provideTopics(ctx); err != nil {
		return err
	}
	positions, err := r.oldPositions(ctx)
	if err != nil {
		return err
	}
	dir, err := openStateDir(r.Config)
	if err != nil {
		return err
	}
	defer dir.close()
	engine := newEngine(r.StateBackend, newBudget(r.Config).backend)
	defer engine.close()

	for r.plan.Copied < r.plan.From {
		// What is noted meanwhile must say where this task began.
		partition, dealt := r.plan.Copied, maps.Clone(r.plan.Dealt)
		for _, state := range r.before.States {
			scratch, err := dir.scratch()
			if err != nil {
				return err
			}
			backend, err := engine.open(scratch)
			if err == nil {
				err = r.copyTask(ctx, backend, state, partition, positions[partition].States[state.Name], dealt)
				backend.Close()
			}
			if err := errors.Join(err, os.RemoveAll(scratch)); err != nil {
				return err
			}
		}
		if r.plan.Copied, r.plan.Dealt = partition+1, dealt; r.plan.Copied == r.plan.From {
			r.plan.Step = moving
		}
		if err := r.note(ctx, nil, nil); err != nil {
			return err
		}
		r.Logger.Info("copied", "tasks", r.plan.Copied, "of", r.plan.From)
	}
	return nil
}

// copyTask copies what one old task has of one state. It goes by what is live, not by the
// log's records: the history of a key that left in an earlier rescale ends in a delete.
func (r *rescale) copyTask(ctx context.Context, backend stores.Backend, d stores.Declaration, partition int32, state *task.StatePosition, dealt map[string]uint64) error {
	live := newSorter(r.Config, backend)
	topic, bounds, err := r.changelogOf(ctx, d.Name, partition, state)
	if err == nil {
		err = r.read(ctx, topic, partition, bounds, func(records []*kgo.Record, _ int64) error {
			for _, record := range records {
				if err := live.put(d.Name, record.Key, record.Value); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	var b batch
	var failure error
	write := func(to int32, key, value []byte) {
		if failure == nil && b.add(&kgo.Record{Topic: topic.Name, Partition: to, Key: bytes.Clone(key), Value: bytes.Clone(value)}) {
			failure = r.note(ctx, b.take(), nil)
		}
	}
	err = live.each(d.Name, func(key, value []byte) error {
		switch {
		case stores.WrittenAt(value) < state.Floor:
		case d.Kind == stores.KindBroadcast:
			for to := partition + r.plan.From; to < r.plan.To; to += r.plan.From {
				write(to, key, value)
			}
		case !r.leaves(d.Kind, partition, key):
		case d.Kind == stores.KindOperatorList || d.Kind == stores.KindUnionList:
			to := int32(dealt[d.Name] % uint64(r.plan.To))
			dealt[d.Name]++
			write(to, binary.BigEndian.AppendUint64(slices.Clip(key[:len(key)-8]), r.plan.Sequence+dealt[d.Name]), value)
		default:
			record := &kgo.Record{Key: d.Kind.KeyOf(key), Partition: partition}
			r.plan.OtherHash = r.plan.OtherHash || !placed(record, int(r.plan.From))
			write(r.home(record.Key), key, value)
		}
		return failure
	})
	if err != nil {
		return err
	}
	return r.note(ctx, b.take(), nil)
}

func (r *rescale) clean(ctx context.Context) error {
	for _, state := range r.after.States {
		topic, err := r.describe(ctx, changelog.StateTopic(r.AppID, state.Name))
		if err != nil {
			return err
		}
		bounds, err := r.bounds(ctx, topic)
		var b batch
		for partition := int32(0); err == nil && partition < r.plan.From; partition++ {
			err = r.read(ctx, topic, partition, bounds[partition], func(records []*kgo.Record, _ int64) error {
				full := false
				for _, record := range records {
					if record.Value != nil && r.leaves(state.Kind, partition, record.Key) {
						full = b.add(&kgo.Record{Topic: topic.Name, Partition: partition, Key: append([]byte{}, record.Key...)})
					}
				}
				if !full {
					return nil
				}
				return r.note(ctx, b.take(), nil)
			})
		}
		if err == nil {
			err = r.note(ctx, b.take(), nil)
		}
		if err != nil {
			return err
		}
	}
	r.plan.Step = finished
	return r.note(ctx, nil, nil)
}
