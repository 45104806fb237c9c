package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

func TestCleanRebalancesAbortNothing(t *testing.T) {
	a := newApp(t, stock, 6)
	first := a.start(t.TempDir())
	settled := func(tasks int, running ...*rig.Process) {
		for _, p := range running {
			a.feedUntil(fmt.Sprint(tasks, " tasks each"), func() bool { return p.Tasks("running") == tasks })
		}
		for _, p := range running {
			if n := p.Metric("weir_aborts_total") + p.Metric("weir_recoveries_total"); n > 0 {
				t.Fatalf("%d aborts and recoveries", n)
			}
		}
	}
	settled(6, first)
	second := a.start(t.TempDir())
	settled(3, first, second)
	third := a.start(t.TempDir())
	settled(2, first, second, third)
	first.Stop()
	settled(3, second, third)
	a.finish(second, third)
}

func TestRollingRestartUnderLoad(t *testing.T) {
	for _, standbys := range []string{"0", "1"} {
		t.Run(standbys+" standbys", func(t *testing.T) {
			a := newApp(t, stock, 6, "WEIR_STANDBY_REPLICAS="+standbys)
			a.keys = 20_000
			dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
			var running []*rig.Process
			for _, dir := range dirs {
				running = append(running, a.start(dir))
			}
			a.feed(20_000)
			generation := func() int {
				a.feedUntil("the group to settle", func() bool {
					return !slices.ContainsFunc(running, func(p *rig.Process) bool { return p.Tasks("running") != 2 || p.Tasks("warming") > 0 })
				})
				found := regexp.MustCompile(`generation=(\d+)`).FindAllStringSubmatch(running[0].Log(), -1)
				n, _ := strconv.Atoi(found[len(found)-1][1])
				return n
			}
			for i, p := range running {
				before := generation()
				if n := p.Metric("weir_aborts_total") + p.Metric("weir_recoveries_total"); n > 0 {
					t.Errorf("%d aborts and recoveries", n)
				}
				p.Stop()
				a.feed(5000)
				running[i] = a.start(dirs[i])
				// Leaving and joining each take one, and two more to move tasks once they are warm.
				if n := generation() - before; n > 8 {
					t.Errorf("one restart took %d rebalances", n)
				}
			}
			for _, p := range running {
				if n := p.Metric("weir_aborts_total") + p.Metric("weir_recoveries_total"); n > 0 {
					t.Errorf("%d aborts and recoveries", n)
				}
			}
			a.finish(running...)
		})
	}
}

// The first instance joins a generation whose assignment it never gets.
func TestARebalanceThatIsOvertakenDropsNothing(t *testing.T) {
	a := newApp(t, stock, 6)
	proxy := a.Proxy()
	first := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	first.AwaitTasks(6)
	var held atomic.Bool
	overtaken, release := context.WithCancel(t.Context())
	defer release()
	proxy.At(kmsg.SyncGroup, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
		held.Store(true)
		<-overtaken.Done()
		return rig.Pass(forward)
	})
	second := a.start(t.TempDir())
	a.feedUntil("the second instance", held.Load)
	third := a.start(t.TempDir())
	rig.Eventually(t, "the third instance", func() bool {
		groups, err := a.Admin.DescribeGroups(a.Context(), a.App)
		return err == nil && len(groups[a.App].Members) == 3
	})
	release()
	a.feedUntil("the tasks to move", func() bool { return second.Tasks("running") == 2 && third.Tasks("running") == 2 })
	if n := first.Metric("weir_aborts_total") + first.Metric("weir_recoveries_total"); n > 0 {
		t.Errorf("%d aborts and recoveries", n)
	}
	a.finish(first, second, third)
}

func copies(dir string) int {
	found, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*"))
	return len(found)
}

// slowFetches makes each fetch of a topic take a while, until it is told to stop.
func (a *app) slowFetches(proxy *rig.Proxy, topic string, delay time.Duration) (stop func()) {
	topics, err := a.Admin.ListTopics(a.Context(), topic)
	rig.Check(a.t, err)
	id := topics[topic].ID
	var stopped atomic.Bool
	proxy.Set(func(key kmsg.Key, request []byte, forward func()) bool {
		if key == kmsg.Fetch && !stopped.Load() && strings.Contains(string(request), string(id[:])) {
			time.Sleep(delay)
		}
		return rig.Pass(forward)
	})
	return func() { stopped.Store(true) }
}

// fill gives the application a changelog of many batches.
func (a *app) fill(p *rig.Process) {
	a.keys, a.padding = 1_000_000, strings.Repeat("-", 500)
	for range 10 {
		a.feed(2000)
		a.drain(p)
	}
}

func TestATaskMovesOnlyOnceItsReceiverHasCaughtUp(t *testing.T) {
	a := newApp(t, stock, 4, "WEIR_SESSION_TIMEOUT=6s", "WEIR_MEMORY_LIMIT=128MiB")
	dir := t.TempDir()
	first := a.start(dir)
	a.fill(first)

	proxy := a.Proxy()
	hurry := a.slowFetches(proxy, a.changelog(), time.Second)
	second := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	second.Await("its warm-up", func() bool { return second.Metric("weir_restore_records_total") > 0 })
	a.feed(500)
	a.drain(first)
	if _, reason := second.Get("/readyz"); first.Tasks("running") != 4 || second.Tasks("warming") != 2 || !strings.Contains(reason, "warming up 2 tasks") {
		t.Errorf("the tasks did not stay while it was %q", reason)
	}
	hurry()
	second.AwaitTasks(2)
	if n := strings.Count(second.Log(), " records=0 "); n != 2 {
		t.Errorf("%d tasks, not 2, had nothing left to replay", n)
	}

	first.Await("the old copies to be removed", func() bool { return copies(dir) == 2 })
	a.finish(first, second)
}

func TestAStandbyTakesOver(t *testing.T) {
	for _, backend := range []string{"rocksdb", "memory"} {
		t.Run(backend, func(t *testing.T) {
			a := newApp(t, stock, 4, "WEIR_STANDBY_REPLICAS=1", "WEIR_SESSION_TIMEOUT=6s", "WEIR_TRANSACTION_TIMEOUT=5m", "WEIR_STATE_BACKEND="+backend)
			a.keys = 5000
			proxy, victim, other := a.pair()
			a.feed(10_000)
			a.drain(victim)
			other.Await("its standbys", func() bool { return other.Tasks("standby") == 2 })

			// It dies with a transaction open, which must not hold the standbys up.
			a.feedUntil("the kill", proxy.At(kmsg.EndTxn, 1, func(kmsg.Key, []byte, func()) bool { victim.Kill(); return false }))
			before := len(other.Log())
			other.AwaitTasks(4)
			if n := strings.Count(other.Log()[before:], " records=0 "); n != 2 {
				t.Errorf("%d tasks, not 2, had nothing left to replay", n)
			}
			a.finish(other)
		})
	}
}

func TestAStandbyCoversForAnInstanceThatLostItsDisk(t *testing.T) {
	a := newApp(t, stock, 2, "WEIR_STANDBY_REPLICAS=1", "WEIR_MEMORY_LIMIT=128MiB")
	victim, other := a.start(t.TempDir(), "WEIR_INSTANCE_ID=victim"), a.start(t.TempDir())
	victim.AwaitTasks(1)
	a.keys = 1_000_000
	a.feed(230_000)
	a.drain(victim)
	other.Await("its standby", func() bool { return other.Tasks("standby") == 1 })
	victim.Kill()

	proxy := a.Proxy()
	hurry := a.slowFetches(proxy, a.changelog(), 3*time.Second)
	victim = a.start(t.TempDir(), "WEIR_INSTANCE_ID=victim", "WEIR_BROKERS="+proxy.Address)
	other.AwaitTasks(2)
	hurry()
	victim.AwaitTasks(1)
	a.feed(500)
	a.drain(victim)
	a.verify()
}

func TestALongRestoreHoldsNothingElseUp(t *testing.T) {
	a := newApp(t, stock, 2, "WEIR_SESSION_TIMEOUT=6s", "WEIR_MEMORY_LIMIT=128MiB")
	dir := t.TempDir()
	p := a.start(dir)
	a.fill(p)
	p.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(dir, "tasks", a.in, "1")))

	// The restore cannot end until the transaction does, and is slow until then.
	abort := a.intrude(1, a.changelog())
	proxy := a.Proxy()
	hurry := a.slowFetches(proxy, a.changelog(), 700*time.Millisecond)
	p = a.start(dir, "WEIR_BROKERS="+proxy.Address)
	p.Await("its progress", func() bool {
		return regexp.MustCompile(`restoring=1 .*offsets_left=[1-9]\d* time_left=\d`).MatchString(p.Log())
	})
	if p.Metric(`weir_restore_remaining_offsets{phase="restoring"}`) == 0 || p.Metric("weir_restore_remaining_seconds") <= 0 {
		t.Error("the metrics show no progress")
	}
	hurry()

	// The rebalance timeout is six sessions.
	began := time.Now()
	a.feedUntil("the rebalance timeout", func() bool {
		time.Sleep(100 * time.Millisecond) // half of this input is a backlog for later
		return time.Since(began) > 36*time.Second
	})
	if status, _ := p.Get("/healthz"); status != 200 || p.Tasks("restoring") != 1 || p.Metric("weir_input_records_total") == 0 {
		t.Error("the instance is not live, or its other task has not gone on")
	}
	second := a.start(t.TempDir())
	p.Await("a rebalance", func() bool { return strings.Count(p.Log(), "msg=assigned") > 1 })
	abort()
	second.AwaitTasks(1)
	if n := p.Metric("weir_recoveries_total"); n > 0 {
		t.Errorf("it started over %d times", n)
	}
	a.finish(p, second)
}
