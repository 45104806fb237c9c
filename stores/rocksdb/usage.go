//go:build cgo

package rocksdb

import (
	"strconv"

	"github.com/weir/weir/stores"
)

// Usage may be called at any time.
func (e *Engine) Usage() (u stores.Usage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.open != nil {
		u.BlockCacheBytes = e.cache.GetUsage()
	}
	for b := range e.open {
		disk, _ := b.db.GetIntProperty("rocksdb.total-sst-files-size")
		pending, _ := b.db.GetIntProperty("rocksdb.estimate-pending-compaction-bytes")
		u.DiskBytes, u.PendingBytes, u.Level0Files = u.DiskBytes+disk, u.PendingBytes+pending, max(u.Level0Files, b.level0Files())
	}
	return u
}

func (b *Backend) level0Files() uint64 {
	files, _ := strconv.ParseUint(b.db.GetProperty("rocksdb.num-files-at-level0"), 10, 64)
	return files
}
