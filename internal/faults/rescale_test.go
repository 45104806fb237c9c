package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

func (a *app) rescale(args ...string) *rig.Process {
	return a.command(append([]string{"rescale", "--yes"}, args...)...)
}

// awaitOutputs waits for all that the model has. After a rescale, the input's lag does not tell.
func (a *app) awaitOutputs(p *rig.Process) {
	a.t.Helper()
	n := 0
	for _, outputs := range a.want {
		n += len(outputs)
	}
	p.Await("all the outputs", func() bool { return len(a.Committed(a.out)) >= n })
	a.verify()
}

// Each key has a backlog from before the growth and another from after, which must stay in order.
func TestRescaleFollowsAGrownInput(t *testing.T) {
	for hash, backend := range map[string]string{"murmur2": "rocksdb", "crc32": "memory"} {
		t.Run(hash, func(t *testing.T) {
			a := newApp(t, ledger, 2, "WEIR_STATE_BACKEND="+backend, "WEIR_SNAPSHOT_URL=file://"+t.TempDir(), quickSnapshots)
			feed := func() {
				records := a.batch(3000)
				for i, r := range records {
					// With murmur2, even timestamps that tell nothing must do.
					if hash == "murmur2" {
						r.Timestamp = time.UnixMilli(int64(1000 + i%7))
					}
				}
				a.produceBy(hash, append(records, a.counted("0", "clear"))...)
			}
			dir := t.TempDir()
			feed()
			a.run(dir, 0)
			a.rescale().Exits(0, "nothing to rescale")

			for _, partitions := range []int{5, 7} {
				feed()
				a.Grow(a.in, partitions)
				feed()
				a.start(dir).Exits(1, "run the command rescale")
				a.command("rescale").Exits(0, fmt.Sprintf("become %d", partitions), "add --yes")
				a.rescale("--json").Exits(0, fmt.Sprintf(`"to":%d}],"done":true`, partitions))

				p, other := a.start(dir), a.start(t.TempDir())
				feed()
				a.awaitOutputs(p)
				p.Stop()
				other.Stop()
			}
			if n := a.held("totals"); n != len(a.state) {
				t.Errorf("the changelog has %d keys, not %d", n, len(a.state))
			}
		})
	}
}

// crashUntilDone kills the command at the end of its first, second or third transaction, which
// is committed or else left open, and runs it again.
func (a *app) crashUntilDone(args ...string) (crashes int) {
	env := a.env
	defer func() { a.env = env }()
	for ; ; crashes++ {
		proxy := a.Proxy()
		a.env = append(slices.Clip(env), "WEIR_BROKERS="+proxy.Address)
		commits := crashes%2 == 0
		crash := proxy.At(kmsg.EndTxn, 1+int64(crashes/2%3), func(_ kmsg.Key, _ []byte, forward func()) bool {
			if commits {
				forward()
			}
			proxy.Set(func(kmsg.Key, []byte, func()) bool { return false })
			return false
		})
		p := a.rescale(args...)
		rig.Eventually(a.t, "a crash or the end", func() bool { return crash() || p.Exited() })
		if !crash() {
			p.Exits(0)
			return crashes
		}
		p.Kill()
		a.emptyGroup()
		if crashes == 4 {
			a.env = env
			a.start(a.t.TempDir()).Exits(1, "run the command rescale again")
		}
	}
}

// emptyGroup spares a test the session timeout of a member that it has killed.
func (a *app) emptyGroup() {
	groups, err := a.Admin.DescribeGroups(a.Context(), a.App)
	rig.Check(a.t, err)
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = a.App
	for _, m := range groups[a.App].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	_, err = leave.RequestWith(a.Context(), a.Client())
	rig.Check(a.t, err)
}

func TestRescaleResumesAfterCrashes(t *testing.T) {
	a := newApp(t, stock, 2)
	a.run(t.TempDir(), 2000)
	a.feed(1000)
	a.Grow(a.in, 3)
	a.feed(1000)
	if n := a.crashUntilDone(); n < 6 {
		t.Errorf("it took only %d crashes", n)
	}
	p := a.start(t.TempDir())
	a.feed(1000)
	a.awaitOutputs(p)
}

func TestRescaleSplitsEveryKindOfState(t *testing.T) {
	const keys = 40
	a := newKeeper(t, 2)
	a.Produce(&kgo.Record{Topic: a.App + "-rules", Key: []byte("r"), Value: []byte("5")})
	p := a.start(t.TempDir())
	for n := range int64(3) {
		a.tell(keys, "add", n+1)
	}
	a.tell(keys, "alarm", 50)
	a.tell(keys, "collect", 9)
	a.drain(p)
	p.Stop()

	a.Grow(a.in, 5)
	a.rescale().Exits(0, "2 tasks of "+a.in+" become 5")
	perTask := make([]int, 5)
	for _, r := range a.Committed(a.App + "-union-changelog") {
		if perTask[r.Partition]++; r.Value == nil {
			perTask[r.Partition] -= 2
		}
	}
	if !slices.Equal(perTask, []int{8, 8, 8, 8, 8}) {
		t.Errorf("the operator list is split as %v", perTask)
	}

	p = a.start(t.TempDir())
	a.tell(keys, "add", 4)
	a.tell(keys, "read", 0)
	a.tell(keys, "rule", 0)
	a.tell(keys, "union", 0)
	a.tell(keys, "tick", 100)
	p.Await("the answers", func() bool { return len(a.Committed(a.out)) >= 4*keys })
	a.answered(keys, "4 elements, 4 in order, 4 entries", "rule 5", "["+strings.TrimSpace(strings.Repeat("9 ", keys))+"]", "fired 50")
}

func TestRescaleGivesRekeyedStateMoreTasks(t *testing.T) {
	h := newHourly(t, 2, ", idle_after: 1s")
	records := slices.Concat(h.sales(0, 0, 3000), h.sales(1, 0, 3000))
	half := func(second bool) []*kgo.Record {
		return slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return slices.Index(records, r)%3000 >= 1500 != second })
	}
	h.produceBy("by hand", half(false)...)
	proxy := h.Proxy()
	p := h.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	p.Await("some windows", func() bool { return p.Metric("weir_output_records_total") > 3000 })
	// The second half gets as far as the internal topic.
	h.slowFetches(proxy, h.App+"-minutes-rekey", time.Second)
	h.produceBy("by hand", half(true)...)
	h.drain(p)
	p.Kill()
	if h.emptyGroup(); h.Lag(h.App+"-minutes-rekey") < 1000 {
		t.Fatal("nothing waits in the internal topic")
	}

	h.crashUntilDone("--tasks", "3")
	p = h.start(t.TempDir())
	p.AwaitTasks(2 + 3)
	h.produceBy("by hand", h.closing(0, hour))
	h.emits(p, h.answer())
}

func TestRescaleDoesNotOpenAClosedWindowAgain(t *testing.T) {
	a := newApp(t, stock, 2)
	a.use("{source: {topic: $IN, time: value}, steps: [window: {name: w, tumbling: 1s, late: $OUT, fields: {n: count()}}], sink: {topic: $OUT}}")
	at := func(ms string) *kgo.Record { return &kgo.Record{Topic: a.in, Key: []byte("k"), Value: []byte(ms)} }
	a.Produce(at("1"), at("2"), at("1500"))
	a.run(t.TempDir(), 0)
	a.Grow(a.in, 3)
	a.rescale().Exits(0, "Done")
	a.Produce(at("3"))
	a.emits(a.start(t.TempDir()), []string{`k {"n":2,"window_start":0,"window_end":1000}`, "k 3"})
}
