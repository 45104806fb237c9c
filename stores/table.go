package stores

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
	"unsafe"
)

// A table is a hash table of byte strings that holds almost no pointers, so
// that a cache of millions of keys costs the garbage collector nothing. Entries
// are never removed one by one: shrink and keep build a new table.
type table struct {
	slots   []slot // open addressing, at most half full
	entries []entry
	loose   int      // how many of the last entries have no slot yet
	pages   [][]byte // each entry's key, and then its value
	open    int      // the page that small entries are added to
	paged   int      // the bytes allocated for pages
	touched byte     // keeps the compiler from dropping the reads of touch
	room    int      // what a new entry gets for its value: what the last small one needed
}

type slot struct {
	hash  uint32
	entry uint32 // index + 1, so that zero is a free slot
}

type entry struct {
	page, offset uint32
	keyLen       uint32
	valueLen     uint32 // 0: there is no value
	room         uint32 // how long the value may grow in place
	uses         uint8  // saturating; halved by each shrink
	flags        flags
}

type flags uint8

const (
	unread  flags = 1 << iota // the backend has not been asked, so the value is unknown
	changed                   // written in the open epoch
	unsaved                   // newer than the backend
	logged                    // if changed: it may have had a value when the epoch began
	stored                    // the backend may have a value
	linked                    // in its state's index
)

func (e *entry) is(f flags) bool { return e.flags&f != 0 }

func (e *entry) mark(f flags, on bool) {
	if e.flags &^= f; on {
		e.flags |= f
	}
}

const (
	pageSize  = 32 << 10
	slotSize  = int(unsafe.Sizeof(slot{}))
	entrySize = int(unsafe.Sizeof(entry{}))
)

// The seed is random so that no choice of keys can make them collide.
var seed = maphash.MakeSeed()

func hashKey(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// size is the memory that the table holds, or would after a lookup.
func (t *table) size() int {
	return t.paged + (len(t.slots)+2*t.loose)*slotSize + cap(t.entries)*entrySize
}

func (t *table) key(e *entry) []byte {
	end := e.offset + e.keyLen
	return t.pages[e.page][e.offset:end:end]
}

// value returns nil if the key has no value. The slice is valid until set.
func (t *table) value(e *entry) []byte {
	if e.valueLen == 0 {
		return nil
	}
	start := e.offset + e.keyLen
	return t.pages[e.page][start : start+e.valueLen : start+e.valueLen]
}

// lookup returns key's entry, or else the free slot in which it belongs.
func (t *table) lookup(key []byte, hash uint32) *slot {
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if s := &t.slots[i]; s.entry == 0 || s.hash == hash && bytes.Equal(t.key(&t.entries[s.entry-1]), key) {
			return s
		}
	}
}

// get returns key's entry, or nil. It changes nothing, and so misses one that is loose; Save sees to
// it that the backend has none of those.
func (t *table) get(key []byte) *entry {
	if len(t.slots) > 0 {
		if s := t.lookup(key, hashKey(key)); s.entry != 0 {
			return &t.entries[s.entry-1]
		}
	}
	return nil
}

// locate returns the index of key's entry, adding one with no value if needed.
func (t *table) locate(key []byte) (index uint32, added bool) {
	t.prepare()
	hash := hashKey(key)
	s := t.lookup(key, hash)
	if added = s.entry == 0; added {
		t.entries = append(t.entries, entry{})
		t.place(&t.entries[len(t.entries)-1], key, t.room)
		*s = slot{hash, uint32(len(t.entries))}
	}
	return s.entry - 1, added
}

// add is locate for a key that is known to be new. It leaves finding a slot to the next lookup,
// which for the elements of a list may never come.
func (t *table) add(key []byte) (index uint32) {
	t.entries, t.loose = append(t.entries, entry{}), t.loose+1
	t.place(&t.entries[len(t.entries)-1], key, t.room)
	return uint32(len(t.entries) - 1)
}

// prepare gives every entry a slot, and leaves room for one more.
func (t *table) prepare() {
	if t.loose > 0 || 2*len(t.entries) >= len(t.slots) {
		t.grow()
	}
}

func (t *table) grow() {
	if old := t.slots; 2*len(t.entries) >= len(old) {
		t.slots = make([]slot, max(16, 2<<bits.Len(uint(len(t.entries)))))
		for _, s := range old {
			if s.entry != 0 {
				t.insert(s)
			}
		}
	}
	for ; t.loose > 0; t.loose-- {
		index := len(t.entries) - t.loose
		t.insert(slot{hashKey(t.key(&t.entries[index])), uint32(index + 1)})
	}
}

func (t *table) insert(s slot) {
	mask := uint32(len(t.slots) - 1)
	i := s.hash & mask
	for t.slots[i].entry != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = s
}

// set copies value into e. An empty value means none.
func (t *table) set(e *entry, value []byte) {
	if len(value) > int(e.room) {
		// The slack keeps a growing value from moving on every write.
		t.place(e, t.key(e), len(value)+len(value)/4)
		if e.room <= 64 {
			t.room = int(e.room)
		}
	}
	e.valueLen = uint32(copy(t.pages[e.page][e.offset+e.keyLen:], value))
}

// place gives e new space and copies key there. Its old space stays unused
// until the next shrink.
func (t *table) place(e *entry, key []byte, room int) {
	need, page := len(key)+room, t.open
	if len(t.pages) == 0 || need > cap(t.pages[page])-len(t.pages[page]) {
		// Pages start small, because a task may have many states that are nearly empty.
		size := min(pageSize, max(256, t.paged))
		page = len(t.pages)
		if need > size/4 {
			size = need
		} else {
			t.open = page
		}
		t.pages = append(t.pages, make([]byte, 0, size))
		t.paged += size
	}
	offset := len(t.pages[page])
	t.pages[page] = t.pages[page][:offset+need]
	copy(t.pages[page][offset:], key)
	e.page, e.offset, e.keyLen, e.room = uint32(page), uint32(offset), uint32(len(key)), uint32(room)
}

// shrink keeps the most used entries, and of equals the newest, up to about
// limit bytes. No entry may be changed or unsaved. It calls evict for each entry
// that it leaves out.
func (t *table) shrink(limit int, evict func(*entry)) {
	cost := func(e *entry) int {
		return int(e.keyLen) + max(t.room, int(e.valueLen+e.valueLen/4)) + entrySize + 4*slotSize
	}
	var byUses [256]int
	for i := range t.entries {
		if e := &t.entries[i]; !e.is(unread) {
			byUses[e.uses] += cost(e)
		}
	}
	limit -= min(pageSize, limit/2) // the last page may be nearly empty
	cutoff := len(byUses) - 1
	for ; cutoff > 0 && byUses[cutoff] <= limit; cutoff-- {
		limit -= byUses[cutoff]
	}
	// The entries at the cutoff share what is left; the oldest of them go.
	excess := byUses[cutoff] - limit

	var kept table
	for i := range t.entries {
		e := &t.entries[i]
		if int(e.uses) < cutoff || int(e.uses) == cutoff && excess > 0 || e.is(unread) {
			if int(e.uses) == cutoff && !e.is(unread) {
				excess -= cost(e)
			}
			evict(e)
			continue
		}
		index, _ := kept.locate(t.key(e))
		k := &kept.entries[index]
		kept.set(k, t.value(e))
		k.uses, k.flags = e.uses/2, e.flags&stored
	}
	kept.entries = slices.Clone(kept.entries) // without the room that append left
	*t = kept
}
