package processor

import (
	"context"
	"slices"
	"sync"
	"time"
)

// This file holds the loop's side of a commit.

// A transaction is the epochs that are being committed together.
type transaction struct {
	epochs   []sealedEpoch
	sealedAt time.Time
}

// commitDue returns when the open epochs are to be sealed. A result waits for that and then for its
// transaction, so the last one's time comes off the interval, down to a half. On a backlog it does
// not: results are late anyway, and longer epochs write fewer changelog records.
func (l *loop) commitDue() time.Time {
	for _, w := range l.workers {
		if slices.ContainsFunc(w.queues, func(q queue) bool { return q.backlog }) {
			return l.lastSeal.Add(l.CommitInterval)
		}
	}
	return l.lastSeal.Add(max(l.CommitInterval-l.lastTook, l.CommitInterval/2))
}

// seal ends the open epochs and starts their commit. No task may be processing,
// and no transaction in flight.
func (l *loop) seal(ctx context.Context) {
	l.pause.Store(false)
	t := &transaction{sealedAt: time.Now()}
	for _, w := range l.workers {
		if w.sealable() {
			w.committing = true
			t.epochs = append(t.epochs, sealedEpoch{worker: w})
		}
	}
	if len(t.epochs) == 0 {
		return
	}
	var seals sync.WaitGroup
	for i := range t.epochs {
		e := &t.epochs[i]
		seals.Go(func() {
			e.worker.lock()
			defer e.worker.unlock()
			e.Epoch = e.worker.task.Seal(t.sealedAt.UnixMilli())
			e.worker.schedule()
		})
	}
	seals.Wait()

	l.inFlight, l.lastSeal = t, t.sealedAt
	fence := l.members.fence
	go func() {
		ctx, cancel := context.WithTimeout(ctx, l.TransactionTimeout)
		defer cancel()
		l.outcome <- l.producer.commit(ctx, fence, t.epochs)
	}()
}

// conclude takes the outcome of the transaction in flight.
func (l *loop) conclude(outcome error) error {
	t := l.inFlight
	if err := l.record(outcome); err != nil {
		return err
	}
	for _, e := range t.epochs {
		e.worker.committing, e.worker.untried = false, false
		e.worker.committed(e.Epoch, t.sealedAt)
		l.trimmer.committed(e)
		l.trimmer.replayed(e)
		e.Release()
	}
	return nil
}

// record counts the transaction in flight, and sizes the next by how long it took.
func (l *loop) record(outcome error) error {
	t, took := l.inFlight, time.Since(l.inFlight.sealedAt)
	l.inFlight, l.lastTook = nil, took
	// On a slow link, a full epoch would outlast the timeout on every try.
	if took > l.TransactionTimeout/4 {
		l.epochBytes = max(l.epochBytes/2, 64<<10)
	} else if took < l.TransactionTimeout/16 {
		l.epochBytes = min(l.epochBytes*2, l.budget.epoch)
	}
	if outcome != nil {
		l.metrics.aborts.Inc()
		return outcome
	}

	deadLetters := 0
	for _, e := range t.epochs {
		l.metrics.inputs.Add(float64(e.Inputs))
		l.metrics.outputs.Add(float64(e.Outputs))
		deadLetters += e.DeadLetters
	}
	l.metrics.deadLetters.Add(float64(deadLetters))
	l.metrics.commitSeconds.Observe(took.Seconds())
	l.metrics.commits.Inc()
	// The causes stay out of the log, since they may quote the records.
	if deadLetters > 0 && time.Since(l.lastAlarm) > 10*time.Second {
		l.lastAlarm = time.Now()
		l.Logger.Warn("records are being dead-lettered; the header weir.error has each cause", "topic", l.layout.deadLetters, "in_last_commit", deadLetters)
	}
	return nil
}

// settle commits all that the tasks have done.
func (l *loop) settle(ctx context.Context) error {
	l.pause.Store(true)
	quiet := func() bool { return l.busy[processing] == 0 && l.inFlight == nil }
	if err := l.await(ctx, quiet); err != nil {
		return err
	}
	l.seal(ctx)
	return l.await(ctx, quiet)
}
