// Package memory is the state backend on the Go heap. It needs no cgo, and
// writes to disk only for a checkpoint.
package memory

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/weir/weir/stores"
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
	entries btree.Map[string, []byte]
	budget  *Budget
	size    int64
	// changed has the keys written since the last checkpoint. It is nil if the next
	// is to hold everything.
	changed map[string]struct{}
	runs    *runs
}

// Open returns an empty backend that takes no checkpoints.
func (b *Budget) Open() *Backend { return &Backend{budget: b} }

// cost counts a slot in a tree node that is half full, and the allocator's rounding.
func cost(key string, value []byte) int64 {
	if value == nil {
		return 0
	}
	return int64(len(key) + len(value) + 80)
}

// Get implements stores.Backend.
func (b *Backend) Get(keys [][]byte, found func(i int, value []byte)) error {
	for i, key := range keys {
		if value, ok := b.entries.Get(string(key)); ok {
			found(i, value)
		}
	}
	return nil
}

// Scan implements stores.Backend.
func (b *Backend) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	var lent []byte
	b.entries.Ascend(string(from), func(key string, value []byte) bool {
		lent = append(lent[:0], key...)
		return key < string(to) && yield(lent, value)
	})
	return nil
}

// Expire implements stores.Backend.
func (b *Backend) Expire(prefix, to []byte, floor int64, sweep bool) {
	if !sweep {
		return
	}
	var expired []string
	b.entries.Ascend(string(prefix), func(key string, value []byte) bool {
		if key >= string(to) {
			return false
		}
		if stores.WrittenAt(value) < floor {
			expired = append(expired, key)
		}
		return true
	})
	for _, key := range expired {
		b.put(key, nil)
	}
}

func (b *Backend) put(key string, value []byte) {
	var old []byte
	if value == nil {
		old, _ = b.entries.Delete(key)
	} else {
		old, _ = b.entries.Set(key, bytes.Clone(value))
	}
	if b.changed != nil {
		if b.changed[key] = struct{}{}; len(b.changed) > b.entries.Len()/2 {
			b.changed = nil
		}
	}
	growth := cost(key, value) - cost(key, old)
	b.size += growth
	b.budget.used.Add(growth)
}

// Write implements stores.Backend. It fails once the budget is spent.
func (b *Backend) Write(changes iter.Seq2[[]byte, []byte]) error {
	for key, value := range changes {
		b.put(string(key), value)
	}
	return b.checkBudget()
}

// ErrOutgrown is what a write gives once the backends that share a budget exceed it.
var ErrOutgrown = errors.New("state has outgrown the memory backend")

func (b *Backend) checkBudget() error {
	if b.budget.used.Load() > b.budget.limit {
		return fmt.Errorf("%w's %d MiB: raise WEIR_MEMORY_LIMIT, add instances, or use the rocksdb backend", ErrOutgrown, b.budget.limit>>20)
	}
	return nil
}

// Close implements stores.Backend.
func (b *Backend) Close() {
	b.budget.used.Add(-b.size)
	*b = Backend{}
}
