package stores

import "math/bits"

// This file holds how the cache is rid of entries that have come and gone. Windows, joins, lists and
// timers remove as much as they add. Left in the table, those entries would make every lookup miss
// the processor's cache, and in the end force a save and an eviction of what is live.

// gone stands for the new index of an entry that has been dropped.
const gone = ^uint32(0)

// compact drops the entries that stand for nothing, if they are most of the table. It looks only
// once the table has doubled, so its cost for each entry is constant. It is called between records.
func (st *state) compact() {
	if len(st.entries) < st.compactAt {
		return
	}
	moves := make([]uint32, len(st.entries))
	for _, index := range st.sealed {
		moves[index] = 1
	}
	kept := uint32(0)
	for i := range st.entries {
		// That a key has no value is worth keeping only if the backend would have to be asked.
		e := &st.entries[i]
		if e.valueLen > 0 || e.is(changed) || e.is(stored) && !e.is(unread) || moves[i] == 1 || st.index == nil && !st.whole {
			moves[i], kept = kept, kept+1
		} else {
			moves[i] = gone
		}
	}
	if st.compactAt = 2 * len(st.entries); int(kept) > len(st.entries)/2 {
		return
	}
	st.compactAt = 3*int(kept) + 8
	st.keep(moves, int(kept))
	for _, list := range [][]uint32{st.changed, st.sealed} {
		for i, index := range list {
			list[i] = moves[index]
		}
	}
	if st.guesses = st.guesses[:0]; st.index != nil {
		st.compactAt += st.index.move(moves)
	}
	st.store.record++
}

// keep moves each entry to its new index, which is not after its old.
func (t *table) keep(moves []uint32, kept int) {
	old := *t
	t.pages, t.open, t.paged, t.loose = nil, 0, 0, 0
	for i, to := range moves {
		if to != gone {
			e := old.entries[i]
			key, value := old.key(&e), old.value(&e)
			t.place(&e, key, int(e.room))
			t.set(&e, value)
			if t.entries[to] = e; i >= len(moves)-old.loose {
				t.loose++
			}
		}
	}
	t.entries = t.entries[:kept]
	// It is likely to grow as large again.
	t.slots = make([]slot, min(len(old.slots), 2<<bits.Len(uint(len(moves)))))
	for _, s := range old.slots {
		if s.entry != 0 && moves[s.entry-1] != gone {
			t.insert(slot{s.hash, moves[s.entry-1] + 1})
		}
	}
}

func (c *collection) move(moves []uint32) (cost int) {
	next := make([]uint32, len(c.entries))
	for n := range c.chains {
		at := c.chains[n].first
		last := &c.chains[n].first
		add := func(old uint32) bool {
			if index := moves[old]; index != gone {
				*last = index + 1
				last = &next[index]
			}
			return true
		}
		for *last = 0; at != 0; at = c.next[at-1] {
			add(at - 1)
		}
		if tree := c.trees[uint32(n)]; tree != nil {
			tree.Reverse(add)
		}
	}
	clear(c.trees)
	c.next, c.inTrees = next, 0
	return len(c.chains)
}

func (t timerIndex) move(moves []uint32) (cost int) {
	old := t.heap
	t.heap = t.heap[:0]
	for _, item := range old {
		if item.entry = moves[item.entry]; item.entry != gone {
			t.push(item)
		}
	}
	return 0
}
