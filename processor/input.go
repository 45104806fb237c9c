package processor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// An input fetches the records of the running tasks. It belongs to the loop's
// goroutine.
type input struct {
	client *kgo.Client
	polled chan kgo.Fetches
	cancel context.CancelFunc // set while a poll is out

	// A fetch is limited by its size on the wire, but the budget is for what it
	// decodes to, which compression can make a hundred times more.
	budget           int // for one broker's fetch, decoded
	partitionBudget  int // for one partition's
	fetched, decoded atomic.Int64
	expansion        float64
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (in *input) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	in.fetched.Add(int64(m.CompressedBytes))
	in.decoded.Add(int64(m.UncompressedBytes + m.NumRecords*recordBytes))
}

// adapt sizes the next fetches by how the last ones expanded. It is quick to expect
// more expansion, and slow to expect less.
func (in *input) adapt() {
	if fetched, decoded := in.fetched.Swap(0), in.decoded.Swap(0); fetched > 0 {
		in.expansion = max(float64(decoded)/float64(fetched), in.expansion/2, 1)
		limit := max(1, int32(float64(in.budget)/in.expansion))
		in.client.UpdateFetchMaxBytes(limit, min(limit, 1<<20, int32(float64(in.partitionBudget)/in.expansion)+1))
	}
}

func newInput(s *service, l *layout) (*input, error) {
	// Each broker has a fetch of its own in flight.
	brokers := map[int32]bool{}
	for source := range l.groups {
		for _, leader := range l.topics[source].Leaders {
			brokers[leader] = true
		}
	}
	in := &input{polled: make(chan kgo.Fetches, 1), budget: s.budget.fetch / len(brokers), partitionBudget: s.budget.fetch, expansion: 64}
	maxWait, merged := 500*time.Millisecond, 0
	for source, g := range l.groups {
		if task.WatchesEnds(g.Group) {
			merged += int(l.topics[source].Partitions())
		}
	}
	// Tasks that wait for one partition leave a fetch of every other in its queue. The one
	// that they wait for may have been paused, and be left out of the fetch that is under way.
	if merged > 0 {
		in.partitionBudget, maxWait = min(in.partitionBudget, 4*s.budget.queue/merged), 100*time.Millisecond
	}
	var err error
	in.client, err = kgo.NewClient(clientOptions(s.Config,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), // by default, lost input is skipped in silence
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(1), kgo.FetchMaxPartitionBytes(1), // a broker always sends one batch
		kgo.WithHooks(in),
		kgo.FetchMaxWait(maxWait),
		kgo.WithPools(records),
	)...)
	return in, err
}

func (in *input) consume(topic string, partition int32, from int64) {
	in.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(from)}})
}

// poll asks for the next records, unless it has already. They arrive on polled,
// and the receiver calls received.
func (in *input) poll() {
	if in.cancel == nil {
		ctx, cancel := context.WithCancel(context.Background())
		in.cancel = cancel
		go func() { in.polled <- in.client.PollFetches(ctx) }()
	}
}

// received returns the error in a poll, if there is one.
func (in *input) received(fetches kgo.Fetches) (failure error) {
	if in.cancel != nil {
		in.cancel()
		in.cancel = nil
	}
	in.adapt()
	fetches.EachError(func(topic string, partition int32, err error) {
		if errors.As(err, new(*kgo.ErrDataLoss)) {
			failure = fmt.Errorf("the brokers have lost input that was already read; check the results, then restart: %w", err)
		} else if failure == nil && !errors.Is(err, context.Canceled) {
			failure = cluster.Errorf("fetching topic %q, partition %d: %w", topic, partition, cluster.NeedsACL(err, "Read", topic))
		}
	})
	return failure
}

// interrupt ends the poll that is out and returns what it had. This must come
// before a partition is removed, or its old records could arrive after it had
// been added again.
func (in *input) interrupt() kgo.Fetches {
	if in.cancel == nil {
		return nil
	}
	in.cancel()
	return <-in.polled
}

func (in *input) close() {
	in.interrupt()
	in.client.Close()
}

const recordBytes = int(unsafe.Sizeof(kgo.Record{}))

// A chunk is consecutive records of one partition.
type chunk struct {
	records []*kgo.Record
	bytes   int
	arrived time.Time
	// detached is set once the records no longer refer to the fetch that they came in.
	detached bool
}

// detach copies the records' bytes. A few that wait for a slow task would otherwise
// keep a whole fetch, with every other partition's, from being freed.
func (c *chunk) detach() {
	c.detached = true
	for _, r := range c.records {
		r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		for i, h := range r.Headers {
			r.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
		}
	}
}

func newChunk(records []*kgo.Record) chunk {
	c := chunk{records: records, arrived: time.Now()}
	for _, r := range records {
		c.bytes += recordBytes + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			c.bytes += len(h.Key) + len(h.Value)
		}
	}
	return c
}

// A recordPool lends the client the slices that it decodes batches into.
type recordPool struct{ pool sync.Pool }

var records = new(recordPool)

func (p *recordPool) GetRecords(n int) []kgo.Record {
	// A slice is cleared whole when it comes back, so one far too long is let go.
	if s, ok := p.pool.Get().(*[]kgo.Record); ok && cap(*s) >= n && cap(*s) <= 4*n {
		return *s
	}
	return make([]kgo.Record, n, n+n/8)
}

func (p *recordPool) PutRecords(s []kgo.Record) { p.pool.Put(&s) }
