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
	// sending is for the producer's records in flight.
	sending int
	// saves is how many tasks may save at once.
	saves int
}

// maxTail bounds the changelog bytes, over all tasks, that are committed but not
// yet in the backend. It is what a restart after a kill has to replay. A larger
// one would write each key less often.
const maxTail = 192 << 20

// fixedBytes is what the process takes before it has done anything: code, threads
// and the databases' own structures.
const fixedBytes = 90 << 20

func newBudget(c *Config) budget {
	free := int64(c.MemoryLimit) - fixedBytes
	// Larger buffers and epochs would only wait for the cores.
	buffer := min(int(free/64), c.cores<<21, 16<<20)
	// RocksDB and its allocator take about twice the block cache.
	b := budget{
		heap:    free * 65 / 100,
		backend: free * 12 / 100,
		cache:   int(free / 4),
		epoch:   min(int(free/32), c.cores<<23, 64<<20),
		queue:   buffer,
		fetch:   buffer,
		sending: buffer,
		saves:   min(c.cores, int(1+free/(128<<20))),
	}
	if c.StateBackend == backendMemory {
		b.heap, b.backend, b.cache = free, free*4/10, b.cache/2
	}
	return b
}
