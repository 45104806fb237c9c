package faults

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

func newKeeper(t *testing.T, partitions int32, env ...string) *app {
	a := newApp(t, keeper, partitions, env...)
	a.env = append(a.env, "RULES="+a.Topic("rules", 2))
	return a
}

// tell sends the same order under each of n keys.
func (a *app) tell(keys int, do string, n int64) {
	var records []*kgo.Record
	for key := range keys {
		records = append(records, a.record(strconv.Itoa(key), n, do))
	}
	a.Produce(records...)
}

// answered shows that each of n keys has had exactly these answers.
func (a *app) answered(keys int, want ...string) {
	a.t.Helper()
	got := map[string][]string{}
	for _, r := range a.Committed(a.out) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	for key, answers := range got {
		if !slices.Equal(answers, want) {
			a.t.Fatalf("key %s got %d answers, not %d: %.200s", key, len(answers), len(want), fmt.Sprint(answers))
		}
	}
	if len(got) != keys {
		a.t.Fatalf("%d keys of %d were answered", len(got), keys)
	}
}

// held returns how many entries a state's changelog comes to.
func (a *app) held(state string) int {
	live := map[string]bool{}
	for _, r := range a.Committed(a.App + "-" + state + "-changelog") {
		entry := fmt.Sprint(r.Partition, " ", string(r.Key))
		if live[entry] = true; r.Value == nil {
			delete(live, entry)
		}
	}
	return len(live)
}

func TestAListAndAMapOfAHundredThousand(t *testing.T) {
	const size = 100_000
	a := newKeeper(t, 1, "WEIR_MEMORY_LIMIT=146MiB", "GOMEMLIMIT=")
	a.binary = plainKeeper
	dir := t.TempDir()
	p := a.start(dir)
	for start := range int64(2) {
		var records []*kgo.Record
		for n := range int64(size / 2) {
			records = append(records, a.record("0", start*size/2+n+1, "add"))
		}
		a.Produce(records...)
		a.drain(p)
		p.Stop()
		p = a.start(dir)
	}
	a.tell(1, "read", 0) // from RocksDB
	a.drain(p)
	p.Stop()
	a.tell(1, "read", 0) // from the changelog
	a.drain(a.start(t.TempDir(), "WEIR_STATE_BACKEND=memory"))
	a.answered(1, slices.Repeat([]string{"100000 elements, 100000 in order, 100000 entries"}, 2)...)

	// Each append wrote one small record, whatever came before it.
	for _, state := range []string{"list", "map"} {
		log := a.Committed(a.App + "-" + state + "-changelog")
		if len(log) != size || slices.ContainsFunc(log, func(r *kgo.Record) bool { return len(r.Key)+len(r.Value) > 32 }) {
			t.Errorf("the %s's changelog has %d records, or a large one", state, len(log))
		}
	}
}

func TestTimersFireOnceAfterTheirTaskMoves(t *testing.T) {
	a := newKeeper(t, 4, "WEIR_SESSION_TIMEOUT=6s")
	first := a.start(t.TempDir())
	first.AwaitTasks(4)
	at := time.Now().Add(5 * time.Second).UnixMilli()
	a.tell(100, "wake", at)
	a.drain(first)
	first.Kill()

	second := a.start(t.TempDir())
	second.Await("the timers", func() bool { return a.held("wall") == 0 })
	second.Stop()
	third := a.start(t.TempDir())
	third.AwaitTasks(4)
	third.Stop()
	a.answered(100, fmt.Sprint("fired ", at))
	if n := a.held("list"); n > 0 {
		t.Errorf("%d elements were not freed", n)
	}
}

func TestFrozenWithOnlyTimersToFire(t *testing.T) {
	a := newKeeper(t, 4, "WEIR_SESSION_TIMEOUT=6s")
	proxy := a.Proxy()
	victim, other := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address), a.start(t.TempDir())
	victim.AwaitTasks(2)
	other.AwaitTasks(2)
	at := time.Now().Add(8 * time.Second).UnixMilli()
	a.tell(100, "wake", at)
	a.drain(victim)
	victim.Freeze()
	other.Await("the timers", func() bool { return a.held("wall") == 0 })

	tried := deafUntilItCommits(proxy)
	victim.Thaw()
	victim.Await("its commit", tried.Load)
	victim.Await("the instance to notice", func() bool { return victim.Metric("weir_recoveries_total") > 0 })
	victim.AwaitTasks(2)
	a.answered(100, fmt.Sprint("fired ", at))
}

// deafUntilItCommits keeps an instance from hearing of the group until it has tried
// to commit, and tells whether it has.
func deafUntilItCommits(proxy *rig.Proxy) *atomic.Bool {
	var tried atomic.Bool
	proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
		if key == kmsg.Heartbeat && !tried.Load() {
			return false
		}
		if forward(); key == kmsg.TxnOffsetCommit {
			tried.Store(true)
		}
		return true
	})
	return &tried
}

func TestAMillionTimersFallDueAtOnce(t *testing.T) {
	// They do not fit in the cache, and the instance is killed while they fire.
	a := newKeeper(t, 1, "WEIR_MEMORY_LIMIT=128MiB", "GOMEMLIMIT=")
	a.binary = plainKeeper
	dir := t.TempDir()
	p := a.start(dir)
	a.tell(1000, "many alarms", 1000)
	a.tell(1, "tick", 5000)
	p.Await("some to fire", func() bool { return p.Metric("weir_output_records_total") > 100_000 })
	aborts := p.Metric("weir_aborts_total")
	p.Kill()

	p = a.start(dir)
	a.tell(1000, "alarm", 6000)
	a.tell(1, "tick", 7000)
	a.drain(p)
	if aborts += p.Metric("weir_aborts_total"); aborts > 0 {
		t.Errorf("%d transactions aborted", aborts)
	}
	p.Stop()
	var want []string
	for at := 1000; at < 2000; at++ {
		want = append(want, fmt.Sprint("fired ", at))
	}
	a.answered(1000, append(want, "fired 6000")...)
}

func TestARecordFromTheFutureChangesNothingElse(t *testing.T) {
	a := newKeeper(t, 1)
	a.tell(1, "alarm", 2000)
	bad := badRecord{a.record("0", time.Now().AddDate(1, 0, 0).UnixMilli(), "tick"), "over an hour ahead"}
	a.Produce(bad.Record)
	a.tell(1, "rule", 0)
	a.tell(1, "tick", 2001)
	a.tell(1, "alarm", 3000)
	a.tell(1, "tick", 2500)
	a.drain(a.start(t.TempDir()))
	a.answered(1, "rule 0", "fired 2000")
	a.verifyDeadLetters([]badRecord{bad})
}

func TestEveryTaskAppliesABroadcastOnceAndBeforeItsInput(t *testing.T) {
	a := newKeeper(t, 4)
	rules := a.Client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.TransactionalID(a.App+"-rules"), kgo.TransactionTimeout(5*time.Minute))
	write := func(n int) {
		rig.Check(t, rules.BeginTransaction())
		for range n {
			rules.Produce(a.Context(), &kgo.Record{Topic: a.App + "-rules", Key: []byte("r"), Value: []byte("1")}, nil)
		}
		rig.Check(t, rules.Flush(a.Context()))
	}
	end := func(how kgo.TransactionEndTry) { rig.Check(t, rules.EndTransaction(a.Context(), how)) }

	// The input is there first, and the rules are not even committed when the tasks open.
	a.tell(20, "rule", 0)
	write(5000)
	dir := t.TempDir()
	p := a.start(dir)
	p.Await("the positions", func() bool { return p.Metric("weir_commits_total") > 0 })
	end(kgo.TryCommit)
	a.drain(p)

	write(7)
	end(kgo.TryAbort)
	write(3)
	end(kgo.TryCommit)
	p.Await("the change to reach every task", func() bool { return p.Metric("weir_input_records_total") == 20+4*5003 })
	a.tell(20, "rule", 0)
	a.drain(p)
	p.Kill()

	write(2)
	end(kgo.TryCommit)
	a.tell(20, "rule", 0)
	a.drain(a.start(dir))
	a.answered(20, "rule 5000", "rule 5003", "rule 5005")
}

func TestAUnionShowsEveryTasksListAndIsNotWrittenBack(t *testing.T) {
	a := newKeeper(t, 3)
	for round := range int64(3) {
		p := a.start(t.TempDir())
		p.AwaitTasks(3)
		a.tell(20, "share", round)
		a.tell(20, "union", 0)
		a.drain(p)
		p.Stop()
	}
	a.answered(20, "[]", "[0 0 0]", "[1 1 1]")
}
