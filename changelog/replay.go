package changelog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/cluster"
)

// A Reader replays one partition of a changelog.
//
// It sends its own fetch requests, because a consumer shows only the records
// that it returns. A log may end in a marker, in aborted records or in a batch
// that compaction has emptied, and only the offset reached tells that the end
// has come.
type Reader struct {
	Client    *kgo.Client
	Topic     cluster.Topic
	Partition int32
	// MaxBytes bounds one fetch.
	MaxBytes int32
	// Pool is an optional kgo.PoolRecords.
	Pool kgo.Pool
}

// Replay passes the committed records from offset from to apply, a fetch at a
// time with the offset that follows it, until it has reached end. The records
// are only lent.
//
// end must be a high watermark, not a last stable offset: an open transaction
// may hide committed records behind it. Replay waits for it to finish.
func (r Reader) Replay(ctx context.Context, from, end int64, apply func(records []*kgo.Record, next int64) error) error {
	decompressor := kgo.DefaultDecompressor()
	opts := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: r.Topic.Name, Partition: r.Partition}
	if r.Pool != nil {
		opts.Pools = []kgo.Pool{r.Pool}
	}
	for wait := time.Duration(0); opts.Offset < end; {
		fetched, err := r.fetch(ctx, opts.Offset, wait)
		if err != nil {
			return cluster.Errorf("fetching topic %q at offset %d: %w", r.Topic.Name, opts.Offset, err)
		}
		page, next := kgo.ProcessFetchPartition(opts, fetched, decompressor, nil)
		if page.Err != nil {
			return cluster.Errorf("reading topic %q at offset %d: %w", r.Topic.Name, opts.Offset, page.Err)
		}
		if next == opts.Offset {
			wait = min(2*wait+5*time.Millisecond, 200*time.Millisecond)
			continue
		}
		if err := apply(page.Records, next); err != nil {
			return fmt.Errorf("restoring from topic %q at offset %d: %w", r.Topic.Name, opts.Offset, err)
		}
		for _, record := range page.Records {
			record.Recycle()
		}
		opts.Offset, wait = next, 0
	}
	return nil
}

// fetch waits here rather than at the broker, where it would hold up the other
// tasks that restore over the same connection.
func (r Reader) fetch(ctx context.Context, offset int64, wait time.Duration) (*kmsg.FetchResponseTopicPartition, error) {
	if !cluster.Sleep(ctx, wait) {
		return nil, ctx.Err()
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = r.Partition, offset, r.MaxBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes, req.SessionEpoch = 1, r.MaxBytes, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.Topic.Name, TopicID: r.Topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, r.Client.Broker(int(r.Topic.Leaders[r.Partition])))
	switch {
	case err != nil:
		return nil, err
	case resp.ErrorCode != 0:
		return nil, kerr.ErrorForCode(resp.ErrorCode)
	case len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1:
		return &resp.Topics[0].Partitions[0], nil
	case resp.ThrottleMillis > 0:
		return new(kmsg.FetchResponseTopicPartition), nil
	}
	return nil, errors.New("the answer left the partition out")
}
