package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bounds are the first offset of a partition and its high watermark.
type Bounds struct{ Start, End int64 }

// A Partition is one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// All returns each of the topic's partitions.
func (t Topic) All() []Partition {
	all := make([]Partition, t.Partitions())
	for i := range all {
		all[i] = Partition{t.Name, int32(i)}
	}
	return all
}

const earliest, latest = -2, -1

// ReadBounds returns the bounds of each partition.
func ReadBounds(ctx context.Context, cl *kgo.Client, partitions []Partition) (map[Partition]Bounds, error) {
	return readBounds(ctx, cl, false, partitions)
}

// StableBounds is ReadBounds with the ends of [StableEnds].
func StableBounds(ctx context.Context, cl *kgo.Client, partitions []Partition) (map[Partition]Bounds, error) {
	return readBounds(ctx, cl, true, partitions)
}

func readBounds(ctx context.Context, cl *kgo.Client, stable bool, partitions []Partition) (map[Partition]Bounds, error) {
	starts, err := listOffsets(ctx, cl, earliest, false, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, cl, latest, stable, partitions)
	if err != nil {
		return nil, err
	}
	bounds := map[Partition]Bounds{}
	for _, p := range partitions {
		bounds[p] = Bounds{starts[p], ends[p]}
	}
	return bounds, nil
}

// Ends returns the high watermark of each partition.
func Ends(ctx context.Context, cl *kgo.Client, partitions []Partition) (map[Partition]int64, error) {
	return listOffsets(ctx, cl, latest, false, partitions)
}

// StableEnds returns how far each partition can be read without waiting for a transaction.
func StableEnds(ctx context.Context, cl *kgo.Client, partitions []Partition) (map[Partition]int64, error) {
	return listOffsets(ctx, cl, latest, true, partitions)
}

// OffsetAt returns the offset of the first record stamped at or after a time, or else
// the stable end.
func OffsetAt(ctx context.Context, cl *kgo.Client, p Partition, at time.Time) (int64, error) {
	offsets, err := listOffsets(ctx, cl, max(0, at.UnixMilli()), true, []Partition{p})
	if err == nil && offsets[p] < 0 {
		offsets, err = StableEnds(ctx, cl, []Partition{p})
	}
	return offsets[p], err
}

func listOffsets(ctx context.Context, cl *kgo.Client, which int64, stable bool, partitions []Partition) (map[Partition]int64, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if stable {
		req.IsolationLevel = 1
	}
	wanted := map[Partition]bool{}
	topics := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, partition := range partitions {
		if !wanted[partition] {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = partition.Number, which
			topics[partition.Topic], wanted[partition] = append(topics[partition.Topic], p), true
		}
	}
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, Errorf("listing offsets: %w", err)
	}
	offsets := map[Partition]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, Errorf("listing the offsets of topic %q: %w", t.Topic, NeedsACL(err, "Describe", t.Topic))
			}
			offsets[Partition{t.Topic, p.Partition}] = p.Offset
		}
	}
	if len(offsets) != len(wanted) {
		return nil, Errorf("listing offsets: the answer left some partitions out")
	}
	return offsets, nil
}

// A GroupOffset is a consumer group's committed offset, with its metadata.
type GroupOffset struct {
	Offset   int64
	Metadata string
}

// GroupOffsets returns all of a group's offsets, of which one that does not exist has none.
func GroupOffsets(ctx context.Context, cl *kgo.Client, group string) (kadm.OffsetResponses, error) {
	offsets, err := kadm.NewClient(cl).FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, Errorf("fetching the offsets of group %q: %w", group, err)
	}
	return offsets, nil
}

// StableOffsets returns the group's offsets for one partition number in those
// topics that have one. It waits for any transaction that is changing them.
func StableOffsets(ctx context.Context, cl *kgo.Client, group string, partition int32, topics ...Topic) (map[string]GroupOffset, error) {
	for {
		offsets, err := fetchOffsets(ctx, cl, group, partition, topics)
		if err == nil {
			return offsets, nil
		}
		if !errors.Is(err, kerr.UnstableOffsetCommit) || !Sleep(ctx, 20*time.Millisecond) {
			return nil, Errorf("fetching the offsets of group %q: %w", group, err)
		}
	}
}

func fetchOffsets(ctx context.Context, cl *kgo.Client, group string, partition int32, topics []Topic) (map[string]GroupOffset, error) {
	g := kmsg.NewOffsetFetchRequestGroup()
	g.Group = group
	names := map[TopicID]string{}
	for _, t := range topics {
		g.Topics = append(g.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Name, TopicID: t.ID, Partitions: []int32{partition}})
		names[t.ID] = t.Name
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable, req.Groups = true, []kmsg.OffsetFetchRequestGroup{g}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	offsets := map[string]GroupOffset{}
	for _, g := range resp.Groups {
		if err := kerr.ErrorForCode(g.ErrorCode); err != nil {
			return nil, err
		}
		for _, t := range g.Topics {
			if t.Topic == "" {
				t.Topic = names[t.TopicID]
			}
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, NeedsACL(err, "Describe", t.Topic)
				}
				offset := GroupOffset{Offset: p.Offset}
				if p.Metadata != nil {
					offset.Metadata = *p.Metadata
				}
				if p.Offset >= 0 {
					offsets[t.Topic] = offset
				}
			}
		}
	}
	return offsets, nil
}

// Sleep waits for d, and returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
