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

// touchFrom is the size from which a table no longer fits the processor's cache.
const touchFrom = 2 << 20

// guess sets each of guesses to the index of an entry that is very likely its key's,
// if that key has one, and warms the entry. The table must not be empty.
//
// A lookup is three reads, each of which waits for the one before. Taken a stage at
// a time over many keys, and with no branch on what they find, the reads are
// independent and their waits overlap.
func (t *table) guess(keys [][]byte, guesses []uint32) {
	for i, key := range keys {
		guesses[i] = hashKey(key)
	}
	slots, mask := t.slots, uint32(len(t.slots)-1)
	for i, hash := range guesses {
		first, second, third := slots[hash&mask], slots[(hash+1)&mask], slots[(hash+2)&mask]
		entry := third.entry
		if second.hash == hash {
			entry = second.entry
		}
		if first.hash == hash {
			entry = first.entry
		}
		guesses[i] = max(entry, 1) - 1
	}
	if t.size() >= touchFrom {
		for batch := range slices.Chunk(guesses, warmBatch) {
			t.touch(batch)
		}
	}
}

const warmBatch = 128

// touch reads both ends of each entry's bytes, so that they are in the processor's cache.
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

// touchSlots reads where each of the keys belongs, so that adding them does not wait
// for one read after another.
func (t *table) touchSlots(keys [][]byte) {
	var hashes [warmBatch]uint32
	for i, key := range keys {
		hashes[i] = hashKey(key) & uint32(len(t.slots)-1)
	}
	for _, slot := range hashes[:len(keys)] {
		t.touched += byte(t.slots[slot].entry)
	}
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
	items := make([]sortItem, len(indexes))
	for n, i := range indexes {
		items[n] = sortItem{head(key(i)[len(shared):]), i}
	}
	order := func(a, b sortItem) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(key(a.index), key(b.index))
	}
	if len(items) < 256 {
		slices.SortFunc(items, order)
	} else {
		items = sortByHead(items)
		for start, end := 0, 1; start < len(items); start, end = end, end+1 {
			for end < len(items) && items[end].head == items[start].head {
				end++
			}
			if end-start > 1 {
				slices.SortFunc(items[start:end], order)
			}
		}
	}
	for n, it := range items {
		indexes[n] = it.index
	}
}

type sortItem struct {
	head  uint64
	index uint32
}

// sortByHead is a radix sort. It takes a quarter of the time of one that compares.
func sortByHead(items []sortItem) []sortItem {
	var counts [8][256]uint32
	for _, it := range items {
		for b := range counts {
			counts[b][byte(it.head>>(8*b))]++
		}
	}
	spare := make([]sortItem, len(items))
	for b := range counts {
		next, shift := &counts[b], 8*b
		if int(next[byte(items[0].head>>shift)]) == len(items) {
			continue
		}
		var total uint32
		for value, count := range next {
			next[value], total = total, total+count
		}
		for _, it := range items {
			value := byte(it.head >> shift)
			spare[next[value]] = it
			next[value]++
		}
		items, spare = spare, items
	}
	return items
}

// head returns a number that orders as the first eight bytes of b do.
func head(b []byte) uint64 {
	var first [8]byte
	copy(first[:], b)
	return binary.BigEndian.Uint64(first[:])
}
