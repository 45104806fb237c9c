package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func TestMemoryLimitHoldsOnACompressedBacklogOfManyPartitions(t *testing.T) {
	const limit = 128 << 20
	a := newApp(t, "", 64, fmt.Sprint("WEIR_MEMORY_LIMIT=", limit), "GOMAXPROCS=16")
	var err error
	a.binary, err = rig.Build(t.TempDir(), "../../cmd/processor", "-race=false")
	rig.Check(t, err)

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
	p := a.start(t.TempDir())
	a.drain(p)
	if peak := p.PeakMemory(); peak > limit {
		t.Errorf("the peak was %d MiB", peak>>20)
	}
	p.Stop()
	a.verify()
}
