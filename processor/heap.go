package processor

import (
	"context"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"github.com/weir/weir/internal/cluster"
)

// paceCollector sets how much the heap may grow between collections.
//
// Fetches are nearly all of the garbage, so a small heap that could only double would be collected
// after every few. Near its limit it may grow less, since the runtime gives the soft limit up when
// collecting takes half of the CPU.
func paceCollector(ctx context.Context, limit int64) {
	const roomy = 64 << 20
	sample := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := int64(100); cluster.Sleep(ctx, 250*time.Millisecond); {
		runtimemetrics.Read(sample)
		live := max(int64(sample[0].Value.Uint64()), 4<<20)
		growth := max(min(max(live, roomy), limit-live), live/4)
		if want := 100 * growth / live; want != percent {
			percent = want
			debug.SetGCPercent(int(percent))
		}
	}
}
