package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/bench/internal/compression"
)

// kafka is the harness's side of one run's topics.
type kafka struct {
	run    *run
	seeds  kgo.Opt
	client *kgo.Client
	admin  *kadm.Client
}

func connect(r *run) (*kafka, error) {
	codec, err := compression.Codec(r.compression)
	if err != nil {
		return nil, err
	}
	seeds := kgo.SeedBrokers(strings.Split(r.brokers, ",")...)
	client, err := kgo.NewClient(seeds,
		// Flink aborts the transactions whose IDs start with the app's.
		kgo.TransactionalID("feed-"+r.app),
		kgo.TransactionTimeout(5*time.Minute),
		kgo.DefaultProduceTopic(r.inputTopic),
		kgo.ProducerBatchCompression(codec),
		// Full batches of one size make the input the same in every run.
		kgo.ProducerBatchMaxBytes(256<<10),
		kgo.ProducerLinger(time.Second),
		kgo.MaxBufferedRecords(1<<18),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
	if err != nil {
		return nil, err
	}
	return &kafka{run: r, seeds: seeds, client: client, admin: kadm.NewClient(client)}, nil
}

func (k *kafka) createTopics(ctx context.Context) error {
	created, err := k.admin.CreateTopics(ctx, int32(k.run.workload.partitions), 1, nil, k.run.inputTopic, k.run.outputTopic)
	if err := errors.Join(err, created.Error()); err != nil {
		return fmt.Errorf("create topics on %s (`make kafka-up` starts a broker): %w", k.run.brokers, err)
	}
	return nil
}

// writeBacklog writes the inputs from first up to end, and leaves their transaction open.
func (k *kafka) writeBacklog(ctx context.Context, first, end int) error {
	if err := k.client.BeginTransaction(); err != nil {
		return fmt.Errorf("begin the backlog: %w", err)
	}
	// Promises run one at a time, and all before Flush returns.
	var produceErr error
	produced := func(_ *kgo.Record, err error) { produceErr = cmp.Or(produceErr, err) }
	for id := first; id < end && ctx.Err() == nil; id++ {
		e := k.run.in.event(id)
		key := e.appendKey(make([]byte, 0, 128))
		k.client.Produce(ctx, &kgo.Record{Key: key, Value: e.appendValue(key[len(key):])}, produced)
	}
	if err := k.client.Flush(ctx); err != nil {
		return fmt.Errorf("write the backlog: %w", err)
	}
	if err := errors.Join(produceErr, ctx.Err()); err != nil {
		return fmt.Errorf("write the backlog: %w", err)
	}
	return nil
}

func (k *kafka) releaseBacklog(ctx context.Context) error {
	if err := k.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit the backlog: %w", err)
	}
	return nil
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// outputOffsets sums the offsets that list gives for the output's partitions.
func (k *kafka) outputOffsets(ctx context.Context, list offsetLister) (int64, error) {
	offsets, err := list(ctx, k.run.outputTopic)
	if err := errors.Join(err, offsets.Error()); err != nil {
		return 0, fmt.Errorf("list the offsets of %s: %w", k.run.outputTopic, err)
	}
	var sum int64
	offsets.Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum, nil
}

// readOutput visits every committed output, in order within each partition.
func (k *kafka) readOutput(ctx context.Context, visit func(*kgo.Record) error) error {
	ends, err := k.admin.ListEndOffsets(ctx, k.run.outputTopic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return fmt.Errorf("list the offsets of %s: %w", k.run.outputTopic, err)
	}
	unread := make(map[int32]int64)
	ends.Each(func(o kadm.ListedOffset) {
		if o.Offset > 0 {
			unread[o.Partition] = o.Offset
		}
	})

	// A partition's last offset is a transaction's marker, so the end shows only if markers do.
	consumer, err := kgo.NewClient(k.seeds, kgo.ConsumeTopics(k.run.outputTopic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer consumer.Close()
	for len(unread) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", k.run.outputTopic, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 == unread[r.Partition] {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			if !r.Attrs.IsTransactional() {
				return fmt.Errorf("the output at partition %d, offset %d is in no transaction", r.Partition, r.Offset)
			}
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// close deletes the run's topics and group, even if ctx is done.
func (k *kafka) close(ctx context.Context) error {
	defer k.client.Close()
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
	ours := slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.HasPrefix(name, k.run.app) })
	deleted, err := k.admin.DeleteTopics(ctx, ours...)
	return errors.Join(err, deleted.Error())
}

func (k *kafka) deleteGroup(ctx context.Context) error {
	groups, err := k.admin.DescribeGroups(ctx, k.run.app)
	if err != nil {
		return err
	}
	// Kafka Streams and static members stay in their group when they end, and only an empty group
	// can be deleted.
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = k.run.app
	for _, m := range groups[k.run.app].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	if len(leave.Members) > 0 {
		if _, err := leave.RequestWith(ctx, k.client); err != nil {
			return err
		}
	}
	if _, err := k.admin.DeleteGroup(ctx, k.run.app); !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	return nil
}
