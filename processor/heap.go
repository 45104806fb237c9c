package processor

import (
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
)

// paceCollector sets how much the heap may grow until the next collection, now and after each.
//
// Fetches are nearly all of the garbage, so a small heap that could only double would be collected
// after every few. Near its limit it may grow less, since the runtime gives the soft limit up when
// collecting takes half of the CPU.
func paceCollector(limit int64) {
	const roomy = 48 << 20
	sample := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), 4<<20)
	growth := max(min(max(live, roomy), limit-live), live/4)
	debug.SetGCPercent(int(100 * growth / live))
	runtime.AddCleanup(new(*byte), paceCollector, limit)
}
