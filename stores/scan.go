package stores

import (
	"bytes"
	"slices"

	"github.com/tidwall/btree"
)

// scan calls yield, in the order of their keys, for a group's visible entries with
// their values as they are when they are reached, until it returns false. It skips
// one that has been removed by then. What is added meanwhile is not reached, provided
// that its key is past all the group's others, or not past the one being yielded.
//
// It merges the cached entries with the backend's, a page at a time, so that a
// group may be larger than memory.
//
// from is the group, or one of its keys, at which the scan then starts. most is the size of
// its first page.
func (c *collection) scan(from []byte, most int, yield func(key, value []byte) bool) {
	chain := c.chain(groupOf(from))
	group := c.groups.key(&c.groups.entries[chain])
	cached, rest := c.open(chain, group, most)
	defer func() { c.spare = cached.buf }()
	if len(from) > len(group) {
		if cached.seek(from); rest != nil && bytes.Compare(from, rest) > 0 {
			rest = bytes.Clone(from)
		}
	}

	// before yields the cached entries up to key, or all for nil.
	before := func(key []byte) bool {
		for e := cached.peek(); e != nil && (key == nil || bytes.Compare(c.key(e), key) < 0); e = cached.peek() {
			c.yielded = cached.batch[0]
			c.use(c.yielded)
			cached.batch = cached.batch[1:]
			if value := c.value(e); c.visible(value) && !yield(c.key(e), value) {
				return false
			}
		}
		return true
	}
	for ; before(rest) && rest != nil; most = min(4*most, pageEntries) {
		var data []byte
		var page [][2][]byte
		rest = c.readPage(group, rest, most, func(key, value []byte) {
			data = append(append(data, key...), value...)
			n := len(data) - len(value)
			page = append(page, [2][]byte{data[n-len(key) : n], data[n:]})
		})
		for _, pair := range page {
			key, value := pair[0], pair[1]
			if !before(key) {
				return
			}
			if e := cached.peek(); e != nil && bytes.Equal(c.key(e), key) {
				continue
			}
			if e := c.get(key); e != nil && !e.is(unread) {
				value = c.value(e)
			}
			if c.visible(value) && !yield(key, value) {
				return
			}
		}
	}
}

// open returns a cursor on a group's cached entries, and the key from which the
// backend may have others, or nil. It first caches pages until it has the group's
// first entry, so that no later scan has to wade through what has been removed.
func (c *collection) open(chain uint32, group []byte, most int) (_ cursor, rest []byte) {
	for ; ; most = min(4*most, pageEntries) {
		cached := c.cursor(chain)
		if c.whole || c.chains[chain].complete {
			return cached, nil
		}
		if rest = c.frontiers[chain]; rest == nil {
			rest = group
		} else if e := cached.peek(); e != nil && bytes.Compare(c.key(e), rest) < 0 {
			return cached, rest
		}
		c.spare = cached.buf
		if c.frontiers[chain] = c.readPage(group, rest, most, c.adopt); c.frontiers[chain] == nil {
			delete(c.frontiers, chain)
			c.chains[chain].complete = true
		}
	}
}

func (c *collection) readPage(group, from []byte, most int, take func(key, value []byte)) []byte {
	next, err := c.page(group, from, most, take)
	if err != nil {
		c.store.fail(err)
	}
	return next
}

// A cursor goes through a group's cached entries in order, a batch at a time.
type cursor struct {
	*collection
	batch, buf []uint32
	// While there may be more, tree is set. They come after last and no later than end.
	tree      *btree.BTreeG[uint32]
	last, end uint32
	// Until the first batch, size is 0, and last is itself to come. Most scans want few
	// entries, so batches start small.
	size int
}

// shortChain is the most that is sorted for each scan.
const shortChain = 32

func (c *collection) cursor(chain uint32) cursor {
	k := cursor{collection: c, buf: c.spare[:0]}
	c.spare = nil // scans may nest
	at := &c.chains[chain].first
	for next := *at; next != 0; next = c.next[next-1] {
		k.buf = append(k.buf, next-1)
	}
	if len(k.buf) > 2 {
		c.touch(k.buf[:min(len(k.buf), warmBatch)])
	}
	k.buf = slices.DeleteFunc(k.buf, func(index uint32) bool { return !c.keep(index) })
	for _, index := range k.buf {
		*at, at = index+1, &c.next[index]
	}
	*at = 0
	slices.Reverse(k.buf) // which is all that a list needs
	order := func(a, b uint32) int { return bytes.Compare(c.keyOf(a), c.keyOf(b)) }
	slices.SortFunc(k.buf, order)

	// A list is nearly always read whole, and has little use for a tree.
	if k.tree = c.trees[chain]; k.tree == nil && (len(k.buf) <= shortChain || c.Kind == KindList && len(k.buf) <= warmBatch) {
		k.batch = k.buf
		return k
	}
	if k.tree == nil {
		k.tree = btree.NewBTreeGOptions(func(a, b uint32) bool { return bytes.Compare(c.keyOf(a), c.keyOf(b)) < 0 }, btree.Options{NoLocks: true})
		c.trees[chain] = k.tree
	}
	for _, index := range k.buf {
		k.tree.Load(index)
	}
	c.chains[chain].first, c.inTrees = 0, c.inTrees+len(k.buf)
	k.last, _ = k.tree.Min()
	if k.end, _ = k.tree.Max(); k.tree.Len() == 0 {
		k.tree = nil
	}
	return k
}

// keep reports whether an entry is to stay in the index, and if not unflags it.
func (c *collection) keep(index uint32) bool {
	e := &c.entries[index]
	e.mark(linked, c.visible(c.value(e)))
	return e.is(linked)
}

// seek passes over the entries before key.
func (k *cursor) seek(key []byte) {
	if k.tree != nil && bytes.Compare(k.keyOf(k.last), key) < 0 {
		k.sought = key
		k.fill(soughtIndex, true)
		return
	}
	i, _ := slices.BinarySearchFunc(k.batch, key, func(index uint32, key []byte) int { return bytes.Compare(k.keyOf(index), key) })
	k.batch = k.batch[i:]
}

// peek returns the next entry, or nil.
func (k *cursor) peek() *entry {
	for len(k.batch) == 0 {
		if k.tree == nil {
			return nil
		}
		k.fill(k.last, k.size == 0)
	}
	return &k.entries[k.batch[0]]
}

// fill takes the next batch from the tree, and removes from that what has gone.
func (k *cursor) fill(from uint32, inclusive bool) {
	batch, tree, end := k.buf[:0], k.tree, k.keyOf(k.end)
	k.size = min(max(2, 2*k.size), shortChain)
	tree.Ascend(from, func(index uint32) bool {
		if bytes.Compare(k.keyOf(index), end) > 0 {
			return false
		}
		if inclusive || index != from {
			batch = append(batch, index)
		}
		return len(batch) < k.size
	})
	if k.buf = batch; len(batch) < k.size {
		k.tree = nil
	} else {
		k.last = batch[len(batch)-1]
	}
	k.batch = slices.DeleteFunc(batch, func(index uint32) bool {
		gone := !k.keep(index)
		if gone {
			tree.Delete(index)
			k.inTrees--
		}
		return gone
	})
}
