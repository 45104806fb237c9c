package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	quietSpell = 5 * commitInterval
	// stall is how long a contender may owe output and commit none, before it is taken to have lost it.
	stall = time.Minute
)

// A measurement is what it took to work off one backlog.
type measurement struct {
	records   int
	cpu, wall time.Duration
	commits   float64
	peakRSS   int64
}

func (m measurement) perCPUSecond() float64 { return float64(m.records) / m.cpu.Seconds() }
func (m measurement) perSecond() float64    { return float64(m.records) / m.wall.Seconds() }
func (m measurement) peakMiB() float64      { return mib(m.peakRSS) }

// commitMillis is the commit interval that the contender kept to in fact. One that commits less
// often than it was told to saves work by it. It is 0 if the output is too sparse to tell.
func (m measurement) commitMillis() float64 {
	if m.commits <= 0 {
		return 0
	}
	return 1000 * m.wall.Seconds() / m.commits
}

func (m measurement) String() string {
	return fmt.Sprintf("%s records per CPU-second, %s per second, %.0f ms per commit, %.0f MiB",
		grouped(m.perCPUSecond()), grouped(m.perSecond()), m.commitMillis(), m.peakMiB())
}

// workOff measures the contender on the next n inputs. They are written in one
// transaction, so that they all appear at its commit and the generator is idle from then on.
func (r *run) workOff(ctx context.Context, p *process, n int) (measurement, error) {
	k, m := r.kafka, measurement{records: n}
	outputs, err := k.writeBacklog(ctx, n)
	if err != nil {
		return m, err
	}
	before, err := takeSample(ctx, k, p)
	if err != nil {
		return m, err
	}
	if err := k.releaseBacklog(ctx); err != nil {
		return m, err
	}
	var after sample
	if r.workload.job.sparse {
		after, err = countOutput(ctx, k, p, before.committed, outputs)
	} else if after, err = awaitOutput(ctx, k, p, before.committed.sum()+int64(outputs)); err == nil {
		// Each commit leaves a marker, which takes an offset, in every partition that it wrote to.
		m.commits = float64(after.committed.sum()-before.committed.sum()-int64(outputs)) / float64(r.workload.partitions)
	}
	if err != nil {
		return m, err
	}
	m.wall = after.time.Sub(before.time)
	m.cpu = max(after.cpu-before.cpu, cpuTick)
	m.peakRSS, err = p.peakRSS()
	return m, err
}

// A sample is a contender's progress at one moment.
type sample struct {
	time      time.Time
	cpu       time.Duration
	committed offsets // of the output
}

func takeSample(ctx context.Context, k *kafka, p *process) (sample, error) {
	committed, err := k.listOffsets(ctx, k.admin.ListCommittedOffsets, k.run.outputTopic)
	if err != nil {
		return sample{}, err
	}
	cpu, err := p.cpuTime()
	return sample{time.Now(), cpu, committed}, err
}

// awaitOutput returns the moment at which the last of the output was committed.
//
// It watches the output, as Flink commits its input offsets up to ten seconds after. Markers take
// offsets too, so reaching the target only shows that the end is near. The end is the last change
// before a quiet spell with no transaction open.
func awaitOutput(ctx context.Context, k *kafka, p *process, target int64) (sample, error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	lastChange := sample{time: time.Now()}
	for {
		<-ticker.C
		now, err := takeSample(ctx, k, p)
		if err := errors.Join(err, ctx.Err(), stalled(lastChange.time)); err != nil {
			return now, fmt.Errorf("with %d of %d offsets of output committed: %w", lastChange.committed.sum(), target, err)
		}
		committed := now.committed.sum()
		if committed != lastChange.committed.sum() {
			lastChange = now
		}
		if committed < target || now.time.Sub(lastChange.time) < quietSpell {
			continue
		}
		written, err := k.outputEnds(ctx)
		if err != nil || written.sum() == committed {
			return lastChange, err
		}
	}
}

// countOutput returns the moment at which so many more outputs had been committed. It is for sparse
// output, whose offsets may be mostly markers, and which costs the broker little to serve.
func countOutput(ctx context.Context, k *kafka, p *process, from offsets, outputs int) (sample, error) {
	r, err := k.newReader(from)
	if err != nil {
		return sample{}, err
	}
	defer r.client.Close()
	for seen, lastChange := 0, time.Now(); seen < outputs; {
		err := r.poll(ctx, func(*kgo.Record) error {
			seen, lastChange = seen+1, time.Now()
			return nil
		})
		if err := errors.Join(err, p.ended(), stalled(lastChange)); err != nil {
			return sample{}, fmt.Errorf("with %d of %d outputs committed: %w", seen, outputs, err)
		}
	}
	return takeSample(ctx, k, p)
}

func stalled(since time.Time) error {
	if time.Since(since) > stall {
		return fmt.Errorf("no output for %v", stall)
	}
	return nil
}

// fill starts an instance and gives it one input for each key.
func (r *run) fill(ctx context.Context) (*process, error) {
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return nil, err
	}
	m, err := r.workOff(ctx, p, r.in.keys)
	if err != nil {
		return nil, fmt.Errorf("fill the state: %w", err)
	}
	log.Printf("  fill: %s", m)
	return p, nil
}
