package processor

import (
	"context"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"github.com/weir/weir/internal/cluster"
)

// paceCollector lets the heap grow by so much between collections, or else double. Fetches are
// nearly all of the garbage, so a small heap would be collected after every few. The memory limit still holds.
func paceCollector(ctx context.Context) {
	const leastGrowth = 64 << 20
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 100; cluster.Sleep(ctx, 250*time.Millisecond); {
		runtimemetrics.Read(live)
		if want := max(100, int(100*leastGrowth/max(live[0].Value.Uint64(), 4<<20))); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}
