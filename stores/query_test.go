package stores_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// An item is where a model keeps a value: its state, its key, and its place among that key's.
type item struct {
	state, key string
	place      int64
}

type stampedValue struct{ value, at int64 }

func readAll(t *testing.T, store *stores.Store, state, key string, limit int, now int64) (shown []string) {
	for page := (stores.Page{Next: []byte{}}); page.Next != nil; {
		var err error
		if page, err = store.Read(state, []byte(key), page.Next, limit, now); err != nil || len(page.Items) > limit {
			t.Fatalf("%d items, %v", len(page.Items), err)
		}
		for _, item := range page.Items {
			text, err := store.Show(state, item)
			check(t, err)
			shown = append(shown, string(text))
		}
	}
	return shown
}

// Reads come while one epoch is open and another is committing, and must show neither.
func TestReadsShowOnlyWhatIsCommitted(t *testing.T) {
	const ttl = 3000
	for name, backend := range backends {
		t.Run(name, func(t *testing.T) {
			store, err := stores.Open(backend(t)())
			var value *stores.Value[int64]
			var list *stores.List[int64]
			var entries *stores.Map[int64, int64]
			var timers *stores.Timers
			check(t, err, store.Setup(func() {
				scope, expiring := store.NewScope(), stores.TTL(ttl*time.Millisecond)
				value, list = stores.NewValue(scope, "value", codec.Int64, expiring), stores.NewList(scope, "list", codec.Int64)
				entries, timers = stores.NewMap(scope, "map", codec.Int64, codec.Int64, expiring), stores.NewTimers(scope, "timers", stores.KindEventTimers)
			}))
			store.KeepCommitted()
			random := rand.New(rand.NewPCG(7, 8))
			current, committed := map[item]stampedValue{}, map[item]stampedValue{}
			var sealed map[item]stampedValue
			seal := func() {
				store.Seal(func(int, []byte, []byte) {})
				sealed = maps.Clone(current)
			}
			commit := func() {
				if store.Committed(); sealed != nil {
					committed, sealed = sealed, nil
				}
			}

			for now := range int64(12_000) {
				store.SetTime(now)
				key, place := []string{"", "a", "ab", fmt.Sprint(random.IntN(300))}[random.IntN(4)], random.Int64N(150)
				change, fails := func() {}, random.IntN(10) == 0
				put := func(state string, place int64) {
					change = func() { current[item{state, key, place}] = stampedValue{now, now} }
				}
				remove := func(state string, place int64) { change = func() { delete(current, item{state, key, place}) } }
				_, fault := store.Run([]byte(key), func() error {
					switch op := random.IntN(100); {
					case op < 15:
						value.Set(now)
						put("value", 0)
					case op < 20:
						value.Clear()
						remove("value", 0)
					case op < 40:
						list.Add(now)
						put("list", now)
					case op < 41:
						list.Clear()
						change = func() {
							maps.DeleteFunc(current, func(i item, _ stampedValue) bool { return i.state == "list" && i.key == key })
						}
					case op < 65:
						entries.Put(place, now)
						put("map", place)
					case op < 72:
						entries.Remove(place)
						remove("map", place)
					case op < 75:
						entries.IsEmpty() // which builds its tree
					case op < 92:
						timers.Set(place)
						put("timers", place)
					default:
						timers.Delete(place)
						remove("timers", place)
					}
					return map[bool]error{true: errors.New("undo it")}[fails]
				})
				if check(t, fault); !fails {
					change()
				}

				switch event := random.IntN(600); {
				case event < 6:
					commit()
					seal()
				case event < 12:
					commit()
				case event == 12:
					commit()
					seal()
					commit()
					check(t, store.Save([]byte("mark")))
					store.Shrink([]int{0, 20_000, math.MaxInt}[random.IntN(3)])
				case event < 150:
					state := []string{"value", "list", "map", "timers"}[random.IntN(4)]
					var places []int64
					for i, v := range committed {
						if i.state == state && i.key == key && (v.at > now-ttl || state == "list" || state == "timers") {
							places = append(places, i.place)
						}
					}
					var want []string
					for _, place := range slices.Sorted(slices.Values(places)) {
						v := committed[item{state, key, place}].value
						want = append(want, map[string]string{
							"value": fmt.Sprint(v), "list": fmt.Sprint(v), "timers": fmt.Sprint(place), "map": fmt.Sprintf(`{"key":%d,"value":%d}`, place, v),
						}[state])
					}
					if got := readAll(t, store, state, key, 1<<random.IntN(9), now); !slices.Equal(got, want) {
						t.Fatalf("at %d, %s of %q:\n got %s\nwant %s", now, state, key, strings.Join(got, " "), strings.Join(want, " "))
					}
				}
			}
		})
	}
}
