package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"
)

const quietSpell = 5 * commitInterval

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
// often than it was told to saves work by it.
func (m measurement) commitMillis() float64 { return 1000 * m.wall.Seconds() / m.commits }

func (m measurement) String() string {
	return fmt.Sprintf("%s records per CPU-second, %s per second, %.0f ms per commit, %.0f MiB",
		grouped(m.perCPUSecond()), grouped(m.perSecond()), m.commitMillis(), m.peakMiB())
}

// workOff measures the contender on the next n inputs. They are written in one
// transaction, so that they all appear at its commit and the generator is idle from then on.
func (r *run) workOff(ctx context.Context, p *process, n int) (measurement, error) {
	k, m := r.kafka, measurement{records: n}
	if err := k.writeBacklog(ctx, n); err != nil {
		return m, err
	}
	before, err := takeSample(ctx, k, p)
	if err != nil {
		return m, err
	}
	if err := k.releaseBacklog(ctx); err != nil {
		return m, err
	}
	after, err := awaitOutput(ctx, k, p, before.committed+int64(m.records))
	if err != nil {
		return m, err
	}
	m.wall = after.time.Sub(before.time)
	m.cpu = after.cpu - before.cpu
	// Each commit leaves a marker, which takes an offset, in every partition that it wrote to.
	m.commits = float64(after.committed-before.committed-int64(m.records)) / float64(r.workload.partitions)
	m.peakRSS, err = p.peakRSS()
	return m, err
}

// A sample is a contender's progress at one moment.
type sample struct {
	time      time.Time
	cpu       time.Duration
	committed int64 // offsets of output, over all partitions
}

func takeSample(ctx context.Context, k *kafka, p *process) (sample, error) {
	committed, err := k.listOffsets(ctx, k.admin.ListCommittedOffsets, k.run.outputTopic)
	if err != nil {
		return sample{}, err
	}
	cpu, err := p.cpuTime()
	return sample{time.Now(), cpu, committed.sum()}, err
}

// awaitOutput returns the moment at which the last of the output was committed.
//
// It watches the output, as Flink commits its input offsets up to ten seconds after. Markers take
// offsets too, so reaching the target only shows that the end is near. The end is the last change
// before a quiet spell with no transaction open.
func awaitOutput(ctx context.Context, k *kafka, p *process, target int64) (sample, error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var lastChange sample
	for {
		<-ticker.C
		now, err := takeSample(ctx, k, p)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return now, fmt.Errorf("with %d of %d offsets of output committed: %w", lastChange.committed, target, err)
		}
		if now.committed != lastChange.committed {
			lastChange = now
		}
		if now.committed < target || now.time.Sub(lastChange.time) < quietSpell {
			continue
		}
		written, err := k.outputEnds(ctx)
		if err != nil || written.sum() == now.committed {
			return lastChange, err
		}
	}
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
