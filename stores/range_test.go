package stores_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// The map grows past a chain, a tree's batch and a page, and is evicted at random.
func TestAMapIsReadFromAnyKey(t *testing.T) {
	for name, backend := range backends {
		t.Run(name, func(t *testing.T) {
			store, err := stores.Open(backend(t)())
			var m *stores.Map[int64, int64]
			check(t, err, store.Setup(func() { m = stores.NewMap(store.NewScope(), "m", codec.Int64, codec.Int64) }))
			random, models := rand.New(rand.NewPCG(3, 4)), map[string]map[int64]int64{"a": {}, "b": {}}
			for step := range 6000 {
				key, at := []string{"a", "b"}[random.IntN(2)], random.Int64N(2000)
				model := models[key]
				rejected, fault := store.Run([]byte(key), func() error {
					switch op := random.IntN(400); {
					case op == 0:
						m.RemoveBefore(at)
						maps.DeleteFunc(model, func(k, _ int64) bool { return k < at })
					case op < 40:
						m.Remove(at)
						delete(model, at)
					case op < 300:
						m.Put(at, int64(step))
						model[at] = int64(step)
					default:
						want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k int64) bool { return k < at })
						var got []int64
						most := 1 << random.IntN(11)
						for k, value := range m.From(at) {
							if got = append(got, k); value != model[k] || len(got) == most {
								break
							}
						}
						if want = want[:min(most, len(want))]; !slices.Equal(got, want) {
							t.Errorf("step %d: from %d, got %v, want %v", step, at, got, want)
						}
					}
					return nil
				})
				if check(t, rejected, fault); random.IntN(200) == 0 {
					store.Seal(func(int, []byte, []byte) {})
					check(t, store.Save([]byte("mark")))
					store.Shrink(random.IntN(1 << random.IntN(18)))
				}
			}
		})
	}
}
