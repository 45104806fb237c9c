// Package memory is the state backend on the Go heap. It needs no cgo and no
// disk, and every start rebuilds it from the changelog.
package memory

import (
	"bytes"
	"fmt"
	"iter"
	"sync/atomic"
)

// A Budget is the memory that the backends of one process share.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Backend implements stores.Backend.
type Backend struct {
	entries map[string][]byte
	budget  *Budget
	size    int64
}

// Open returns an empty backend.
func (b *Budget) Open() *Backend { return &Backend{entries: map[string][]byte{}, budget: b} }

// cost counts a map slot at its usual load, and the allocator's rounding.
func cost(key, value []byte) int64 {
	if value == nil {
		return 0
	}
	return int64(len(key) + len(value) + 80)
}

// Get implements stores.Backend.
func (b *Backend) Get(keys [][]byte, found func(i int, value []byte)) error {
	for i, key := range keys {
		if value, ok := b.entries[string(key)]; ok {
			found(i, value)
		}
	}
	return nil
}

// Write implements stores.Backend. It fails once the budget is spent.
func (b *Backend) Write(changes iter.Seq2[[]byte, []byte]) error {
	var growth int64
	for key, value := range changes {
		growth += cost(key, value) - cost(key, b.entries[string(key)])
		if value == nil {
			delete(b.entries, string(key))
		} else {
			b.entries[string(key)] = bytes.Clone(value)
		}
	}
	b.size += growth
	if b.budget.used.Add(growth) > b.budget.limit {
		return fmt.Errorf("state has outgrown the memory backend's %d MiB: raise WEIR_MEMORY_LIMIT, add instances, or use the rocksdb backend", b.budget.limit>>20)
	}
	return nil
}

// Close implements stores.Backend.
func (b *Backend) Close() {
	b.budget.used.Add(-b.size)
	*b = Backend{}
}
