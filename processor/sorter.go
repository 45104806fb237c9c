package processor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weir/weir/stores"
)

// A sorter keeps the last value of each key in a backend, so that its memory does not grow with
// their number. Keys are in named spaces, laid out as a store's states are.
type sorter struct {
	backend stores.Backend
	limit   int
	// data has the keys and values that the backend has yet to get.
	data    []byte
	changes []sorterChange
}

type sorterChange struct{ key, value, end uint32 }

const sorterBytes = 32 << 20

func newSorter(c *Config, backend stores.Backend) *sorter {
	return &sorter{backend: backend, limit: min(newBudget(c).cache/2, sorterBytes)}
}

// put takes an empty value for a delete.
func (s *sorter) put(space string, key, value []byte) error {
	start := len(s.data)
	s.data = append(append(append(append(s.data, space...), 0), key...), value...)
	s.changes = append(s.changes, sorterChange{uint32(start), uint32(len(s.data) - len(value)), uint32(len(s.data))})
	if len(s.data) < s.limit {
		return nil
	}
	return s.flush()
}

func (s *sorter) flush() error {
	if len(s.changes) == 0 {
		return nil
	}
	key := func(c sorterChange) []byte { return s.data[c.key:c.value] }
	// Of the changes to one key, the last comes first.
	slices.SortFunc(s.changes, func(a, b sorterChange) int { return cmp.Or(bytes.Compare(key(a), key(b)), cmp.Compare(b.key, a.key)) })
	last := slices.CompactFunc(s.changes, func(a, b sorterChange) bool { return bytes.Equal(key(a), key(b)) })
	defer func() { s.data, s.changes = s.data[:0], s.changes[:0] }()
	return s.backend.Write(func(yield func(key, value []byte) bool) {
		for _, c := range last {
			var value []byte
			if c.end > c.value {
				value = s.data[c.value:c.end]
			}
			if !yield(key(c), value) {
				return
			}
		}
	})
}

// each lends visit the entries of a space, in order.
func (s *sorter) each(space string, visit func(key, value []byte) error) error {
	if err := s.flush(); err != nil {
		return err
	}
	return eachEntry(s.backend, space, visit)
}

func eachEntry(backend stores.Backend, state string, visit func(key, value []byte) error) error {
	var failure error
	err := backend.Scan([]byte(state+"\x00"), []byte(state+"\x01"), func(key, value []byte) bool {
		failure = visit(key[len(state)+1:], value)
		return failure == nil
	})
	return cmp.Or(failure, err)
}

// inScratch lends use a temporary folder. It is not in WEIR_STATE_DIR, which an instance may be using.
func inScratch(use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "weir-")
	if err != nil {
		return fmt.Errorf("%w: set TMPDIR to a folder with room for the state", err)
	}
	return errors.Join(use(dir), os.RemoveAll(dir))
}

// withBackend lends use the backend of a kind that is in dir.
func withBackend(c *Config, kind, dir string, use func(stores.Backend) error) error {
	size := newBudget(c).backend
	if kind == backendRocksDB {
		size = min(size, 16<<20) // a scan reads nothing twice
	}
	engine := newEngine(kind, size)
	defer engine.close()
	backend, err := engine.open(dir)
	if err != nil {
		return err
	}
	defer backend.Close()
	return use(backend)
}

// withSorter lends use an empty sorter, which is on disk whatever WEIR_STATE_BACKEND is, if it can be.
func withSorter(c *Config, use func(*sorter) error) error {
	kind := backendMemory
	if haveRocksDB {
		kind = backendRocksDB
	}
	return inScratch(func(dir string) error {
		return withBackend(c, kind, dir, func(backend stores.Backend) error { return use(newSorter(c, backend)) })
	})
}
