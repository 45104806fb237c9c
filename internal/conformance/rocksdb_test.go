//go:build cgo

package conformance

import (
	"testing"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/rocksdb"
	"github.com/weir/weir/topology/topologytest"
)

func init() {
	backends["rocksdb"] = func(t *testing.T) []topologytest.Option {
		engine := rocksdb.NewEngine(1 << 20)
		t.Cleanup(engine.Close)
		return []topologytest.Option{topologytest.Seeds(1), topologytest.Disks(func() topologytest.Disk {
			dir := t.TempDir()
			return func() (stores.Backend, error) { return engine.Open(dir) }
		})}
	}
}
