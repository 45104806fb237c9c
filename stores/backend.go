// Package stores holds a task's state: the typed handles that jobs declare, and
// the write-back cache that stands between them and a backend.
//
// Keyed state ([Value], [List], [Map], [Reducing], [Aggregating]) acts on the key of
// the record or timer being handled. Operator state ([NewOperatorList],
// [UnionList]) belongs to the task. A handle may be used only from its task's
// handlers, on their own goroutine.
//
// Values are copied in and out: changing one that was read has no effect until it
// is written back. No call returns an error. One that fails leaves the handler by a
// panic, and recovering from that does not hide the failure.
//
// [Store], [Backend] and [Timers] serve the code that runs jobs.
package stores

import (
	"errors"
	"iter"
)

// A Backend keeps the committed state of one task. One goroutine uses it at a
// time, and every slice that passes in either direction is only lent.
type Backend interface {
	// Get calls found for each key that has a value. The keys are in ascending
	// order.
	Get(keys [][]byte, found func(i int, value []byte)) error
	// Scan calls yield, in order, for the keys from from up to but not including
	// to, until it returns false.
	Scan(from, to []byte, yield func(key, value []byte) bool) error
	// Expire lets the backend drop, whenever it likes, the entries with this prefix
	// whose [WrittenAt] is before floor. With sweep, it is to do so soon. The keys
	// with the prefix end before to.
	Expire(prefix, to []byte, floor int64, sweep bool)
	// Write applies all the changes or, even after a crash, none. There is at
	// least one, their keys strictly ascend, and a nil value deletes.
	Write(changes iter.Seq2[[]byte, []byte]) error
	// Checkpoint fixes the contents as they are now. Once finish has succeeded, the new
	// folder dir has files from which a backend of this kind can be opened. Those that
	// have not changed since the last checkpoint have the same name and time.
	//
	// finish may run while the backend is in use, but not during another checkpoint.
	Checkpoint(dir string) (finish func() error, err error)
	// Close releases the backend. It is not used afterwards.
	Close()
}

// Usage is what a process's RocksDB databases take, and how far their compaction is behind.
type Usage struct {
	DiskBytes, BlockCacheBytes, PendingBytes uint64
	// Level0Files is of the one that has the most.
	Level0Files uint64
}

// ErrDamaged marks a backend's error as one that a rebuild from the changelog
// will cure.
var ErrDamaged = errors.New("the local copy is damaged")
