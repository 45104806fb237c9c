package processor

// A budget shares out WEIR_MEMORY_LIMIT. No part depends on the number of
// partitions or keys.
type budget struct {
	// heap is the Go runtime's soft limit. It holds the parts below, less RocksDB's,
	// and their garbage.
	heap int64
	// backend is RocksDB's block cache, or all that the memory backend may hold.
	backend int64
	// cache is for the tasks' write-back caches.
	cache int
	// epoch is for the open epochs. As much again may be committing.
	epoch int
	// queue is for fetched records that wait for their task, and fetch for one
	// round of fetches, once decoded.
	queue, fetch int
}

// maxTail bounds the changelog bytes, over all tasks, that are committed but not
// yet in the backend. It is what a restart after a kill has to replay. A larger
// one would write each key less often.
const maxTail = 192 << 20

func newBudget(c *Config) budget {
	limit := int64(c.MemoryLimit)
	b := budget{
		heap:    limit * 6 / 10,
		backend: limit / 5,
		cache:   int(limit / 4),
		epoch:   int(min(limit/24, 64<<20)),
		queue:   int(min(limit/64, 16<<20)),
		fetch:   int(min(limit/64, 16<<20)),
	}
	if c.StateBackend == backendMemory {
		b.heap, b.backend, b.cache = limit*9/10, limit*4/10, b.cache/2
	}
	return b
}
