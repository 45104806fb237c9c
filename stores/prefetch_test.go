package stores_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

func TestPrefetchGoesOnAfterAnUnusualBatch(t *testing.T) {
	for name, last := range map[string]struct{ records, timers int }{"cut short": {10, 0}, "followed by timers": {1000, 5000}} {
		backend := &countingBackend{Backend: backends["memory"](t)()}
		s, err := stores.Open(backend)
		var v *stores.Value[string]
		check(t, err, s.Setup(func() { v = stores.NewValue(s.NewScope(), "v", codec.String) }))
		run := func(keys [][]byte, do func()) {
			for _, key := range keys {
				rejected, fault := s.Run(key, func() error { do(); return nil })
				check(t, rejected, fault)
			}
		}
		var keys [][]byte
		for i := range 5000 {
			keys = append(keys, fmt.Append(nil, i))
		}
		run(keys, func() { v.Set("x") })
		s.Seal(func(int, []byte, []byte) {})
		check(t, s.Save([]byte("mark")))
		s.Shrink(0)
		run(keys[2000:], func() { v.Get() }) // a prefetch goes by the entries that it has seen

		check(t, s.Prefetch(keys[:1000], math.MaxInt))
		run(keys[:last.records], func() { v.Get() })
		run(keys[:last.timers], func() {})
		backend.reads = 0
		check(t, s.Prefetch(keys[1000:2000], math.MaxInt))
		if run(keys[1000:2000], func() { v.Get() }); backend.reads != 1 {
			t.Errorf("after a batch that was %s, the next took %d reads", name, backend.reads)
		}
	}
}
