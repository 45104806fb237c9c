package stores

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
)

// A state is the cache of one named state. A store's key for one of its entries
// is the name, a zero byte, and then the entry's own key.
type state struct {
	Declaration
	table
	store  *Store
	prefix []byte
	keyed  bool
	index  index // nil if each key has one entry

	expiry Expiry

	maxEntry int      // the most that a key and its value may take together
	changed  []uint32 // the entries written in the open epoch
	whole    bool     // the backend has no entry that the table lacks
	union    [][]byte
	// compactAt is the number of entries at which to look for those that have gone.
	compactAt int

	// These are for queries. sealed is changed as it was for the last epoch.
	sealed               []uint32
	priors, sealedPriors priors
	show, showKey        func(data []byte) ([]byte, error)
	// These are for dumps, which show an accumulator where a query shows its result.
	keyForm, mapKeyForm, form Form

	record  uint64 // the record for which current was looked up
	current uint32
	lookups int      // since the last prefetch
	guesses []uint32 // of the entry of each key in the store's batch
}

// An index finds a state's entries in order, which its table cannot.
type index interface {
	// link adds an entry that has a value. The index may drop it, and clear its
	// flag, once it has none that is visible.
	link(entry uint32)
	// covers reports whether the backend is known to lack a key that the table lacks.
	covers(key []byte) bool
	size() int
	// shrink evicts entries until the state takes about limit bytes.
	shrink(limit int)
	// move follows a compaction, and returns what that took beyond the entries, in entries.
	move(moves []uint32) (cost int)
}

// An entry's value, in the cache, the backend and the changelog alike, is a
// format version, the time of the write in milliseconds as six bytes, and then
// what the state's codec wrote.
const (
	entryVersion = 1
	entryHeader  = 7
)

// WrittenAt returns the time in an entry's value.
func WrittenAt(value []byte) int64 {
	return int64(binary.BigEndian.Uint16(value[1:]))<<32 | int64(binary.BigEndian.Uint32(value[3:]))
}

// Payload returns what the codec wrote in an entry's value.
func Payload(value []byte) []byte { return value[entryHeader:] }

func (st *state) appendHeader(dst []byte) []byte {
	// A clock that has gone back must not write what has already expired.
	now := max(st.store.now, st.expiry.Floor)
	st.expiry.Newest = max(st.expiry.Newest, now)
	return appendHeader(dst, now)
}

func appendHeader(dst []byte, written int64) []byte {
	return binary.BigEndian.AppendUint64(dst, entryVersion<<56|uint64(written)<<8)[:len(dst)+entryHeader]
}

func checkEntry(value []byte) error {
	if len(value) < entryHeader || value[0] != entryVersion {
		return fmt.Errorf("an entry is not in format version %d: it was written by a later release, or by another program", entryVersion)
	}
	return nil
}

func (st *state) size() int {
	if st.index == nil {
		return st.table.size()
	}
	return st.table.size() + st.index.size()
}

// currentKey returns the key that the state is acting on; operator state has none.
func (st *state) currentKey() []byte {
	s := st.store
	switch {
	case !s.active:
		s.Reject(fmt.Errorf("state %q was used outside a handler", st.Name))
	case !st.keyed:
		return nil
	case s.key == nil:
		s.Reject(fmt.Errorf("state %q is keyed, and was used where there is no current key", st.Name))
	}
	return s.key
}

// find returns the index of key's entry, adding one if needed.
func (st *state) find(key []byte) (index uint32, added bool) {
	index, added = st.locate(key)
	if added && !st.whole && (st.index == nil || !st.index.covers(key)) {
		st.entries[index].flags = unread | stored
	}
	return index, added
}

// use notes that the job has asked for an entry.
func (st *state) use(index uint32) {
	e := &st.entries[index]
	e.uses = uint8(min(uint(e.uses)+1, math.MaxUint8))
}

// guessed reports whether the guess for the i-th key of the batch is key's entry.
func (st *state) guessed(i int, key []byte) bool {
	return uint(i) < uint(len(st.guesses)) && bytes.Equal(st.key(&st.entries[st.guesses[i]]), key)
}

// own returns the index of the entry whose key is the current key.
func (st *state) own() uint32 {
	if st.record != st.store.record {
		st.findOwn()
	}
	return st.current
}

func (st *state) findOwn() {
	s := st.store
	if s.key != nil && st.guessed(s.inBatch, s.key) {
		st.current = st.guesses[s.inBatch]
	} else {
		st.current, _ = st.find(st.currentKey())
	}
	st.use(st.current)
	st.record = s.record
	st.lookups++
}

func (st *state) link(index uint32) {
	if e := &st.entries[index]; st.index != nil && e.valueLen > 0 && !e.is(linked) {
		e.mark(linked, true)
		st.index.link(index)
	}
}

// stored returns an entry's value, header included and whatever its age, or nil.
func (st *state) stored(index uint32) []byte {
	if st.entries[index].is(unread) {
		if err := st.load([]uint32{index}); err != nil {
			st.store.fail(err)
		}
	}
	return st.value(&st.entries[index])
}

// read returns what the codec wrote for an entry, or nil.
func (st *state) read(index uint32) []byte {
	e := &st.entries[index]
	// Nearly every read is of a live entry that is cached.
	if value := st.value(e); value != nil && !st.RefreshOnRead && !st.expired(value) {
		return Payload(value)
	}
	return st.visit(st.key(e), st.stored(index))
}

// put is write by key.
func (st *state) put(key, value []byte) {
	index, _ := st.find(key)
	st.write(index, value)
}

// remove deletes an entry, if there is one to be seen.
func (st *state) remove(index uint32) {
	if st.visible(st.stored(index)) {
		st.write(index, nil)
	}
}

// write replaces an entry's value, header included, or deletes it, on behalf of
// the current record. It does not need to know the old value.
func (st *state) write(index uint32, value []byte) {
	s, e := st.store, &st.entries[index]
	old, size := st.value(e), int(e.keyLen)+len(value)
	if size > st.maxEntry && value != nil || !s.undo.add(undoStep{st, index, uint32(len(old)), e.flags}, old, size) {
		st.refuse(size)
	}
	st.change(index, e, old, value)
}

func (st *state) refuse(size int) {
	if size > st.maxEntry {
		st.store.Reject(fmt.Errorf("state %q: an entry of %d bytes is over the %d that its changelog topic's max.message.bytes allows", st.Name, size, st.maxEntry))
	}
	st.store.Reject(fmt.Errorf("one record may make %d state writes of %d MiB in all, and this one made more", MaxRecordWrites, MaxRecordBytes>>20))
}

// change is write with no way back. It is given the entry and its old value.
func (st *state) change(index uint32, e *entry, old, value []byte) {
	flags, growth := e.flags, len(value)-len(old)
	if flags&changed == 0 {
		if flags &^= logged; old != nil || flags&unread != 0 {
			flags |= logged
		}
		if st.changed = append(st.changed, index); st.store.keepsCommitted {
			st.priors.add(old, flags&unread != 0)
		}
		growth += int(e.keyLen) + len(old)
	}
	e.flags = flags&^unread | changed
	st.store.pending += growth
	if len(value) == len(old) {
		copy(old, value)
	} else {
		st.set(e, value)
	}
	if st.index != nil {
		st.link(index)
	}
}

// load reads the given entries, which are unread, in one call.
func (st *state) load(indexes []uint32) error {
	s := st.store
	st.sort(indexes)
	s.keyBytes, s.keys = s.keyBytes[:0], s.keys[:0]
	for _, i := range indexes {
		start := len(s.keyBytes)
		s.keyBytes = append(append(s.keyBytes, st.prefix...), st.key(&st.entries[i])...)
		s.keys = append(s.keys, s.keyBytes[start:])
		st.entries[i].mark(unread|stored, false)
	}
	var bad error
	err := s.backend.Get(s.keys, func(i int, value []byte) {
		if bad = cmp.Or(bad, checkEntry(value)); bad == nil {
			st.fill(indexes[i], value)
		}
	})
	return st.readError(cmp.Or(err, bad))
}

func (st *state) readError(err error) error {
	if err != nil {
		return fmt.Errorf("reading state %q: %w", st.Name, err)
	}
	return nil
}

// fill gives an entry the value that the backend has.
func (st *state) fill(index uint32, value []byte) {
	e := &st.entries[index]
	e.flags = e.flags&^unread | stored
	st.set(e, value)
	st.link(index)
}

// adopt caches what the backend has for key, unless the table knows better.
func (st *state) adopt(key, value []byte) {
	if !st.visible(value) {
		return
	}
	if index, added := st.locate(key); added || st.entries[index].is(unread) {
		st.fill(index, value)
	}
}

// A page of the backend ends at pageBytes, or at a number of entries up to pageEntries.
// A reader that may well stop early starts with fewEntries.
const (
	fewEntries  = 4
	pageEntries = 256
	pageBytes   = 256 << 10
)

// page passes take the backend's first entries from the key from on, among those
// whose keys start with within. It returns where the next page starts, or nil.
func (st *state) page(within, from []byte, most int, take func(key, value []byte)) (next []byte, err error) {
	entries, size := 0, 0
	full := func(key []byte) []byte { return append(bytes.Clone(st.prefix), key...) }
	var bad error
	err = st.store.backend.Scan(full(from), after(full(within)), func(key, value []byte) bool {
		key = key[len(st.prefix):]
		if entries++; entries > most || size > pageBytes {
			next = bytes.Clone(key)
			return false
		}
		if bad = checkEntry(value); bad == nil {
			size += len(key) + len(value)
			take(key, value)
		}
		return bad == nil
	})
	return next, st.readError(cmp.Or(err, bad))
}

// after returns the first key past all that start with prefix, which has a byte
// that is not 0xff.
func after(prefix []byte) []byte {
	n := len(prefix)
	for prefix[n-1] == 0xff {
		n--
	}
	end := bytes.Clone(prefix[:n])
	end[n-1]++
	return end
}

// evict shrinks the table, and tells lost of each entry that takes a visible value
// with it.
func (st *state) evict(limit int, lost func(*entry)) {
	// Windows, joins and timers remove as much as they add. What has gone must not crowd out the rest.
	for i := range st.entries {
		if e := &st.entries[i]; st.index != nil && e.valueLen == 0 {
			e.mark(unread, true)
		}
	}
	st.shrink(limit, func(e *entry) {
		if st.visible(st.value(e)) {
			st.whole = false
			lost(e)
		}
	})
}
