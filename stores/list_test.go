package stores_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// Elements are added with no slot in the table. Whatever comes next must find them all the same.
func TestListsEqualSlicesThroughSavesAndCompactions(t *testing.T) {
	for seed := range uint64(20) {
		store, err := stores.Open(backends["memory"](t)())
		var list *stores.List[int64]
		check(t, err, store.Setup(func() { list = stores.NewList(store.NewScope(), "list", codec.Int64) }))
		random, lists := rand.New(rand.NewPCG(seed, 0)), map[string][]int64{}
		for step := range int64(400) {
			key, fails := fmt.Sprint(random.IntN(3)), random.IntN(8) == 0
			want := slices.Clone(lists[key])
			_, fault := store.Run([]byte(key), func() error {
				switch random.IntN(6) {
				case 0, 1:
					list.Clear()
					want = nil
				case 2:
					if got := slices.Collect(list.All()); !slices.Equal(got, want) {
						t.Errorf("seed %d, step %d: the list is %v, want %v", seed, step, got, want)
					}
				default:
					added := slices.Repeat([]int64{step}, 1+random.IntN(1<<random.IntN(9)))
					list.Add(added...)
					want = append(want, added...)
				}
				return map[bool]error{true: errors.New("undo it")}[fails]
			})
			if check(t, fault); !fails {
				lists[key] = want
			}

			event := random.IntN(40)
			if event < 20 {
				store.Seal(func(int, []byte, []byte) {})
				check(t, store.Prefetch(nil, 0))
			}
			if event < 5 {
				check(t, store.Save([]byte("mark")))
			}
			if event < 1 {
				store.Shrink(random.IntN(1 << 14))
			}
			if got := readAll(t, store, "list", key, 1000, 0); t.Failed() || fmt.Sprint(got) != fmt.Sprint(lists[key]) {
				t.Fatalf("seed %d, step %d: a query gives %d elements, want %d", seed, step, len(got), len(lists[key]))
			}
		}
	}
}
