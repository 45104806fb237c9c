package processor

import (
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// An engine opens the backends of the kind that WEIR_STATE_BACKEND names.
type engine struct {
	open  func(dir string) (stores.Backend, error)
	close func()
}

func newEngine(kind string, bytes int64) engine {
	if kind == backendRocksDB {
		return rocksDBEngine(bytes)
	}
	budget := memory.NewBudget(bytes)
	return engine{func(dir string) (stores.Backend, error) { return budget.OpenDir(dir) }, func() {}}
}
