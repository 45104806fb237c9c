package processor

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
)

// readUnion gives a union list the elements that every task has committed. It comes
// after the task's own replay, by when the marker of its last commit is in the log.
//
// It reads each log twice: to find which records still count, and then for their
// values. So a list takes memory for what it holds, not for what it once held.
func (r *restore) readUnion(ctx context.Context, index int) error {
	partitions := r.layout.topics[r.group.logs[index]].All()
	bounds, err := r.service.readBounds(ctx, partitions, false)
	if err != nil {
		return err
	}
	var union [][]byte
	room := r.shares.each().cache
	for _, p := range partitions {
		offsets, err := r.liveOffsets(ctx, p, bounds.of[p])
		if err != nil {
			return err
		}
		if len(offsets) == 0 {
			continue
		}
		// An element is written once, so the order of offsets is that of the list.
		err = r.reader(p).Replay(ctx, offsets[0], offsets[len(offsets)-1]+1, func(records []*kgo.Record, _ int64) error {
			for _, record := range records {
				if _, live := slices.BinarySearch(offsets, record.Offset); live {
					union, room = append(union, bytes.Clone(record.Value)), room-len(record.Value)-32
				}
			}
			if room < 0 {
				return fmt.Errorf("the union of state %q is over the %d KiB that each task has for it: raise WEIR_MEMORY_LIMIT, and keep less in it",
					r.group.States[index].Name, r.shares.each().cache>>10)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return r.store.SetUnion(index, union)
}

// liveOffsets returns, in order, where the elements of one task's list are. The end
// of the log may fall inside a transaction, so records count only once their marker
// has been read.
func (r *restore) liveOffsets(ctx context.Context, p cluster.Partition, bounds cluster.Bounds) ([]int64, error) {
	type change struct {
		key     string
		offset  int64
		deletes bool
	}
	live, open := map[string]int64{}, map[int64][]change{}
	reader := r.reader(p)
	reader.Markers = true
	err := reader.Replay(ctx, bounds.Start, bounds.End, func(records []*kgo.Record, _ int64) error {
		for _, record := range records {
			if !record.Attrs.IsControl() {
				open[record.ProducerID] = append(open[record.ProducerID], change{string(record.Key), record.Offset, record.Value == nil})
				continue
			}
			for _, c := range open[record.ProducerID] {
				if live[c.key] = c.offset; c.deletes {
					delete(live, c.key)
				}
			}
			delete(open, record.ProducerID)
		}
		return nil
	})
	return slices.Sorted(maps.Values(live)), err
}
