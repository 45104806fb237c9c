package processor

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// This file holds what a loop shows of itself to the probes, the metrics and the log.

// progress is the pace at which an instance's replicas catch up.
type progress struct {
	// done counts the offsets that have been replayed, or covered by a download.
	done atomic.Int64

	// The rest belongs to the loop. The rate is in offsets per second.
	sampled   int64
	sampledAt time.Time
	rate      float64
	loggedAt  time.Time
}

const progressLogPeriod = 5 * time.Second

// timeLeft returns how long some offsets will take at the recent pace, if there is one.
func (p *progress) timeLeft(offsets int64, now time.Time) (_ time.Duration, known bool) {
	done := p.done.Load()
	if elapsed := now.Sub(p.sampledAt); offsets == 0 {
		p.sampled, p.sampledAt, p.loggedAt, p.rate = done, now, now, 0
		return 0, true
	} else if elapsed >= time.Second {
		rate := float64(done-p.sampled) / elapsed.Seconds()
		if p.rate > 0 {
			rate = 0.7*p.rate + 0.3*rate
		}
		p.sampled, p.sampledAt, p.rate = done, now, rate
	}
	return time.Duration(math.Ceil(float64(offsets)/max(1, p.rate))) * time.Second, p.rate >= 1
}

// remaining returns how many offsets the replica is known to lack.
func (r *replica) remaining() int64 {
	return max(0, r.target.Load()-r.reached.Load()-r.fetched.Load())
}

type phase string

const (
	phaseRunning   phase = "running"
	phaseRestoring phase = "restoring"
	phaseWarming   phase = "warming"
	phaseStandby   phase = "standby"
)

var phases = []phase{phaseRunning, phaseRestoring, phaseWarming, phaseStandby}

// A status is a loop's replicas, by phase.
type status struct {
	tasks, remaining map[phase]int64
	cached           int
	snapshotAge      time.Duration
	// secondsLeft is for those that are restoring or warming. It is NaN until there is a pace.
	secondsLeft float64
}

func (l *loop) status(now time.Time) status {
	s := status{tasks: map[phase]int64{}, remaining: map[phase]int64{}}
	add := func(r *replica, p phase) { s.tasks[p], s.remaining[p] = s.tasks[p]+1, s.remaining[p]+r.remaining() }
	for _, w := range l.workers {
		if w.activity == restoring {
			add(w.replica, phaseRestoring)
			continue
		}
		s.tasks[phaseRunning]++
		s.cached += w.cached
		if oldest := w.snapshotter.oldest(); !oldest.IsZero() {
			s.snapshotAge = max(s.snapshotAge, now.Sub(oldest))
		}
	}
	for _, standby := range *l.standbys.Load() {
		add(standby.replica, standby.phase())
	}
	return s
}

func (l *loop) publish(now time.Time) {
	s := l.status(now)
	offsets, estimate := s.remaining[phaseRestoring]+s.remaining[phaseWarming], "unknown"
	s.secondsLeft = math.NaN()
	if left, known := l.progress.timeLeft(offsets, now); known {
		s.secondsLeft, estimate = left.Seconds(), left.String()
	}
	if now.Sub(l.progress.loggedAt) >= progressLogPeriod {
		l.progress.loggedAt = now
		l.Logger.Info("catching up", "restoring", s.tasks[phaseRestoring], "warming", s.tasks[phaseWarming], "offsets_left", offsets, "time_left", estimate)
	}
	l.metrics.show(s)
	if now.Sub(l.shownAt) > 200*time.Millisecond {
		l.shownAt = now
		l.router.SetTasks(l.listTasks(now))
	}

	switch {
	case len(*l.members.declined.Load()) > 0:
		l.notReady.Store("the job lacks a stored state")
	case s.tasks[phaseRestoring] > 0:
		l.notReady.Store(fmt.Sprintf("restoring %d of %d tasks; time left: %s", s.tasks[phaseRestoring], len(l.workers), estimate))
	// A rolling deployment must not go on to stop the instance with the only warm copies.
	case !l.warmedUp:
		l.notReady.Store(fmt.Sprintf("warming up %d tasks; time left: %s", len(l.members.verdict.Awaited), estimate))
	case !l.members.active && now.Sub(l.heldAt) > l.SessionTimeout:
		l.notReady.Store("joining the group")
	default:
		l.notReady.Store("")
	}
}
