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
	// Markers keeps the records that end transactions.
	Markers bool
}

var decompressor = kgo.DefaultDecompressor()

// Replay passes the committed records from offset from to apply, a page at a time
// with the offset that follows it, until it has reached end. The records are only
// lent.
//
// end must be a high watermark, not a last stable offset: an open transaction
// may hide committed records behind it. Replay waits for it to finish.
func (r *Reader) Replay(ctx context.Context, from, end int64, apply func(records []*kgo.Record, next int64) error) error {
	for from < end {
		records, next, err := r.Page(ctx, from)
		if err != nil {
			return err
		}
		if err := apply(records, next); err != nil {
			return fmt.Errorf("restoring from topic %q at offset %d: %w", r.Topic.Name, from, err)
		}
		for _, record := range records {
			record.Recycle()
		}
		from = next
	}
	return nil
}

// Page waits until it can get past offset from, and returns the committed records
// on the way and the offset reached. It follows the partition to a new leader.
func (r *Reader) Page(ctx context.Context, from int64) (records []*kgo.Record, next int64, err error) {
	opts := kgo.ProcessFetchPartitionOpts{
		Topic: r.Topic.Name, Partition: r.Partition, Offset: from, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: r.Markers,
	}
	if r.Pool != nil {
		opts.Pools = []kgo.Pool{r.Pool}
	}
	const maxFailures = 10
	for wait, failures := time.Duration(0), 0; ; wait = min(2*wait+5*time.Millisecond, 200*time.Millisecond) {
		fetched, err := r.fetch(ctx, from, wait)
		if err == nil {
			page, next := kgo.ProcessFetchPartition(opts, fetched, decompressor, nil)
			if err = page.Err; err == nil && next > from {
				return page.Records, next, nil
			}
		}
		if err == nil {
			continue
		}
		if failures++; failures == maxFailures || ctx.Err() != nil || errors.Is(err, kerr.OffsetOutOfRange) {
			return nil, 0, cluster.Errorf("reading topic %q at offset %d: %w", r.Topic.Name, from, cluster.NeedsACL(err, "Read", r.Topic.Name))
		}
		if topics, _ := cluster.Describe(ctx, r.Client, r.Topic.Name); topics[r.Topic.Name].ID == r.Topic.ID {
			r.Topic = topics[r.Topic.Name]
		}
	}
}

// fetch waits here rather than at the broker, where it would hold up the other
// tasks that restore over the same connection.
func (r *Reader) fetch(ctx context.Context, offset int64, wait time.Duration) (*kmsg.FetchResponseTopicPartition, error) {
	if wait > 0 && !cluster.Sleep(ctx, wait) {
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
