package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// restartBacklog is long enough for the kill to come in the middle of it.
const restartBacklog = 1_000_000

// restart kills the contender while it works, starts it again on the same folder, and returns
// the new process and how long that took to make its first commit.
func (r *run) restart(ctx context.Context, k *kafka, p *process, log *os.File) (*process, time.Duration, error) {
	first := r.warmUp + r.records
	if err := k.writeBacklog(ctx, first, first+restartBacklog); err != nil {
		return p, 0, err
	}
	before, err := takeSample(ctx, k, p)
	if err != nil {
		return p, 0, err
	}
	next, err := k.nextCommit(ctx)
	if err == nil {
		err = k.releaseBacklog(ctx)
	}
	if err == nil {
		err = errors.Join(next(p), p.cmd.Process.Kill())
	}
	if err != nil {
		return p, 0, err
	}
	<-p.exited

	// A commit that was already on its way must not pass for the new process's.
	time.Sleep(quietSpell)
	if next, err = k.nextCommit(ctx); err != nil {
		return p, 0, err
	}
	began := time.Now()
	restarted, err := startProcess(r.contender.command(r), r.environment(), log)
	if err != nil {
		return p, 0, err
	}
	if err := next(restarted); err != nil {
		return restarted, 0, err
	}
	took := time.Since(began)
	_, err = awaitOutput(ctx, k, restarted, before.committed+restartBacklog)
	return restarted, took, err
}

// nextCommit returns a function that waits for the group's offsets to move from where they are now.
func (k *kafka) nextCommit(ctx context.Context) (func(*process) error, error) {
	total := func() (sum int64, err error) {
		offsets, err := k.admin.FetchOffsets(ctx, k.run.app)
		offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
		return sum, errors.Join(err, offsets.Error())
	}
	from, err := total()
	return func(p *process) error {
		for {
			now, err := total()
			if err := errors.Join(err, p.ended()); err != nil {
				return fmt.Errorf("wait for a commit: %w", err)
			}
			if now > from {
				return nil
			}
			time.Sleep(pollInterval)
		}
	}, err
}
