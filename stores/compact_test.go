package stores_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// Each record adds an entry and a timer, which later removes it, as a window or a join does.
func TestEntriesThatComeAndGoTakeNoRoom(t *testing.T) {
	const life, steps = 300, 40_000
	for name, backend := range backends {
		t.Run(name, func(t *testing.T) {
			store, err := stores.Open(backend(t)())
			check(t, err)
			entries, timers := stores.NewMap(store.NewScope(), "map", codec.Int64, codec.Int64), stores.NewTimers(store.NewScope(), "timers", stores.KindEventTimers)
			store.KeepCommitted()
			random, keyAt := rand.New(rand.NewPCG(1, 2)), []string{}
			live := func(key string, end int64) (times []int64) {
				for at := max(0, end-life); at < end; at++ {
					if keyAt[at] == key {
						times = append(times, at)
					}
				}
				return times
			}
			run := func(key string, do func()) {
				rejected, fault := store.Run([]byte(key), func() error { do(); return nil })
				check(t, rejected, fault)
			}
			var sealed, committed int64
			seal := func(end int64) {
				store.Committed()
				store.Seal(func(int, []byte, []byte) {})
				committed, sealed = sealed, end
			}
			for now := range int64(steps) {
				key := []string{"hot", fmt.Sprint(random.IntN(30))}[random.IntN(2)]
				keyAt = append(keyAt, key)
				run(key, func() {
					entries.Put(now, now)
					timers.Set(now + life)
				})
				if at, _, err := timers.Next(); err != nil || at != max(now, life) {
					t.Fatalf("at %d, the next timer is for %d: %v", now, at, err)
				} else if at == now {
					run(string(timers.Take()), func() { entries.Remove(now - life) })
				}
				switch event := random.IntN(4000); {
				case event < 6 && now < steps/2:
					seal(now + 1)
					seal(now + 1)
					check(t, store.Save([]byte("mark")))
					store.Shrink([]int{0, math.MaxInt}[random.IntN(2)])
				case event < 40:
					seal(now + 1)
				case event < 400:
					check(t, store.Prefetch(nil, math.MaxInt))
					var got []int64
					run(key, func() {
						for _, value := range entries.All() {
							got = append(got, value)
						}
					})
					if want := live(key, now+1); !slices.Equal(got, want) {
						t.Fatalf("at %d, %q has %v, not %v", now, key, got, want)
					}
					var want []string
					for _, at := range live(key, committed) {
						want = append(want, fmt.Sprintf(`{"key":%d,"value":%[1]d}`, at))
					}
					if got := readAll(t, store, "map", key, 1000, 0); !slices.Equal(got, want) {
						t.Fatalf("at %d, %q has committed %v, not %v", now, key, got, want)
					}
				}
			}
			if size := store.Size(); size > 1<<20 {
				t.Errorf("%d entries and as many timers take %d bytes", life, size)
			}
		})
	}
}
