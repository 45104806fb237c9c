package processor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/task"
)

// This file holds how the service lives with codecs that depend on another, such as a schema registry.

// checkRemotes fails for a codec that could never work. One whose service is down does not
// keep the job from starting, since its tasks will wait.
func (s *service) checkRemotes(ctx context.Context) error {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	groups, err := s.job.Groups(s.AppID)
	var down error
	for _, g := range groups {
		for _, port := range g.Ports {
			for _, remote := range port.Remotes() {
				switch err := remote.Check(ctx, port.Writes); {
				case errors.Is(err, codec.ErrUnavailable):
					down = err
				case err != nil:
					return usageError{fmt.Errorf("topic %q: %w", port.Topic, err)}
				}
			}
		}
	}
	if down != nil {
		s.Logger.Warn("starting without a service that a codec needs", "cause", down)
	}
	return err
}

// A stall is a task's wait for a codec's service. It processes nothing meanwhile, but is
// committed, saved and moved like any other.
type stall struct {
	tries           int
	until, warnedAt time.Time
}

// waitOut takes the result of processing, and returns it unless trying again later may mend it.
func (w *worker) waitOut(err error) error {
	const warnEvery = 30 * time.Second
	s, now := &w.stall, time.Now()
	if !errors.Is(err, codec.ErrUnavailable) || !errors.As(err, new(*task.RecordError)) {
		s.tries = 0
		return err
	}
	if now.Sub(s.warnedAt) >= warnEvery {
		s.warnedAt = now
		w.service.Logger.Warn("a task is waiting for a service that a codec needs", "task", w.String(), "cause", err)
	}
	s.tries++
	s.until = now.Add(backoff(s.tries))
	return nil
}
