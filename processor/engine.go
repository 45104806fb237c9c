package processor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// An engine opens the backends of the kind that WEIR_STATE_BACKEND names.
type engine struct {
	open  func(dir string) (stores.Backend, error)
	usage func() stores.Usage
	close func()
}

func newEngine(kind string, bytes int64) engine {
	if kind == backendRocksDB {
		return rocksDBEngine(bytes)
	}
	budget := memory.NewBudget(bytes)
	return engine{func(dir string) (stores.Backend, error) { return budget.OpenDir(dir) }, func() stores.Usage { return stores.Usage{} }, func() {}}
}

// A countedBackend counts the reads that a cache could not spare it.
type countedBackend struct {
	stores.Backend
	reads prometheus.Counter
}

func (b countedBackend) Get(keys [][]byte, found func(int, []byte)) error {
	b.reads.Add(float64(len(keys)))
	return b.Backend.Get(keys, found)
}

func (b countedBackend) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	b.reads.Inc()
	return b.Backend.Scan(from, to, yield)
}
