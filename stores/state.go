package stores

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A Declaration is what must stay the same about a state for its stored entries
// to keep their meaning.
type Declaration struct {
	Name   string
	Kind   string
	Format string
}

// A state is the cache of one named state. A store's key for one of its entries
// is the name, a zero byte, and then the entry's own key.
type state struct {
	Declaration
	table
	store  *Store
	prefix []byte

	maxEntry int      // the most that a key and its value may take together
	changed  []uint32 // the entries written in the open epoch
	whole    bool     // the backend has no entry that the table lacks

	record  uint64 // the record for which current was looked up
	current uint32
	lookups int // since the last prefetch
}

// An entry's value, in the cache, the backend and the changelog alike, is a
// format version, the time of the write in milliseconds as six bytes, and then
// what the state's codec wrote.
const (
	entryVersion = 1
	entryHeader  = 7
)

func appendEntryHeader(dst []byte, now int64) []byte {
	return binary.BigEndian.AppendUint64(dst, entryVersion<<56|uint64(now)<<8)[:len(dst)+entryHeader]
}

func checkEntry(value []byte) error {
	if len(value) < entryHeader || value[0] != entryVersion {
		return fmt.Errorf("an entry is not in format version %d: it was written by a later release, or by another program", entryVersion)
	}
	return nil
}

// entry returns the entry of the current key, read from the backend if need be.
func (st *state) entry() *entry {
	s := st.store
	if st.record != s.record {
		if s.key == nil {
			s.Reject(fmt.Errorf("state %q was used outside a handler, where there is no current key", st.Name))
		}
		index, added := st.locate(s.key)
		if added && !st.whole {
			if err := st.load([]uint32{index}); err != nil {
				s.fail(err)
			}
		}
		if e := &st.entries[index]; e.uses < math.MaxUint8 {
			e.uses++
		}
		st.record, st.current = s.record, index
		st.lookups++
	}
	return &st.entries[st.current]
}

// read returns what the codec wrote for the current key, or nil.
func (st *state) read() []byte {
	value := st.value(st.entry())
	if value == nil {
		return nil
	}
	return value[entryHeader:]
}

// write replaces the current key's value, header included, or deletes it.
func (st *state) write(value []byte) {
	s := st.store
	e := st.entry()
	if value == nil && e.valueLen == 0 {
		return
	}
	size := len(s.key) + len(value)
	if value != nil && size > st.maxEntry {
		s.Reject(fmt.Errorf("state %q: an entry of %d bytes is over the %d that its changelog topic's max.message.bytes allows", st.Name, size, st.maxEntry))
	}
	s.remember(st, e, size)
	if !e.changed {
		e.changed = true
		st.changed = append(st.changed, st.current)
		s.pending += int(e.keyLen + e.valueLen)
	}
	s.pending += len(value) - int(e.valueLen)
	st.set(e, value)
}

// load reads the given entries, which were just added, in one call.
func (st *state) load(indexes []uint32) error {
	s := st.store
	st.sort(indexes)
	s.keyBytes, s.keys = s.keyBytes[:0], s.keys[:0]
	for _, i := range indexes {
		start := len(s.keyBytes)
		s.keyBytes = append(append(s.keyBytes, st.prefix...), st.key(&st.entries[i])...)
		s.keys = append(s.keys, s.keyBytes[start:])
	}
	var bad error
	err := s.backend.Get(s.keys, func(i int, value []byte) {
		bad = cmp.Or(bad, checkEntry(value))
		st.set(&st.entries[indexes[i]], value)
	})
	if err = cmp.Or(err, bad); err != nil {
		return fmt.Errorf("reading state %q: %w", st.Name, err)
	}
	return nil
}

// sort orders entries by key. It compares eight bytes that it has copied out of
// each key, past the part that all share, because following an index to its key
// misses the processor's cache.
func (st *state) sort(indexes []uint32) {
	if len(indexes) < 2 {
		return
	}
	key := func(i uint32) []byte { return st.key(&st.entries[i]) }
	shared := key(indexes[0])
	for _, i := range indexes {
		for !bytes.HasPrefix(key(i), shared) {
			shared = shared[:len(shared)-1]
		}
	}
	type item struct {
		head  uint64
		index uint32
	}
	items := make([]item, len(indexes))
	for n, i := range indexes {
		var head [8]byte
		copy(head[:], key(i)[len(shared):])
		items[n] = item{binary.BigEndian.Uint64(head[:]), i}
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(key(a.index), key(b.index))
	})
	for n, it := range items {
		indexes[n] = it.index
	}
}
