package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/bench/internal/compression"
)

// kafka is the harness's side of one run's topics.
type kafka struct {
	run   *run
	seeds kgo.Opt
	// options are those of every writer.
	options []kgo.Opt
	// backlogs writes in transactions, and client outside them.
	backlogs, client *kgo.Client
	admin            *kadm.Client
	// written is the number of inputs so far, and so the next one's ID. One goroutine writes at a time.
	written int
}

func connect(r *run) (*kafka, error) {
	codec, err := compression.Codec(r.compression)
	if err != nil {
		return nil, err
	}
	k := &kafka{run: r, seeds: kgo.SeedBrokers(strings.Split(r.brokers, ",")...)}
	k.options = []kgo.Opt{
		k.seeds,
		kgo.DefaultProduceTopic(r.inputTopic),
		kgo.ProducerBatchCompression(codec),
		// Full batches of one size make the input the same in every run.
		kgo.ProducerBatchMaxBytes(256 << 10),
		kgo.ProducerLinger(time.Second),
		kgo.MaxBufferedRecords(1 << 18),
		kgo.MaxBufferedBytes(64 << 20),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	if k.client, err = kgo.NewClient(k.options...); err != nil {
		return nil, err
	}
	k.admin = kadm.NewClient(k.client)
	// Flink aborts the transactions whose IDs start with the app's.
	k.backlogs, err = kgo.NewClient(slices.Concat(k.options, transactional("feed-"+r.app))...)
	if err != nil {
		k.client.Close()
		return nil, err
	}
	return k, nil
}

func transactional(id string) []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(5 * time.Minute)}
}

func (k *kafka) createTopics(ctx context.Context) error {
	// A broker frees only whole segments, so small ones let a long run delete what it is done with.
	configs := map[string]*string{"segment.bytes": new(strconv.Itoa((1 << 30) / k.run.workload.partitions))}
	// Outputs may carry event times that are long past.
	configs["retention.ms"] = new("-1")
	created, err := k.admin.CreateTopics(ctx, int32(k.run.workload.partitions), 1, configs, k.run.inputTopic, k.run.outputTopic)
	if err := errors.Join(err, created.Error()); err != nil {
		return fmt.Errorf("create topics on %s (`make kafka-up` starts a broker): %w", k.run.brokers, err)
	}
	return nil
}

// write writes the next n inputs, which can be read at once.
func (k *kafka) write(ctx context.Context, n int) error { return k.produce(ctx, k.client, n) }

// writeBacklog writes the next n inputs, leaves their transaction open, and says how many outputs they must give.
func (k *kafka) writeBacklog(ctx context.Context, n int) (outputs int, _ error) {
	if err := k.backlogs.BeginTransaction(); err != nil {
		return 0, fmt.Errorf("begin the backlog: %w", err)
	}
	if err := k.produce(ctx, k.backlogs, n); err != nil {
		return 0, err
	}
	outputs, clock := k.run.script.endBacklog(k.written-n, k.written)
	if clock == nil {
		return outputs, nil
	}
	return outputs, send(ctx, k.backlogs, k.run.workload.partitions, func(partition int) *kgo.Record {
		// Any key of 8 bytes suits every job, so it tries them until one falls in the partition.
		for i, placer := 0, newPlacer(); ; i++ {
			r := &kgo.Record{Key: fmt.Appendf(nil, "t%07d", i), Value: clock}
			if placer.Partition(r, k.run.workload.partitions) == partition {
				return r
			}
		}
	})
}

func (k *kafka) produce(ctx context.Context, client *kgo.Client, n int) error {
	return send(ctx, client, n, func(int) *kgo.Record {
		k.written++
		return k.run.script.record(k.written - 1)
	})
}

func send(ctx context.Context, client *kgo.Client, n int, record func(i int) *kgo.Record) error {
	// Promises run one at a time, and all before Flush returns.
	var produceErr error
	produced := func(_ *kgo.Record, err error) { produceErr = cmp.Or(produceErr, err) }
	for i := 0; i < n && ctx.Err() == nil; i++ {
		client.Produce(ctx, record(i), produced)
	}
	if err := client.Flush(ctx); err != nil {
		return fmt.Errorf("write the input: %w", err)
	}
	if err := errors.Join(produceErr, ctx.Err()); err != nil {
		return fmt.Errorf("write the input: %w", err)
	}
	return nil
}

func (k *kafka) releaseBacklog(ctx context.Context) error {
	if err := k.backlogs.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit the backlog: %w", err)
	}
	return nil
}

// offsets has one offset for each of a topic's partitions.
type offsets []int64

func (o offsets) sum() (sum int64) {
	for _, offset := range o {
		sum += offset
	}
	return sum
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

func (k *kafka) listOffsets(ctx context.Context, list offsetLister, topic string) (offsets, error) {
	listed, err := list(ctx, topic)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	all := make(offsets, k.run.workload.partitions)
	listed.Each(func(o kadm.ListedOffset) { all[o.Partition] = o.Offset })
	return all, nil
}

// outputEnds is where the next outputs will go. What lies before may not be committed yet.
func (k *kafka) outputEnds(ctx context.Context) (offsets, error) {
	return k.listOffsets(ctx, k.admin.ListEndOffsets, k.run.outputTopic)
}

// deleteBefore deletes a topic's records up to the given offsets.
func (k *kafka) deleteBefore(ctx context.Context, topic string, ends offsets) error {
	var request kadm.Offsets
	for partition, end := range ends {
		request.AddOffset(topic, int32(partition), end, -1)
	}
	deleted, err := k.admin.DeleteRecords(ctx, request)
	if err := errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("delete records of %s: %w", topic, err)
	}
	return nil
}

// topicBytes is the room that the run's topics take on the brokers.
func (k *kafka) topicBytes(ctx context.Context) (int64, error) {
	brokers, err := k.admin.DescribeAllLogDirs(ctx, nil)
	var size int64
	for _, dirs := range brokers {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			if k.owns(p.Topic) {
				size += p.Size
			}
		})
	}
	return size, err
}

func (k *kafka) owns(topic string) bool { return strings.HasPrefix(topic, k.run.app) }

// close deletes the run's topics and group, even if ctx is done.
func (k *kafka) close(ctx context.Context) error {
	defer k.client.Close()
	defer k.backlogs.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if err := errors.Join(k.deleteTopics(ctx), k.deleteGroup(ctx)); err != nil {
		return fmt.Errorf("clean up after %s: %w", k.run.app, err)
	}
	return nil
}

func (k *kafka) deleteTopics(ctx context.Context) error {
	all, err := k.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	ours := slices.DeleteFunc(all.Names(), func(name string) bool { return !k.owns(name) })
	deleted, err := k.admin.DeleteTopics(ctx, ours...)
	return errors.Join(err, deleted.Error())
}
