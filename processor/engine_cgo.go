//go:build cgo

package processor

import (
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/rocksdb"
)

const haveRocksDB = true

func rocksDBEngine(cacheBytes int64) engine {
	e := rocksdb.NewEngine(cacheBytes)
	return engine{func(dir string) (stores.Backend, error) { return e.Open(dir) }, e.Usage, e.Close}
}
