package stores

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/tidwall/btree"
)

// A collection is a state in which each key has many entries: a list or a map.
// An entry's key is its group, which is the length of the record's key and then
// that key, followed by a part of its own.
//
// The cached entries of each group are chained together, which costs the same at
// any length and holds no pointers. A scan sorts a short chain, and moves a long
// one into a tree, so that it pays only for the entries that it reaches.
type collection struct {
	*state
	groups table
	chains []chain  // for each of groups
	next   []uint32 // for each entry: the next in its chain, plus 1
	// These are for the few groups that are large, by chain.
	trees   map[uint32]*btree.BTreeG[uint32]
	inTrees int
	// The table has every visible entry of an incomplete group before this key.
	frontiers map[uint32][]byte

	keyBuf []byte
	sought []byte
	spare  []uint32 // for the next scan's cursor
	// yielded is likely to be the entry that a scan is at.
	yielded uint32
}

type chain struct {
	first uint32 // plus 1
	// complete is set if the backend has nothing visible that the table lacks.
	complete bool
}

func (sc *Scope) declareCollection(name string, kind Kind, format string, options []Option) *collection {
	c := &collection{state: sc.declare(name, kind, format, options), trees: map[uint32]*btree.BTreeG[uint32]{}, frontiers: map[uint32][]byte{}}
	c.index = c
	return c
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
	key := c.currentKey()
	c.keyBuf = append(binary.AppendUvarint(c.keyBuf[:0], uint64(len(key))), key...)
	return c.keyBuf
}

func (c *collection) chain(group []byte) uint32 {
	index, added := c.groups.locate(group)
	if added {
		c.chains = append(c.chains, chain{})
	}
	return index
}

// soughtIndex stands for a key that a tree is searched for, and that need have no entry.
const soughtIndex = math.MaxUint32

func (c *collection) keyOf(index uint32) []byte {
	if index == soughtIndex {
		return c.sought
	}
	return c.key(&c.entries[index])
}

func (c *collection) link(index uint32) {
	for len(c.next) <= int(index) {
		c.next = append(c.next, 0)
	}
	n := c.chain(groupOf(c.keyOf(index)))
	c.next[index], c.chains[n].first = c.chains[n].first, index+1
}

func (c *collection) covers(key []byte) bool {
	chain := c.chain(groupOf(key))
	return c.chains[chain].complete || bytes.Compare(key, c.frontiers[chain]) < 0
}

func (c *collection) size() int {
	return c.groups.size() + 8*cap(c.chains) + 4*cap(c.next) + 10*c.inTrees
}

func (c *collection) shrink(limit int) {
	whole := c.whole
	broken := make([]bool, len(c.chains))
	c.evict(limit*c.table.size()/max(1, c.state.size()), func(e *entry) { broken[c.chain(groupOf(c.key(e)))] = true })

	old := collection{groups: c.groups, chains: c.chains}
	c.groups, c.chains, c.next, c.spare, c.inTrees = table{}, nil, nil, nil, 0
	clear(c.trees)
	clear(c.frontiers)
	for i := range c.entries {
		if e := &c.entries[i]; c.visible(c.value(e)) {
			c.state.link(uint32(i))
			group := groupOf(c.key(e))
			was := old.chain(group)
			c.chains[c.chain(group)].complete = (whole || old.chains[was].complete) && !broken[was]
		}
	}
}

// has reports whether a group has a visible entry whose value passes a test.
func (c *collection) has(group []byte, test func(value []byte) bool) (found bool) {
	c.scan(group, pageEntries, func(_, value []byte) bool {
		found = test(value)
		return !found
	})
	return found
}

// removeYielded deletes the entry that a scan is at, if it can with no lookup.
func (c *collection) removeYielded(key []byte) {
	if int(c.yielded) < len(c.entries) && bytes.Equal(c.keyOf(c.yielded), key) {
		c.write(c.yielded, nil)
	} else {
		c.put(key, nil)
	}
}

// clear deletes a group's entries.
func (c *collection) clear(group []byte) {
	c.scan(group, pageEntries, func(key, _ []byte) bool {
		c.removeYielded(key)
		return true
	})
}
