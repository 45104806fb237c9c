package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Each poll costs the broker CPU that the contender could have used.
const pollInterval = 20 * time.Millisecond

// A run is one contender on one workload, with its own topics, group and folder.
type run struct {
	settings
	workload    workload
	contender   contender
	in          input
	script      script
	app         string
	inputTopic  string
	outputTopic string
	dir         string

	registryURL string // if the job needs one
	kafka       *kafka
	instances   map[string]*process // those that should be running, by name
	// audit checks the output. It reads nothing until it is asked to.
	audit *audit
}

func newRun(s settings, w workload, c contender) *run {
	app := "bench-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	in := w.in
	in.seed, in.avro, in.textKeys = s.seed, w.job.avro, c.name == weirPipeline.name
	if s.shuffle {
		in.fields = shuffledOrder(s.seed)
	}
	if s.warmUp != nil {
		w.warmUp = *s.warmUp
	}
	if s.records != nil {
		w.records = *s.records
	}
	if w.memoryMiB > 0 {
		s.weirMemory = strconv.Itoa(w.memoryMiB) + "MiB"
	}
	if c.role == floor {
		w.job = copyJob
	}
	return &run{
		settings:    s,
		workload:    w,
		contender:   c,
		in:          in,
		script:      w.job.script(in),
		app:         app,
		inputTopic:  app + ".input",
		outputTopic: app + ".output",
		dir:         filepath.Join(os.TempDir(), app),
		instances:   map[string]*process{},
	}
}

// execute measures the contender, checks its output and removes what the run made. By the time
// that measure returns, the contender must have worked off all its input.
func execute[M any](ctx context.Context, r *run, measure func(context.Context, *run) (M, error)) (m M, err error) {
	if ctx.Err() != nil {
		return m, ctx.Err()
	}
	log.Printf("%s on %s", r.contender, r.workload)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	if err := os.MkdirAll(r.snapshotDir(), 0o700); err != nil {
		return m, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s on %s: %w%s", r.contender, r.workload, err, r.logTails())
		}
		err = errors.Join(err, os.RemoveAll(r.dir))
	}()

	if r.kafka, err = connect(r); err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, r.kafka.close(ctx)) }()
	if err := r.kafka.createTopics(ctx); err != nil {
		return m, err
	}
	r.audit = newAudit(r)
	if r.in.avro {
		registry := r.serveRegistry()
		defer registry.Close()
		r.registryURL = registry.URL()
	}

	m, err = measure(ctx, r)
	// Stopping it first shows that the contender adds no output as it ends.
	if err := errors.Join(err, r.stopAll()); err != nil {
		return m, err
	}
	return m, r.audit.finish(ctx)
}

// compare measures each of some contenders once, and prints a table with a row for each.
func compare[M any](ctx context.Context, s settings, w workload, able []contender,
	measure func(context.Context, *run) (M, error), header []string, row func(M) []string,
) (failures error) {
	t := table{append([]string{"Contender"}, header...)}
	for _, c := range s.among(able) {
		cells := slices.Repeat([]string{failedCell}, len(header))
		m, err := execute(ctx, newRun(s, w, c), measure)
		if failures = errors.Join(failures, err); err == nil {
			cells = row(m)
		}
		t = append(t, append([]string{c.title}, cells...))
	}
	fmt.Printf("%s%s\n", heading(w), t)
	return failures
}

// await polls until a condition holds, and fails if an instance ends meanwhile.
func (r *run) await(ctx context.Context, what string, every time.Duration, holds func() (bool, error)) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		done, err := holds()
		for _, p := range r.instances {
			err = errors.Join(p.ended(), err)
		}
		if err := errors.Join(context.Cause(ctx), err); err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		if done {
			return nil
		}
		<-ticker.C
	}
}

// awaitBacklog waits until at most n inputs are not committed yet.
func (r *run) awaitBacklog(ctx context.Context, n int) error {
	return r.await(ctx, "the input to be worked off", commitInterval, func() (bool, error) {
		backlog, _, err := r.kafka.backlog(ctx)
		return backlog <= n, err
	})
}

// alongside runs main while it repeats a step. The failure of either ends the other. When main
// succeeds, the step under way is finished, so a step must not wait without end.
func alongside(ctx context.Context, step, main func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	running, stop := context.WithCancel(ctx)
	defer stop()
	var steps sync.WaitGroup
	steps.Go(func() {
		for running.Err() == nil {
			if err := step(ctx); err != nil {
				fail(err)
			}
		}
	})
	err := main(ctx)
	if err != nil {
		fail(err)
	}
	stop()
	steps.Wait()
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return errors.Join(cause, err)
	}
	return err
}

// steadyLoad returns a step that writes the inputs that have fallen due, at so many a second.
func (r *run) steadyLoad(rate int) func(context.Context) error {
	began, first := time.Now(), r.kafka.written
	return func(ctx context.Context) error {
		time.Sleep(pollInterval)
		due := first + int(time.Since(began).Seconds()*float64(rate))
		return r.kafka.write(ctx, due-r.kafka.written)
	}
}
