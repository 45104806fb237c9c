package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// A scenario is something that befalls instances which are keeping up with their input.
type scenario struct {
	name, title string
	instances   []string
	deployment  deployment
	play        func(*trial, context.Context) (outcome, error)
	// versus names the peer's scenario to compare with, if that is another.
	versus string
}

var alone, pair = []string{firstInstance}, []string{firstInstance, secondInstance}

// In this order, each leaves on disk most of what the next one starts from.
var scenarios = []scenario{
	{name: "restart", title: "SIGKILL, disk kept", instances: alone, play: (*trial).keepDisk},
	{name: "snapshot", title: "Disk lost, with snapshots", instances: alone, deployment: deployment{snapshots: true}, play: (*trial).loseDiskWithSnapshots, versus: "restore"},
	{name: "restore", title: "Disk lost, no snapshots", instances: alone, play: (*trial).loseDisk},
	{name: "scale-out", title: "An instance is added", instances: alone, play: (*trial).scaleOut},
	{name: "failover", title: "Failover to standbys", instances: pair, deployment: deployment{standbys: 1}, play: (*trial).failOver},
}

func (s scenario) String() string { return s.name }

// An outcome is how long a scenario held up the output.
type outcome struct {
	// first and every are the times until one task had committed again, and until all had. Where
	// nothing dies, first is 0 and every is the longest that a partition went without a commit.
	first, every time.Duration
	remark       string
}

func (o outcome) String() string {
	return fmt.Sprintf("first task %.2f s, every partition %.2f s. %s", o.first.Seconds(), o.every.Seconds(), o.remark)
}

func (t *trial) keepDisk(ctx context.Context) (outcome, error) {
	if err := t.kill(firstInstance); err != nil {
		return outcome{}, err
	}
	return t.revive(ctx)
}

func (t *trial) loseDisk(ctx context.Context) (outcome, error) {
	if err := errors.Join(t.kill(firstInstance), os.RemoveAll(t.stateDir(firstInstance))); err != nil {
		return outcome{}, err
	}
	return t.revive(ctx)
}

// revive times an instance that was killed from its next start.
func (t *trial) revive(ctx context.Context) (outcome, error) {
	// A commit of the dead process may still be on its way, but its outputs lie before the marks.
	marks, err := t.kafka.outputEnds(ctx)
	if err != nil {
		return outcome{}, err
	}
	began := time.Now()
	p, err := t.start(firstInstance, t.deployment)
	if err != nil {
		return outcome{}, err
	}
	times, err := t.awaitCommits(ctx, marks)
	if err != nil {
		return outcome{}, err
	}
	o := outcome{first: earliest(times).Sub(began), every: latest(times).Sub(began)}
	if t.contender.role == product {
		replayed, err := p.metric(ctx, "restore_records_total")
		o.remark = grouped(replayed) + " records replayed."
		return o, err
	}
	return o, nil
}

// loseDiskWithSnapshots strikes halfway between snapshots, as a loss does on average.
func (t *trial) loseDiskWithSnapshots(ctx context.Context) (outcome, error) {
	p, began := t.instances[firstInstance], time.Now()
	var age float64
	err := t.await(ctx, "a snapshot of every task", commitInterval, func() (_ bool, err error) {
		taken, takenErr := p.metric(ctx, "snapshots_total")
		waited := time.Since(began).Seconds()
		age, err = p.metric(ctx, "snapshot_age_seconds")
		// Once the oldest change in no snapshot is younger than this wait, every task has a snapshot.
		return taken > 0 && age < waited && age >= t.recovery.snapshotInterval.Seconds()/2, errors.Join(takenErr, err)
	})
	if err != nil {
		return outcome{}, err
	}
	o, err := t.loseDisk(ctx)
	o.remark += fmt.Sprintf(" The oldest snapshot was %.0f s behind.", age)
	return o, err
}

func (t *trial) scaleOut(ctx context.Context) (outcome, error) {
	if err := os.RemoveAll(t.stateDir(secondInstance)); err != nil {
		return outcome{}, err
	}
	began := time.Now()
	if _, err := t.start(secondInstance, t.deployment); err != nil {
		return outcome{}, err
	}
	if err := t.awaitSpread(ctx); err != nil {
		return outcome{}, err
	}
	return outcome{every: t.arrivals.longestGap(began), remark: fmt.Sprintf("Evenly spread after %.1f s.", time.Since(began).Seconds())}, nil
}

func (t *trial) failOver(ctx context.Context) (outcome, error) {
	if err := t.awaitStandbys(ctx); err != nil {
		return outcome{}, err
	}
	var lost share
	err := t.await(ctx, "a stable group", pollInterval, func() (_ bool, err error) {
		lost, err = t.kafka.share(ctx, secondInstance)
		return len(lost.partitions) > 0, err
	})
	if err != nil {
		return outcome{}, err
	}
	killed := time.Now()
	if err := t.kill(secondInstance); err != nil {
		return outcome{}, err
	}

	// The last poll that finds the instance whole gives both the start and the marks. The survivor
	// commits all along, so earlier marks would miss a pause of its own tasks.
	var noticed time.Time
	var marks offsets
	err = t.await(ctx, "the group to notice", pollInterval, func() (bool, error) {
		now := time.Now()
		ends, endsErr := t.kafka.outputEnds(ctx)
		s, err := t.kafka.share(ctx, secondInstance)
		if s.members == lost.members || marks == nil {
			noticed, marks = now, ends
		}
		return s.members < lost.members, errors.Join(endsErr, err)
	})
	if err != nil {
		return outcome{}, err
	}
	times, err := t.awaitCommits(ctx, marks)
	if err != nil {
		return outcome{}, err
	}
	var moved []time.Time
	for _, partition := range lost.partitions {
		moved = append(moved, times[partition])
	}
	return outcome{
		first: earliest(moved).Sub(noticed), every: latest(times).Sub(noticed),
		remark: fmt.Sprintf("%.1f s from the kill.", latest(times).Sub(killed).Seconds()),
	}, nil
}

// awaitStandbys waits until every task has a standby that has caught up.
func (t *trial) awaitStandbys(ctx context.Context) error {
	return t.await(ctx, "the standbys to catch up", quietSpell, func() (bool, error) {
		var standbys float64
		for _, p := range t.instances {
			n, err := p.metric(ctx, `tasks{phase="standby"}`)
			if err != nil {
				return false, err
			}
			standbys += n
		}
		return int(standbys) == t.workload.partitions, nil
	})
}

func earliest(times []time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
func latest(times []time.Time) time.Time   { return slices.MaxFunc(times, time.Time.Compare) }
