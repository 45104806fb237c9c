//go:build cgo

// Package rocksdb is the state backend on RocksDB, with one database for each
// task. It is the only package that needs cgo.
//
// Writes arrive late, sorted and in bulk, so each one is built as a table file
// and ingested. That is atomic and durable with no write-ahead log, and needs no
// memory for memtables.
package rocksdb

import (
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/linxGnu/grocksdb"

	"github.com/weir/weir/stores"
)

// An Engine holds what the databases of one process share.
type Engine struct {
	cache   *grocksdb.Cache
	table   *grocksdb.BlockBasedTableOptions
	options *grocksdb.Options
	env     *grocksdb.EnvOptions
	read    *grocksdb.ReadOptions
	ingest  *grocksdb.IngestExternalFileOptions

	mu   sync.Mutex
	open map[*Backend]bool
}

// NewEngine returns an engine whose databases share cacheBytes of memory, for
// data, indexes and filters together.
func NewEngine(cacheBytes int64) *Engine {
	e := &Engine{
		open:    map[*Backend]bool{},
		cache:   grocksdb.NewLRUCache(uint64(cacheBytes)),
		table:   grocksdb.NewDefaultBlockBasedTableOptions(),
		options: grocksdb.NewDefaultOptions(),
		env:     grocksdb.NewDefaultEnvOptions(),
		read:    grocksdb.NewDefaultReadOptions(),
		ingest:  grocksdb.NewDefaultIngestExternalFileOptions(),
	}
	e.table.SetBlockCache(e.cache)
	e.table.SetFilterPolicy(grocksdb.NewBloomFilterFull(10))
	e.table.SetCacheIndexAndFilterBlocks(true)
	e.table.SetCacheIndexAndFilterBlocksWithHighPriority(true)
	// Whole, a large file's filter would be read again for one key once state outgrew the cache.
	e.table.SetIndexType(grocksdb.KTwoLevelIndexSearchIndexType)
	e.table.SetPartitionFilters(true)
	e.table.SetPinTopLevelIndexAndFilter(true)
	e.table.SetDataBlockIndexType(grocksdb.KDataBlockIndexTypeBinarySearchAndHash)

	e.options.SetBlockBasedTableFactory(e.table)
	e.options.SetCreateIfMissing(true)
	// The defaults suit files from a memtable of 64 MiB. Ours are far smaller, and each would
	// have many times its size written again.
	e.options.SetLevel0FileNumCompactionTrigger(7)
	e.options.SetMaxBytesForLevelBase(32 << 20)
	e.options.SetMaxBytesForLevelMultiplier(4)
	e.options.SetTargetFileSizeBase(16 << 20)
	e.options.SetCompression(grocksdb.NoCompression)
	e.options.SetBottommostCompression(grocksdb.LZ4Compression)
	e.options.SetArenaBlockSize(16 << 10)
	e.options.SetInfoLogLevel(grocksdb.WarnInfoLogLevel)
	e.options.SetKeepLogFileNum(2)
	e.options.SetMaxLogFileSize(1 << 20)
	e.options.SetMaxFileOpeningThreads(1)
	e.options.SetStatsDumpPeriodSec(0)
	e.options.SetStatsPersistPeriodSec(0)

	e.ingest.SetMoveFiles(true)
	return e
}

// Close releases the engine. Every backend must have been closed.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open = nil
	e.ingest.Destroy()
	e.read.Destroy()
	e.env.Destroy()
	e.options.Destroy()
	e.table.Destroy()
	e.cache.Destroy()
}

// Backend implements stores.Backend.
type Backend struct {
	engine *Engine
	dir    string
	db     *grocksdb.DB
	family *grocksdb.ColumnFamilyHandle
	// options owns the database's compaction filter.
	options *grocksdb.Options
	expiry  expiry
}

// Open opens the database in dir, creating it if need be.
func (e *Engine) Open(dir string) (*Backend, error) {
	b := &Backend{engine: e, dir: dir}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	b.options = e.options.Clone()
	b.options.SetCompactionFilter(b.expiry.newFilter())
	db, families, err := grocksdb.OpenDbColumnFamilies(b.options, dir, []string{"default"}, []*grocksdb.Options{b.options})
	if err != nil {
		b.options.Destroy()
		return nil, b.explain(err)
	}
	b.db, b.family = db, families[0]
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open[b] = true
	return b, nil
}

// Get implements stores.Backend.
func (b *Backend) Get(keys [][]byte, found func(i int, value []byte)) error {
	values, err := b.db.BatchedMultiGetCF(b.engine.read, b.family, true, keys...)
	if err != nil {
		return b.explain(err)
	}
	defer values.Destroy()
	for i, value := range values {
		if value.Exists() {
			found(i, value.Data())
		}
	}
	return nil
}

// Scan implements stores.Backend.
func (b *Backend) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	// Without the bound, a seek would wade through other keys' tombstones.
	// RocksDB keeps a pointer to it.
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(&to[0])
	read := grocksdb.NewDefaultReadOptions()
	defer read.Destroy()
	read.SetIterateUpperBound(to)
	it := b.db.NewIterator(read)
	defer it.Close()
	for it.Seek(from); it.Valid() && yield(it.KeySlice().Data(), it.ValueSlice().Data()); {
		it.Next()
	}
	return b.explain(it.Err())
}

// Write implements stores.Backend.
func (b *Backend) Write(changes iter.Seq2[[]byte, []byte]) error {
	// A crash may leave this name linked to a file that the database has taken
	// in, so it is removed rather than overwritten.
	path := filepath.Join(b.dir, "incoming")
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := b.writeTable(path, changes); err != nil {
		return b.explain(err)
	}
	if err := recache(path); err != nil {
		return err
	}
	b.awaitCompaction()
	return b.explain(b.db.IngestExternalFile([]string{path}, b.engine.ingest))
}

// recache reads a new table file, which RocksDB has had the system drop from its cache. It holds
// the keys most in use, and would otherwise come back from the disk a block at a time.
func recache(path string) error {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(io.Discard, file)
	}
	return err
}

func (b *Backend) writeTable(path string, changes iter.Seq2[[]byte, []byte]) error {
	w := grocksdb.NewSSTFileWriter(b.engine.env, b.engine.options)
	defer w.Destroy()
	err := w.Open(path)
	if err != nil {
		return err
	}
	for key, value := range changes {
		if value == nil {
			err = w.Delete(key)
		} else {
			err = w.Put(key, value)
		}
		if err != nil {
			return err
		}
	}
	return w.Finish()
}

// awaitCompaction stands in for RocksDB's write stall, which does not apply to
// ingested files. Each file in level 0 slows every read. A compaction that has
// failed will not catch up, and the ingest then reports its error.
func (b *Backend) awaitCompaction() {
	const maxLevel0Files = 16
	for {
		failures, _ := b.db.GetIntProperty("rocksdb.background-errors")
		if b.level0Files() < maxLevel0Files || failures > 0 {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// Checkpoint implements stores.Backend. Table files never change, so they are linked.
func (b *Backend) Checkpoint(dir string) (finish func() error, err error) {
	checkpoint, err := b.db.NewCheckpoint()
	if err == nil {
		defer checkpoint.Destroy()
		err = checkpoint.CreateCheckpoint(dir, 0)
	}
	return func() error { return nil }, b.explain(err)
}

// Close implements stores.Backend.
func (b *Backend) Close() {
	b.engine.mu.Lock()
	delete(b.engine.open, b)
	b.engine.mu.Unlock()
	b.db.DisableManualCompaction()
	b.expiry.sweeps.Wait()
	b.family.Destroy()
	b.db.Close()
	b.options.Destroy()
}

// explain sorts an error by its text, which is all that RocksDB's C API gives.
func (b *Backend) explain(err error) error {
	if err == nil {
		return nil
	}
	// grocksdb starts a failed read's message with the key, which is users' data.
	text := err.Error()
	if i := strings.LastIndex(text, `" failed: `); i >= 0 {
		text = text[i+len(`" failed: `):]
	}
	if strings.HasPrefix(text, "Corruption") || strings.Contains(text, "No such file or directory") {
		return fmt.Errorf("%w: RocksDB in %s: %s", stores.ErrDamaged, b.dir, text)
	}
	return fmt.Errorf("RocksDB in %s: %s", b.dir, text)
}
