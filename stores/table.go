package stores

import (
	"bytes"
	"hash/maphash"
	"iter"
	"slices"
	"unsafe"
)

// A table is a hash table of byte strings that holds almost no pointers, so
// that a cache of millions of keys costs the garbage collector nothing. Entries
// are never removed one by one: shrink builds a new table.
type table struct {
	slots   []slot // open addressing, at most half full
	entries []entry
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
	valueLen     uint32 // 0: the key is known to have no value
	room         uint32 // how long the value may grow in place
	uses         uint8  // saturating; halved by each shrink
	changed      bool   // written in the open epoch
	unsaved      bool   // newer than the backend
}

const (
	pageSize  = 32 << 10
	slotSize  = int(unsafe.Sizeof(slot{}))
	entrySize = int(unsafe.Sizeof(entry{}))
)

// The seed is random so that no choice of keys can make them collide.
var seed = maphash.MakeSeed()

func hashKey(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// size is the memory that the table holds.
func (t *table) size() int { return t.paged + len(t.slots)*slotSize + cap(t.entries)*entrySize }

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

// locate returns the index of key's entry, adding one with no value if needed.
func (t *table) locate(key []byte) (index uint32, added bool) {
	if 2*len(t.entries) >= len(t.slots) {
		t.grow()
	}
	hash, mask := hashKey(key), uint32(len(t.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &t.slots[i]
		if s.entry == 0 {
			t.entries = append(t.entries, entry{})
			t.place(&t.entries[len(t.entries)-1], key, t.room)
			*s = slot{hash, uint32(len(t.entries))}
			return s.entry - 1, true
		}
		if s.hash == hash && bytes.Equal(t.key(&t.entries[s.entry-1]), key) {
			return s.entry - 1, false
		}
	}
}

// warmFrom is the size from which a table no longer fits the processor's cache.
const warmFrom = 256 << 10

// warm reads the memory that locate will need for these keys, or most of them. A
// lookup is three reads, each of which waits for the one before. Taken a stage at
// a time over many keys, the reads are independent and their waits overlap.
func (t *table) warm(keys [][]byte) {
	if t.size() < warmFrom {
		return
	}
	var hashes, found [warmBatch]uint32
	mask := uint32(len(t.slots) - 1)
	for keys := range slices.Chunk(keys, warmBatch) {
		for i, key := range keys {
			hashes[i] = hashKey(key)
		}
		for i := range keys {
			found[i] = t.slots[hashes[i]&mask].entry
		}
		n := 0
		for _, hash := range hashes[:len(keys)] {
			i := hash & mask
			for t.slots[i].entry != 0 && t.slots[i].hash != hash {
				i = (i + 1) & mask
			}
			if t.slots[i].entry != 0 {
				found[n] = t.slots[i].entry - 1
				n++
			}
		}
		t.touch(found[:n])
	}
}

const warmBatch = 128

// touch reads both ends of each entry's bytes, as the last two stages of warm.
func (t *table) touch(indexes []uint32) {
	sum := t.touched
	for _, i := range indexes {
		sum += t.entries[i].uses
	}
	for _, i := range indexes {
		e := &t.entries[i]
		if size := e.keyLen + e.valueLen; size > 0 {
			sum += t.pages[e.page][e.offset] + t.pages[e.page][e.offset+size-1]
		}
	}
	t.touched = sum
}

// each yields the given entries in turn, having touched them in batches.
func (t *table) each(indexes []uint32) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for batch := range slices.Chunk(indexes, warmBatch) {
			t.touch(batch)
			for _, i := range batch {
				if !yield(&t.entries[i]) {
					return
				}
			}
		}
	}
}

func (t *table) grow() {
	old := t.slots
	t.slots = make([]slot, max(16, 2*len(old)))
	mask := uint32(len(t.slots) - 1)
	for _, s := range old {
		if s.entry == 0 {
			continue
		}
		i := s.hash & mask
		for t.slots[i].entry != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = s
	}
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
// limit bytes. No entry may be changed or unsaved. It reports whether it had to
// leave out an entry that has a value.
func (t *table) shrink(limit int) (evicted bool) {
	cost := func(e *entry) int {
		return int(e.keyLen) + max(t.room, int(e.valueLen+e.valueLen/4)) + entrySize + 4*slotSize
	}
	var byUses [256]int
	for i := range t.entries {
		byUses[t.entries[i].uses] += cost(&t.entries[i])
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
		if int(e.uses) < cutoff || int(e.uses) == cutoff && excess > 0 {
			if int(e.uses) == cutoff {
				excess -= cost(e)
			}
			evicted = evicted || e.valueLen > 0
			continue
		}
		index, _ := kept.locate(t.key(e))
		kept.set(&kept.entries[index], t.value(e))
		kept.entries[index].uses = e.uses / 2
	}
	kept.entries = slices.Clone(kept.entries) // without the room that append left
	*t = kept
	return evicted
}
