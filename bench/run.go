package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	// A JVM throws compiled code away when it first meets a path, such as going idle or waking.
	// Warming up in several backlogs gets that over before the measured one.
	warmUpBacklogs = 3
	// Each poll costs the broker CPU that the contender could have used.
	pollInterval = 20 * time.Millisecond
	quietSpell   = 5 * commitInterval
)

// A run is one contender on one workload, with its own topics, group and folder.
type run struct {
	settings
	workload    workload
	contender   contender
	in          input
	app         string
	inputTopic  string
	outputTopic string
	dir         string
}

// A measurement is what it took to work off one backlog.
type measurement struct {
	records   int
	cpu, wall time.Duration
	commits   float64
	peakRSS   int64
	// restart is the time from starting again after a kill to the first commit.
	restart time.Duration
}

func newRun(s settings, w workload, c contender) *run {
	app := "bench-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	return &run{
		settings:    s,
		workload:    w,
		contender:   c,
		in:          input{seed: s.seed, keys: w.keys},
		app:         app,
		inputTopic:  app + ".input",
		outputTopic: app + ".output",
		dir:         filepath.Join(os.TempDir(), app),
	}
}

// execute measures the contender, checks its output and removes what the run made.
func (r *run) execute(ctx context.Context) (m measurement, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	output, err := os.Create(filepath.Join(r.dir, "log"))
	if err != nil {
		return m, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\nThe contender's log ends:\n%s", err, tail(output.Name()))
		}
		err = errors.Join(err, output.Close())
	}()

	k, err := connect(r)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, k.close(ctx)) }()
	if err := k.createTopics(ctx); err != nil {
		return m, err
	}

	p, err := startProcess(r.contender.command(r), r.environment(), output)
	if err != nil {
		return m, err
	}
	inputs := r.warmUp + r.records
	m, err = r.drive(ctx, k, p)
	if err == nil && r.contender.role == product {
		inputs += restartBacklog
		p, m.restart, err = r.restart(ctx, k, p, output)
		log.Printf("  restart:  first commit after %v", m.restart.Round(time.Millisecond))
	}
	// Stopping it first shows that the contender adds no output as it ends.
	if err := errors.Join(err, p.stop()); err != nil {
		return m, err
	}
	return m, r.check(ctx, k, inputs)
}

// drive feeds the contender its warm-up, and then the backlog that counts.
func (r *run) drive(ctx context.Context, k *kafka, p *process) (measurement, error) {
	parts := min(warmUpBacklogs, r.warmUp)
	for i := range parts {
		m, err := r.workOff(ctx, k, p, r.warmUp*i/parts, r.warmUp*(i+1)/parts)
		if err != nil {
			return m, fmt.Errorf("warm up: %w", err)
		}
		log.Printf("  warm-up:  %s", m)
	}
	m, err := r.workOff(ctx, k, p, r.warmUp, r.warmUp+r.records)
	if err != nil {
		return m, fmt.Errorf("measure: %w", err)
	}
	log.Printf("  measured: %s", m)
	return m, nil
}

// workOff measures the contender on the inputs from first up to end. They are written in one
// transaction, so that they all appear at its commit and the generator is idle from then on.
func (r *run) workOff(ctx context.Context, k *kafka, p *process, first, end int) (measurement, error) {
	m := measurement{records: end - first}
	if err := k.writeBacklog(ctx, first, end); err != nil {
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
	committed, err := k.outputOffsets(ctx, k.admin.ListCommittedOffsets)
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
		written, err := k.outputOffsets(ctx, k.admin.ListEndOffsets)
		if err != nil || written == now.committed {
			return lastChange, err
		}
	}
}

func (r *run) check(ctx context.Context, k *kafka, inputs int) error {
	newModel := r.workload.model
	if r.contender.role == floor {
		newModel = newCopyModel
	}
	c := newChecker(r.in, r.workload.partitions, newModel(r.in))
	if err := k.readOutput(ctx, c.add); err != nil {
		return err
	}
	return c.finish(inputs)
}

func tail(path string) string {
	const limit = 4000
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-limit):])
}
