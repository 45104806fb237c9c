package stores

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// A collection is a state in which each key has many entries: a list or a map.
// An entry's key is its group, which is the length of the record's key and then
// that key, followed by a part of its own.
//
// The cached entries of each group are chained together. A group is complete when
// the backend has nothing for it that the table lacks; otherwise a scan merges the
// two, a page at a time, so that a group may be larger than memory.
type collection struct {
	*state
	groups table
	chains []chain  // for each of groups
	next   []uint32 // for each entry: the next in its chain, plus 1

	keyBuf []byte
	spare  []uint32 // for the next scan's snapshot
}

type chain struct {
	first    uint32 // plus 1
	complete bool
}

func (sc *Scope) declareCollection(name string, kind Kind, format string, options []Option) *collection {
	c := &collection{state: sc.declare(name, kind, format, options)}
	c.index = c
	return c
}

func appendGroup(dst, key []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(key))), key...)
}

// groupOf returns the start of an entry's key. For a key that is not one of ours,
// it is the whole.
func groupOf(key []byte) []byte {
	length, n := binary.Uvarint(key)
	if n <= 0 || length > uint64(len(key)-n) {
		return key
	}
	return key[:n+int(length)]
}

// group returns the current key's group, in a buffer to which the caller may append.
func (c *collection) group() []byte {
	c.keyBuf = appendGroup(c.keyBuf[:0], c.currentKey())
	return c.keyBuf
}

func (c *collection) chain(group []byte) uint32 {
	index, added := c.groups.locate(group)
	if added {
		c.chains = append(c.chains, chain{})
	}
	return index
}

func (c *collection) link(index uint32) {
	for len(c.next) <= int(index) {
		c.next = append(c.next, 0)
	}
	n := c.chain(groupOf(c.key(&c.entries[index])))
	c.next[index], c.chains[n].first = c.chains[n].first, index+1
}

func (c *collection) covers(key []byte) bool { return c.chains[c.chain(groupOf(key))].complete }

func (c *collection) size() int { return c.groups.size() + 8*cap(c.chains) + 4*cap(c.next) }

func (c *collection) shrink(limit int) {
	whole := c.whole
	broken := make([]bool, len(c.chains))
	c.evict(limit*c.table.size()/max(1, c.state.size()), func(e *entry) { broken[c.chain(groupOf(c.key(e)))] = true })

	old := collection{groups: c.groups, chains: c.chains}
	c.groups, c.chains, c.next, c.spare = table{}, nil, nil, nil
	for i := range c.entries {
		if e := &c.entries[i]; c.visible(c.value(e)) {
			c.state.link(uint32(i))
			group := groupOf(c.key(e))
			was := old.chain(group)
			c.chains[c.chain(group)].complete = (whole || old.chains[was].complete) && !broken[was]
		}
	}
}

// cached yields the entries in a chain that have a visible value, newest first,
// and takes the others out of it.
func (c *collection) cached(chain uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for at := &c.chains[chain].first; *at != 0; {
			index := *at - 1
			if e := &c.entries[index]; !c.visible(c.value(e)) {
				e.mark(linked, false)
				*at = c.next[index]
			} else if at = &c.next[index]; !yield(index) {
				return
			}
		}
	}
}

// empty reports whether a group has nothing visible.
func (c *collection) empty(group []byte) bool {
	for range c.cached(c.chain(group)) {
		return false
	}
	return !c.has(group, func([]byte) bool { return true })
}

// scan calls yield, in the order of their keys, for a group's visible entries with
// their values as they are when they are reached, until it returns false. It skips
// one that has been removed by then. What is added meanwhile must be under a key
// that the group has never had.
func (c *collection) scan(group []byte, yield func(key, value []byte) bool) {
	chain := c.chain(group)
	group = c.groups.key(&c.groups.entries[chain])
	var rest []byte
	if !c.whole && !c.chains[chain].complete {
		// The first page is cached, which is all of most groups.
		rest = c.readPage(group, group, c.adopt)
		c.chains[chain].complete = rest == nil
	}

	members := c.snapshot(chain)
	defer func(all []uint32) { c.spare = all }(members)
	// before yields the members up to key, or all for nil.
	before := func(key []byte) bool {
		for ; len(members) > 0; members = members[1:] {
			e := &c.entries[members[0]]
			if key != nil && bytes.Compare(c.key(e), key) >= 0 {
				break
			}
			if value := c.value(e); c.visible(value) && !yield(c.key(e), value) {
				return false
			}
		}
		return true
	}

	for rest != nil && before(rest) {
		var data []byte
		var page [][2][]byte
		rest = c.readPage(group, rest, func(key, value []byte) {
			data = append(append(data, key...), value...)
			n := len(data) - len(value)
			page = append(page, [2][]byte{data[n-len(key) : n], data[n:]})
		})
		for _, pair := range page {
			key, value := pair[0], pair[1]
			if !before(key) {
				return
			}
			if len(members) > 0 && bytes.Equal(c.key(&c.entries[members[0]]), key) {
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
	if rest == nil {
		before(nil)
	}
}

// has reports whether a group has a visible entry whose value passes a test.
func (c *collection) has(group []byte, test func(value []byte) bool) (found bool) {
	c.scan(group, func(_, value []byte) bool {
		found = test(value)
		return !found
	})
	return found
}

func (c *collection) readPage(group, from []byte, take func(key, value []byte)) []byte {
	next, err := c.page(group, from, take)
	if err != nil {
		c.store.fail(err)
	}
	return next
}

// snapshot returns a chain's entries in order. It leaves the chain
// in that order too, so that the next scan has little to sort.
func (c *collection) snapshot(chain uint32) []uint32 {
	members := c.spare[:0]
	c.spare = nil // scans may nest
	for index := range c.cached(chain) {
		members = append(members, c.use(index))
	}
	slices.Reverse(members)
	if !slices.IsSortedFunc(members, func(a, b uint32) int { return bytes.Compare(c.key(&c.entries[a]), c.key(&c.entries[b])) }) {
		c.sort(members)
		first := uint32(0)
		for _, index := range members {
			c.next[index], first = first, index+1
		}
		c.chains[chain].first = first
	}
	return members
}

// clear deletes a group's entries.
func (c *collection) clear(group []byte) {
	c.scan(group, func(key, _ []byte) bool {
		c.put(key, nil)
		return true
	})
}
