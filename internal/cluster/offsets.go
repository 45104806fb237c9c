package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bounds are the first offset of a partition and its high watermark.
type Bounds struct{ Start, End int64 }

// ReadBounds returns the bounds of one partition number in each topic.
func ReadBounds(ctx context.Context, cl *kgo.Client, partition int32, topics ...string) (map[string]Bounds, error) {
	const earliest, latest = -2, -1
	starts, err := listOffsets(ctx, cl, earliest, partition, topics)
	if err != nil {
		return nil, err
	}
	ends, err := listOffsets(ctx, cl, latest, partition, topics)
	if err != nil {
		return nil, err
	}
	bounds := map[string]Bounds{}
	for _, topic := range topics {
		bounds[topic] = Bounds{starts[topic], ends[topic]}
	}
	return bounds, nil
}

func listOffsets(ctx context.Context, cl *kgo.Client, which int64, partition int32, topics []string) (map[string]int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	for _, topic := range topics {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, which
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, Errorf("listing the offsets of topics %q: %w", topics, err)
	}
	offsets := map[string]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, Errorf("listing the offsets of topic %q: %w", t.Topic, err)
			}
			offsets[t.Topic] = p.Offset
		}
	}
	if len(offsets) != len(topics) {
		return nil, Errorf("listing the offsets of topics %q: the answer left some out", topics)
	}
	return offsets, nil
}

// A GroupOffset is a consumer group's committed offset, with its metadata.
type GroupOffset struct {
	Offset   int64
	Metadata string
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
					return nil, err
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
