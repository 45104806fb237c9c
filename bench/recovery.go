package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type recoverySettings struct {
	scenarios        []scenario
	keys, rate, runs int
	calm             time.Duration
	snapshotInterval time.Duration
}

// streamsRecovery is what Kafka Streams recovers soonest with.
var streamsRecovery = strings.Join([]string{
	// Without these, a kill costs it the whole store.
	"enable.transactional.statestores=true",
	"statestore.cache.max.bytes=0",
	"restore.consumer.max.poll.records=20000",
	"restore.consumer.max.partition.fetch.bytes=4194304",
	// A member hears of a rebalance by its heartbeat.
	"main.consumer.heartbeat.interval.ms=100",
	// Tasks warm up all at once, and move as soon as Streams allows.
	"max.warmup.replicas=6",
	"probing.rebalance.interval.ms=60000",
}, " ")

// recoverySuite builds each contender's state once, and puts it through the scenarios in turn.
func recoverySuite(ctx context.Context, s settings) error {
	w := workload{
		name: "recovery",
		job:  notesJob,
		// A key takes 8 bytes, and its count and sum 16.
		in:         input{keys: s.recovery.keys, fills: true, noteBytes: 76},
		partitions: 6,
		tuning:     map[string]string{kafkaStreams.name: streamsRecovery},
	}
	var results []recoveryResult
	for _, c := range s.among([]contender{weirGo, weirPipeline, kafkaStreams}) {
		outcomes, err := execute(ctx, newRun(s, w, c), measureRecovery)
		if err != nil {
			return err
		}
		results = append(results, recoveryResult{c, outcomes})
	}
	if len(results) > 0 {
		fmt.Println(recoveryReport(s, w, results))
	}
	return nil
}

// A trial is a run whose state is filled, under a steady load, with a reader on its output.
type trial struct {
	*run
	arrivals   arrivals
	deployment deployment // of the instances that are running
	outcomes   map[string][]outcome
}

func measureRecovery(ctx context.Context, r *run) (map[string][]outcome, error) {
	if _, err := r.fill(ctx); err != nil {
		return nil, err
	}
	ends, err := r.kafka.outputEnds(ctx)
	if err != nil {
		return nil, err
	}
	output, err := r.kafka.newReader(ends)
	if err != nil {
		return nil, err
	}
	defer output.client.Close()

	t := &trial{run: r, arrivals: arrivals{partitions: make([][]arrival, len(ends))}, outcomes: map[string][]outcome{}}
	watch := func(ctx context.Context) error {
		now := sync.OnceValue(time.Now)
		return output.poll(ctx, func(record *kgo.Record) error {
			t.arrivals.add(record.Partition, record.Offset, now())
			return nil
		})
	}
	err = alongside(ctx, watch, func(ctx context.Context) error { return alongside(ctx, t.steadyLoad(t.recovery.rate), t.play) })
	if err != nil {
		return nil, err
	}
	return t.outcomes, r.awaitBacklog(ctx, 0)
}

func (t *trial) play(ctx context.Context) error {
	for _, s := range t.recovery.scenarios {
		if s.deployment.snapshots && t.contender.role != product {
			continue
		}
		for range t.recovery.runs {
			if err := t.arrange(ctx, s); err != nil {
				return fmt.Errorf("prepare for %s: %w", s, err)
			}
			o, err := s.play(t, ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", s, err)
			}
			log.Printf("  %s: %s", s, o)
			t.outcomes[s.name] = append(t.outcomes[s.name], o)
		}
	}
	return nil
}

// arrange brings about a scenario's start: its instances share the tasks evenly, and have been
// keeping up with the load for a while.
func (t *trial) arrange(ctx context.Context, s scenario) error {
	if t.deployment != s.deployment || len(t.instances) != len(s.instances) {
		if err := errors.Join(t.stopAll(), t.kafka.emptyGroup(ctx)); err != nil {
			return err
		}
		t.deployment = s.deployment
		for _, instance := range s.instances {
			if _, err := t.start(instance, t.deployment); err != nil {
				return err
			}
		}
	}
	if err := t.awaitSpread(ctx); err != nil {
		return err
	}
	// Half a second's input is a few commits' worth.
	if err := t.awaitBacklog(ctx, t.recovery.rate/2); err != nil {
		return err
	}
	calm := time.Now().Add(t.recovery.calm)
	return t.await(ctx, "a calm spell", commitInterval, func() (bool, error) { return time.Now().After(calm), nil })
}

// awaitSpread waits until the instances have equal shares, and every task has committed since.
func (t *trial) awaitSpread(ctx context.Context) error {
	err := t.await(ctx, "the tasks to spread evenly", commitInterval, func() (bool, error) {
		for instance := range t.instances {
			s, err := t.kafka.share(ctx, instance)
			if err != nil || len(s.partitions) != t.workload.partitions/len(t.instances) {
				return false, err
			}
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	marks, err := t.kafka.outputEnds(ctx)
	if err == nil {
		_, err = t.awaitCommits(ctx, marks)
	}
	return err
}

// awaitCommits returns, for each partition, when a reader first got an output from its mark or beyond.
func (t *trial) awaitCommits(ctx context.Context, marks offsets) (times []time.Time, err error) {
	err = t.await(ctx, "every partition to commit", pollInterval, func() (bool, error) {
		times = t.arrivals.reached(marks)
		return times != nil, nil
	})
	return times, err
}
