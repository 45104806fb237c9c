package faults

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// The steps of a commit, each before the broker hears of it and after it has
// answered.
var commitSteps = []struct {
	request kmsg.Key
	after   bool
}{
	{kmsg.Produce, false}, {kmsg.Produce, true},
	{kmsg.TxnOffsetCommit, false}, {kmsg.TxnOffsetCommit, true},
	{kmsg.EndTxn, false}, {kmsg.EndTxn, true},
}

func TestKilledAtEachStepOfACommit(t *testing.T) {
	// With timeouts this long, the test would give up if a restart waited for either.
	a := newApp(t, stock, 4, "WEIR_SESSION_TIMEOUT=5m", "WEIR_TRANSACTION_TIMEOUT=5m")
	proxy, dir := a.Proxy(), t.TempDir()
	for _, step := range commitSteps {
		p := a.start(dir, "WEIR_BROKERS="+proxy.Address)
		a.feedUntil("a commit", proxy.At(step.request, 3, func(_ kmsg.Key, _ []byte, forward func()) bool {
			if step.after {
				forward()
			}
			p.Kill()
			return false
		}))
	}
	a.finish(a.start(dir))
}

func TestKilledWhileSavingAndWhileRestoring(t *testing.T) {
	// The state is twice the cache, so it is saved and evicted again and again.
	a := newApp(t, stock, 2, "WEIR_MEMORY_LIMIT=128MiB")
	a.keys, a.padding = 20_000, strings.Repeat("-", 2000)
	proxy, dir := a.Proxy(), t.TempDir()
	killWhileSaving := func(p *rig.Process) {
		incoming := func() []string {
			files, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*", "incoming"))
			return files
		}
		for len(incoming()) == 0 && !p.Exited() && t.Context().Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		p.Kill()
	}
	for range 3 {
		p := a.start(dir)
		p.AwaitTasks(2)
		go killWhileSaving(p)
		a.feedUntil("a save", func() bool { a.feed(1000); return p.Exited() })
		p.Exits(-1)
	}

	rig.Check(t, os.RemoveAll(filepath.Join(dir, "tasks")))
	for _, fetch := range []int64{3, 30} {
		p := a.start(dir, "WEIR_BROKERS="+proxy.Address)
		rig.Eventually(t, "a restore", proxy.At(kmsg.Fetch, fetch, func(kmsg.Key, []byte, func()) bool { p.Kill(); return false }))
	}
	a.finish(a.start(dir))
}

func TestRestartReplaysOnlyTheTail(t *testing.T) {
	a := newApp(t, stock, 4)
	a.keys = 5000
	dir := t.TempDir()
	a.run(dir, 20_000)

	p := a.start(dir)
	a.feed(100)
	a.drain(p)
	if n := p.Metric("weir_restore_records_total"); n != 0 {
		t.Errorf("%d records were replayed after a clean shutdown", n)
	}
	p.Kill()

	p = a.start(dir)
	p.AwaitTasks(4)
	if n := p.Metric("weir_restore_records_total"); n == 0 || n > 100 {
		t.Errorf("%d records were replayed, for a tail of 100 inputs", n)
	}
	a.finish(p)
}

func TestInstancesKilledAtRandom(t *testing.T) {
	for name, binary := range map[string]string{"pipeline": stock, "go": ledger} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, binary, 6, "WEIR_SESSION_TIMEOUT=6s", "WEIR_TRANSACTION_TIMEOUT=6s", "WEIR_COMMIT_INTERVAL=20ms")
			var dirs []string
			var running []*rig.Process
			for range 3 {
				dirs = append(dirs, t.TempDir())
				running = append(running, a.start(dirs[len(dirs)-1]))
			}
			for range 15 {
				a.feedFor(time.Duration(a.random.IntN(1500)) * time.Millisecond)
				i := a.random.IntN(len(running))
				if running[i].Exited() {
					t.Fatal("an instance exited by itself")
				}
				running[i].Kill()
				switch a.random.IntN(6) {
				case 0: // another machine takes its place
					dirs[i] = t.TempDir()
				case 1:
					rig.Check(t, os.RemoveAll(filepath.Join(dirs[i], "tasks")))
				}
				running[i] = a.start(dirs[i])
			}
			for _, p := range running {
				p.AwaitTasks(2)
			}
			a.finish(running...)
		})
	}
}

func TestCommitAnswerIsLost(t *testing.T) {
	for name, reachesBroker := range map[string]bool{"it committed": true, "it did not": false} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, stock, 4, "WEIR_TRANSACTION_TIMEOUT=4s")
			proxy := a.Proxy()
			p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
			a.feed(500)
			a.drain(p)
			lose := func(_ kmsg.Key, _ []byte, forward func()) bool {
				if reachesBroker {
					forward()
				}
				return false
			}
			// One loss is mended by asking again.
			a.feedUntil("one lost answer", proxy.At(kmsg.EndTxn, 1, lose))
			a.drain(p)

			// When every answer is lost, the service must give up not knowing.
			var gaveUp atomic.Bool
			proxy.Set(func(key kmsg.Key, request []byte, forward func()) bool {
				if key == kmsg.InitProducerID {
					gaveUp.Store(true)
				}
				if key == kmsg.EndTxn && !gaveUp.Load() {
					return lose(key, request, forward)
				}
				return rig.Pass(forward)
			})
			a.feedUntil("the service to recover", gaveUp.Load)
			if p.Metric("weir_aborts_total") == 0 {
				t.Error("the commit of unknown outcome was not counted")
			}
			a.finish(p)
		})
	}
}

func TestOneProduceFails(t *testing.T) {
	for name, content := range map[string]string{"an output": `"count":`, "a changelog record": "\x05count", "the position": `"sources":`} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, stock, 4)
			proxy := a.Proxy()
			p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
			a.feed(500)
			a.drain(p)
			// One batch fails its checksum, so the broker refuses it and takes the others.
			var damaged atomic.Bool
			proxy.Set(func(key kmsg.Key, request []byte, forward func()) bool {
				if i := bytes.Index(request, []byte(content)); key == kmsg.Produce && i >= 0 && damaged.CompareAndSwap(false, true) {
					request[i]++
				}
				return rig.Pass(forward)
			})
			a.feed(500)
			a.drain(p)
			if !damaged.Load() || p.Metric("weir_aborts_total") != 1 {
				t.Errorf("damaged: %v; aborts: %d", damaged.Load(), p.Metric("weir_aborts_total"))
			}
			a.finish(p)
		})
	}
}

func TestBrokerCannotBeReached(t *testing.T) {
	a := newApp(t, stock, 2, "WEIR_SESSION_TIMEOUT=6s", "WEIR_TRANSACTION_TIMEOUT=3s")
	proxy := a.Proxy()
	p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	a.feed(500)
	a.drain(p)
	proxy.Set(func(kmsg.Key, []byte, func()) bool { return false })
	p.Await("the idle instance to be not ready", func() bool {
		status, _ := p.Get("/readyz")
		return status == 503
	})
	a.feedUntil("many tries", func() bool { return p.Metric("weir_recoveries_total") > 1 })
	if status, _ := p.Get("/healthz"); status != 200 {
		t.Errorf("/healthz answers %d", status)
	}
	proxy.Set(nil)
	a.finish(p)
}
