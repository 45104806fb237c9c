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

// readOutput visits the output from the given offsets to its end, and returns where it stopped.
func (k *kafka) readOutput(ctx context.Context, from offsets, visit func(*kgo.Record) error) (offsets, error) {
	ends, err := k.outputEnds(ctx)
	if err != nil {
		return from, err
	}
	r, err := k.newReader(from)
	if err != nil {
		return from, err
	}
	defer r.client.Close()
	for partition, end := range ends {
		for r.next[partition] < end {
			if err := r.poll(ctx, visit); err != nil {
				return r.next, err
			}
		}
	}
	return r.next, nil
}

// An audit takes a run's output to its script, and demands that each key is in its partition.
type audit struct {
	kafka  *kafka
	script script
	placer kgo.TopicPartitioner
	next   offsets
}

func newPlacer() kgo.TopicPartitioner { return kgo.StickyKeyPartitioner(nil).ForTopic("") }

func newAudit(r *run) *audit {
	return &audit{r.kafka, r.script, newPlacer(), make(offsets, r.workload.partitions)}
}

func (a *audit) add(r *kgo.Record) error {
	err := a.script.add(r)
	if want := a.placer.Partition(r, len(a.next)); err == nil && int(r.Partition) != want {
		err = fmt.Errorf("want partition %d", want)
	}
	if err != nil {
		return fmt.Errorf("wrong output at partition %d, offset %d, key %q, value %q: %w", r.Partition, r.Offset, r.Key, r.Value, err)
	}
	return nil
}

// catchUp checks the output that has been written since the last call.
func (a *audit) catchUp(ctx context.Context) (err error) {
	a.next, err = a.kafka.readOutput(ctx, a.next, a.add)
	return err
}

// finish is called when the contender has ended.
func (a *audit) finish(ctx context.Context) error {
	if err := a.catchUp(ctx); err != nil {
		return err
	}
	return a.script.finish(a.kafka.written)
}
