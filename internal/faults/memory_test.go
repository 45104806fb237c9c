package faults

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

func TestMemoryLimitHoldsOnACompressedBacklogOfManyPartitions(t *testing.T) {
	const limit = 128 << 20
	a := newApp(t, plainStock, 64, fmt.Sprint("WEIR_MEMORY_LIMIT=", limit), "GOMAXPROCS=16", "GOMEMLIMIT=")

	// The input is five times the limit, and the state is twice the cache.
	a.keys, a.padding = 100_000, strings.Repeat("-", 500)
	padding := `,"padding":"` + strings.Repeat("x", 6000) + `"}`
	cl := a.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 20 {
		records := a.batch(5000)
		for _, r := range records {
			r.Value = append(r.Value[:len(r.Value)-1], padding...)
		}
		rig.Check(t, cl.ProduceSync(a.Context(), records...).FirstErr())
	}
	// The output is slow for a while, and then the same must hold for a restore.
	proxy := a.Proxy()
	var writes atomic.Int64
	proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
		if key == kmsg.Produce && writes.Add(1) < 30 {
			time.Sleep(300 * time.Millisecond)
		}
		return rig.Pass(forward)
	})
	url := "WEIR_SNAPSHOT_URL=file://" + t.TempDir()
	for _, env := range [][]string{{"WEIR_BROKERS=" + proxy.Address, url, "WEIR_SNAPSHOT_INTERVAL=5s"}, {}, {url}} {
		p := a.start(t.TempDir(), env...)
		p.AwaitTasks(64)
		a.feed(1000)
		a.drain(p)
		if peak := p.PeakMemory(); peak > limit {
			t.Errorf("with %v, the peak was %d MiB", env, peak>>20)
		}
		p.Stop()
	}
	a.verify()
}
