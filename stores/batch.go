package stores

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

// This file holds what a table does with many entries at once, arranged so as to
// miss the processor's cache as little as it can.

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

// sort orders entries by key. It compares eight bytes that it has copied out of
// each key, past the part that all share, because following an index to its key
// misses the processor's cache.
func (t *table) sort(indexes []uint32) {
	if len(indexes) < 2 {
		return
	}
	key := func(i uint32) []byte { return t.key(&t.entries[i]) }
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
		items[n] = item{head(key(i)[len(shared):]), i}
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

// head returns a number that orders as the first eight bytes of b do.
func head(b []byte) uint64 {
	var first [8]byte
	copy(first[:], b)
	return binary.BigEndian.Uint64(first[:])
}
