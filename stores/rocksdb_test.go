//go:build cgo

package stores_test

import (
	"bytes"
	"testing"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/rocksdb"
)

func init() {
	openers["rocksdb"] = func(t *testing.T, dir string) (stores.Backend, error) {
		engine := rocksdb.NewEngine(1 << 20)
		t.Cleanup(engine.Close)
		return engine.Open(dir)
	}
	backends["rocksdb"] = func(t testing.TB) func() stores.Backend {
		engine, dir := rocksdb.NewEngine(200<<20), t.TempDir()
		var open *rocksdb.Backend
		t.Cleanup(func() {
			open.Close()
			engine.Close()
		})
		return func() stores.Backend {
			if open != nil {
				open.Close()
			}
			var err error
			open, err = engine.Open(dir)
			check(t, err)
			return open
		}
	}
}

// Large entries change the database's options while it is open.
func TestLargeEntriesSurviveCompactionAndReopening(t *testing.T) {
	const keys, rounds = 200, 10
	reopen := backends["rocksdb"](t)
	backend := reopen()
	for round := range byte(rounds) {
		check(t, backend.Write(func(yield func(key, value []byte) bool) {
			for key := range byte(keys) {
				if !yield([]byte{key}, bytes.Repeat([]byte{key, round}, 1000)) {
					return
				}
			}
		}))
	}
	found := 0
	check(t, reopen().Scan([]byte{0}, []byte{0xff}, func(key, value []byte) bool {
		if bytes.Equal(value, bytes.Repeat([]byte{key[0], rounds - 1}, 1000)) {
			found++
		}
		return true
	}))
	if found != keys {
		t.Errorf("%d of %d keys have their last value", found, keys)
	}
}
