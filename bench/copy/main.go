// Command copy is the benchmark's floor: it copies one topic to another in transactions, with no
// state and no decoding, so it costs what the Kafka client alone costs.
//
// It is the only member of its group and ends at the first error, so it handles no rebalance.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/bench/internal/compression"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	debug.SetGCPercent(400)

	interval, err := time.ParseDuration(os.Getenv("BENCH_COMMIT_MS") + "ms")
	if err != nil {
		return fmt.Errorf("BENCH_COMMIT_MS: %w", err)
	}
	codec, err := compression.Codec(os.Getenv("BENCH_COMPRESSION"))
	if err != nil {
		return fmt.Errorf("BENCH_COMPRESSION: %w", err)
	}
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(os.Getenv("BENCH_BROKERS"), ",")...),
		kgo.ConsumerGroup(os.Getenv("BENCH_APP_ID")),
		kgo.TransactionalID(os.Getenv("BENCH_APP_ID")),
		kgo.ConsumeTopics(os.Getenv("BENCH_INPUT")),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(interval),
		kgo.WithPools(new(recordPool)),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(interval),
		kgo.MaxBufferedRecords(1<<18),
	)
	if err != nil {
		return err
	}
	defer session.Close()

	c := copier{session: session, output: os.Getenv("BENCH_OUTPUT")}
	for ctx.Err() == nil {
		if err := c.transact(ctx, time.Now().Add(interval)); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

type copier struct {
	session *kgo.GroupTransactSession
	output  string
	failure atomic.Pointer[error]
}

// transact copies records until the deadline, then commits them with their offsets.
func (c *copier) transact(ctx context.Context, deadline time.Time) error {
	if err := c.session.Begin(); err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	polling, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	produced := c.produced
	for polling.Err() == nil {
		fetches := c.session.PollFetches(polling)
		if err := fetches.Err(); err != nil && !errors.Is(err, polling.Err()) {
			return fmt.Errorf("fetch: %w", err)
		}
		// The topics are partitioned alike, so a record keeps its partition and is itself sent on.
		for record := range fetches.RecordsAll() {
			record.Topic = c.output
			c.session.Produce(ctx, record, produced)
		}
	}

	// End would commit even after a failed produce.
	if err := c.session.Client().Flush(ctx); err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	if err := c.failure.Load(); err != nil {
		return fmt.Errorf("produce: %w", *err)
	}
	// After an abort the session rewinds, and the next transaction copies the records again.
	if _, err := c.session.End(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

func (c *copier) produced(record *kgo.Record, err error) {
	if err != nil {
		// Taking the parameter's own address would cost an allocation for every record.
		failure := err
		c.failure.Store(&failure)
	}
	record.Recycle()
}

// recordPool lends the client the slices into which it decodes fetched batches.
type recordPool struct{ pool sync.Pool }

func (p *recordPool) GetRecords(n int) []kgo.Record {
	if records, ok := p.pool.Get().(*[]kgo.Record); ok && cap(*records) >= n {
		return (*records)[:0]
	}
	// Batches differ a little in length; the slack lets one slice serve them all.
	return make([]kgo.Record, 0, n+n/8)
}

func (p *recordPool) PutRecords(records []kgo.Record) { p.pool.Put(&records) }
