package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sort"
	"time"

	"github.com/bytedance/sonic"
	"github.com/twmb/franz-go/pkg/kgo"
)

// latencyPoll is how closely the time of a commit is known. Latencies are too long by half of it, on average.
const latencyPoll = 4 * time.Millisecond

// delays are from each input's commit to its output's, in ascending order.
type delays struct {
	rate int
	all  []time.Duration
}

// latencySuite gives each contender a share of what it can take itself.
func latencySuite(ctx context.Context, s settings) error {
	return compare(ctx, s, fewKeys, slices.Concat(products, peers), measureLatency,
		[]string{"Records per second", "p50, ms", "p99, ms", "Longest, ms"}, func(d delays) []string {
			return []string{grouped(d.rate), percentile(d.all, 50), percentile(d.all, 99), percentile(d.all, 100)}
		})
}

// measureLatency watches the committed offsets, and reads the output only afterwards, as a reader
// at this rate would take the contender's cores.
func measureLatency(ctx context.Context, r *run) (d delays, _ error) {
	k := r.kafka
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return d, err
	}
	input, err := r.prepareLoad(ctx, p, r.latency)
	if err != nil {
		return d, err
	}
	from, err := k.outputEnds(ctx)
	if err != nil {
		return d, err
	}
	var samples []sample
	watch := func(ctx context.Context) error {
		s, err := takeSample(ctx, k, p)
		samples = append(samples, s)
		time.Sleep(latencyPoll)
		return err
	}
	err = alongside(ctx, watch, func(ctx context.Context) error {
		if err := input.release(ctx, k); err != nil {
			return err
		}
		_, err := awaitOutput(ctx, k, p, from.sum()+int64(k.written-input.first))
		return err
	})
	if err != nil {
		return d, err
	}
	_, err = k.readOutput(ctx, from, func(record *kgo.Record) error {
		var a answer
		err := sonic.Unmarshal(record.Value, &a)
		i := sort.Search(len(samples), func(i int) bool { return samples[i].committed[record.Partition] > record.Offset })
		if err != nil || i == len(samples) || a.ID < input.first || a.ID >= k.written {
			return fmt.Errorf("an unexpected output: %s", record.Value)
		}
		d.all = append(d.all, samples[i].time.Sub(input.releaseOf(a.ID)))
		return nil
	})
	slices.Sort(d.all)
	d.rate = input.rate
	log.Printf("  timed %s outputs", grouped(len(d.all)))
	return d, err
}
