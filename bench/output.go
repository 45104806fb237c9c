package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A reader reads the committed output, in order within each partition.
type reader struct {
	client *kgo.Client
	next   offsets
}

func (k *kafka) newReader(from offsets) (*reader, error) {
	starts := map[int32]kgo.Offset{}
	for partition, offset := range from {
		starts[int32(partition)] = kgo.NewOffset().At(offset)
	}
	// A partition's last offset is a transaction's marker, so the end shows only if markers do.
	client, err := kgo.NewClient(k.seeds, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{k.run.outputTopic: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	return &reader{client, slices.Clone(from)}, err
}

// poll visits the next outputs. It returns after a short while if there are none.
func (r *reader) poll(ctx context.Context, visit func(*kgo.Record) error) error {
	polling, cancel := context.WithTimeout(ctx, commitInterval)
	defer cancel()
	fetches := r.client.PollFetches(polling)
	if err := fetches.Err(); err != nil && !errors.Is(err, polling.Err()) {
		return fmt.Errorf("read the output: %w", err)
	}
	for record := range fetches.RecordsAll() {
		r.next[record.Partition] = record.Offset + 1
		if record.Attrs.IsControl() {
			continue
		}
		if !record.Attrs.IsTransactional() {
			return fmt.Errorf("the output at partition %d, offset %d is in no transaction", record.Partition, record.Offset)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// An audit takes a run's output to its checker.
type audit struct {
	kafka   *kafka
	checker *checker
	next    offsets
}

func newAudit(r *run) *audit {
	newModel := newTotalsModel
	if r.contender.role == floor {
		newModel = newCopyModel
	}
	return &audit{r.kafka, newChecker(r.in, r.workload.partitions, newModel(r.in)), make(offsets, r.workload.partitions)}
}

// catchUp checks the output that has been written since the last call.
func (a *audit) catchUp(ctx context.Context) error {
	ends, err := a.kafka.outputEnds(ctx)
	if err != nil {
		return err
	}
	r, err := a.kafka.newReader(a.next)
	if err != nil {
		return err
	}
	defer r.client.Close()
	for partition, end := range ends {
		for r.next[partition] < end {
			if err := r.poll(ctx, a.checker.add); err != nil {
				return err
			}
		}
	}
	a.next = r.next
	return nil
}

// finish is called when the contender has ended.
func (a *audit) finish(ctx context.Context) error {
	if err := a.catchUp(ctx); err != nil {
		return err
	}
	return a.checker.finish(a.kafka.written)
}
