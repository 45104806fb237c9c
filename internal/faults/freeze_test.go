package faults

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// pair starts two instances with two tasks each, the first behind a proxy.
func (a *app) pair() (proxy *rig.Proxy, victim, other *rig.Process) {
	proxy = a.Proxy()
	victim, other = a.start(a.t.TempDir(), "WEIR_BROKERS="+proxy.Address), a.start(a.t.TempDir())
	victim.AwaitTasks(2)
	other.AwaitTasks(2)
	a.feed(500)
	a.drain(victim)
	return proxy, victim, other
}

func (a *app) rejoins(victim, other *rig.Process) {
	victim.Await("the instance to notice", func() bool { return victim.Metric("weir_recoveries_total") > 0 })
	victim.AwaitTasks(2)
	a.finish(victim, other)
}

func TestFrozenInATransaction(t *testing.T) {
	for name, c := range map[string]struct {
		before kmsg.Key
		// A transaction that has not begun cannot be aborted or time out, so only the
		// group's generation can stop it.
		timeout string
	}{
		"before its writes":        {kmsg.Produce, "5m"},
		"before its offsets":       {kmsg.TxnOffsetCommit, "5m"},
		"before its end":           {kmsg.EndTxn, "5m"},
		"before its end, too long": {kmsg.EndTxn, "4s"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, stock, 4, "WEIR_SESSION_TIMEOUT=6s", "WEIR_TRANSACTION_TIMEOUT="+c.timeout)
			proxy, victim, other := a.pair()
			var frozen atomic.Bool
			wake := make(chan struct{})
			proxy.At(c.before, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
				victim.Freeze()
				frozen.Store(true)
				<-wake
				return rig.Pass(forward)
			})
			a.feedUntil("the freeze", frozen.Load)

			// The new owner does not wait for the transaction to time out.
			a.feed(500)
			a.drain(other)
			close(wake)
			victim.Thaw()
			a.rejoins(victim, other)
		})
	}
}

func TestFrozenWhileIdle(t *testing.T) {
	a := newApp(t, stock, 4, "WEIR_SESSION_TIMEOUT=6s")
	proxy, victim, other := a.pair()
	victim.Freeze()
	other.AwaitTasks(4)
	a.feed(500)
	a.drain(other)

	tried := deafUntilItCommits(proxy)
	victim.Thaw()
	victim.Await("its commit", tried.Load)
	a.rejoins(victim, other)
}
