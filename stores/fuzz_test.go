package stores_test

import (
	"encoding/json"
	"errors"
	"math"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// A changelog may hold anything. A record in it is refused or can be saved and read, but never causes a panic.
func FuzzChangelogRecord(f *testing.F) {
	names := []string{"value", "list", "map", "timers"}
	open := func(t testing.TB) (store *stores.Store, write, read func()) {
		store, err := stores.Open(memory.NewBudget(math.MaxInt64).Open())
		check(t, err, store.Setup(func() {
			s := store.NewScope()
			value, list := stores.NewValue(s, "value", codec.Int64), stores.NewList(s, "list", codec.Int64)
			entries, timers := stores.NewMap(s, "map", codec.String, codec.Int64), stores.NewTimers(s, "timers", stores.KindEventTimers)
			write = func() {
				value.Set(1)
				list.Add(2)
				entries.Put("a", 3)
				timers.Set(4)
			}
			read = func() {
				value.Get()
				entries.IsEmpty()
				for range list.All() {
					entries.Get("a")
				}
				_, _, _ = timers.Next()
			}
		}))
		return store, write, read
	}
	store, write, _ := open(f)
	rejected, fault := store.Run([]byte("k"), func() error { write(); return nil })
	check(f, rejected, fault)
	store.Seal(func(state int, key, value []byte) {
		f.Add(uint8(state), string(key), string(value))
		f.Add(uint8(state), "", string(value))
		f.Add(uint8(state), "\x7f", string(value))
	})
	f.Fuzz(func(t *testing.T, state uint8, key, value string) {
		store, _, read := open(t)
		name := names[int(state)%len(names)]
		if store.Apply(int(state)%len(names), []byte(key), []byte(value)) != nil {
			return
		}
		for range 2 { // from the cache, and then from the backend
			page, _ := store.Read(name, []byte("k"), []byte(key[:len(key)/2]), 10, 0)
			for _, item := range page.Items {
				if shown, err := store.Show(name, item); err == nil && !json.Valid(shown) {
					t.Errorf("it is shown as %s", shown)
				}
			}
			rejected, fault := store.Run([]byte("k"), func() error { read(); return nil })
			if errors.As(rejected, new(*stores.PanicError)) {
				t.Fatal(rejected)
			}
			if fault != nil {
				return
			}
			check(t, store.Save([]byte("mark")))
			store.Shrink(0)
		}
	})
}
