//go:build cgo

package stores_test

import (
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
