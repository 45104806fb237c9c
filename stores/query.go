package stores

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
)

// This file holds how committed state is read while later epochs are open or committing.

// priors are the values that an epoch's changed entries had before it, in the same order.
type priors struct {
	ends   []uint32 // in values
	values []byte
}

// inBackend marks the end of a prior that had not been read.
const inBackend = 1 << 31

func (p *priors) add(value []byte, unread bool) {
	p.values = append(p.values, value...)
	if p.ends = append(p.ends, uint32(len(p.values))); unread {
		p.ends[len(p.ends)-1] |= inBackend
	}
}

func (p *priors) start(n int) uint32 {
	if n == 0 {
		return 0
	}
	return p.ends[n-1] &^ inBackend
}

func (p *priors) truncate(n int) { p.ends, p.values = p.ends[:n], p.values[:p.start(n)] }

// KeepCommitted makes [Store.Read] give only committed state, for a copy of each entry that an
// epoch changes. It comes before the first.
func (s *Store) KeepCommitted() { s.keepsCommitted = true }

// Committed says that the last epoch to be sealed has committed. It may be called at any time.
func (s *Store) Committed() { s.committing.Store(false) }

// An Item is one value of a state, as its codec wrote it.
type Item struct {
	// MapKey is set for an entry of a map, and Time for a timer.
	MapKey, Value []byte
	Time          int64
}

// A Page is some of what a state holds for a key. Next, unless it is nil, is where the rest starts.
type Page struct {
	Items []Item
	Next  []byte
}

// A read looks at so many of the backend's entries at most, and gives about so many bytes.
const (
	readEntries = 20_000
	readBytes   = 4 << 20
)

// A reading is the entries with one key that are from from on and, if to is set, before that.
type reading struct {
	*state
	key, group []byte
	from, to   []byte
	// values has those of the backend and the cache. uncached has the former alone.
	values, uncached map[string][]byte
	// needsBackend is set if the last entry to be undone had been written unread.
	needsBackend bool
}

// Read returns up to limit of the items that a state holds for a key, which operator state
// ignores, starting at a page's Next or else at the first. It leaves out what has expired by
// now. It changes nothing, not even what is cached, and is called between records.
func (s *Store) Read(name string, key, from []byte, limit int, now int64) (page Page, err error) {
	i := slices.IndexFunc(s.states, func(st *state) bool { return st.Name == name })
	if i < 0 || s.fault != nil {
		return page, cmp.Or(s.fault, fmt.Errorf("there is no state %q", name))
	}
	r := &reading{state: s.states[i], key: key, from: from, values: map[string][]byte{}, uncached: map[string][]byte{}}
	if !r.keyed {
		r.key = nil
	}
	switch index := r.index.(type) {
	case nil:
		r.group, r.from = r.key, r.key
		r.to = append(slices.Clip(r.key), 0)
	case *collection:
		r.group = append(binary.AppendUvarint(nil, uint64(len(r.key))), r.key...)
		r.from = slices.MaxFunc([][]byte{r.group, from}, bytes.Compare)
		r.gatherCollection(index, limit)
	case timerIndex:
		for _, timer := range index.heap {
			if timer.head == head(key) {
				r.take(timer.entry)
			}
		}
	}
	if err := r.gatherBackend(limit); err != nil {
		return page, r.readError(err)
	}
	r.undo()
	return r.page(limit, r.expiry.At(now, r.TTL).Floor)
}

func (r *reading) wants(key []byte) bool {
	return bytes.Compare(key, r.from) >= 0 && (r.to == nil || bytes.Compare(key, r.to) < 0) && bytes.Equal(r.Kind.KeyOf(key), r.key)
}

// take adds a cached entry.
func (r *reading) take(index uint32) {
	if e := &r.entries[index]; r.wants(r.state.key(e)) && !e.is(unread) {
		r.values[string(r.state.key(e))] = r.value(e)
	}
}

func (r *reading) gatherCollection(c *collection, limit int) {
	if len(c.groups.slots) == 0 {
		return
	}
	chain := c.groups.lookup(r.group, hashKey(r.group)).entry
	if chain == 0 {
		return
	}
	// A chain that has never been scanned may be very long, and is in no order.
	var indexes []uint32
	for at := c.chains[chain-1].first; at != 0; at = c.next[at-1] {
		if bytes.Compare(c.keyOf(at-1), r.from) >= 0 {
			indexes = append(indexes, at-1)
		}
	}
	if tree, most := c.trees[chain-1], len(indexes)+limit+1; tree != nil {
		c.sought = r.from
		tree.Ascend(soughtIndex, func(index uint32) bool {
			indexes = append(indexes, index)
			return len(indexes) < most
		})
	}
	if c.sort(indexes); len(indexes) > limit {
		r.to = bytes.Clone(c.keyOf(indexes[limit]))
	}
	for _, index := range indexes[:min(limit, len(indexes))] {
		r.take(index)
	}
}

// gatherBackend adds what the cache does not know better.
func (r *reading) gatherBackend(limit int) error {
	full := func(key []byte) []byte { return append(bytes.Clone(r.prefix), key...) }
	found := func(key, value []byte) {
		r.uncached[string(key)] = bytes.Clone(value)
		if e := r.get(key); e != nil && !e.is(unread) {
			r.values[string(key)] = r.value(e)
		} else {
			r.values[string(key)] = r.uncached[string(key)]
		}
	}
	if r.index == nil {
		e := r.get(r.key)
		if e != nil && !e.is(unread) {
			r.values[string(r.key)] = r.value(e)
		}
		if r.undo(); (len(r.values) > 0 || r.whole) && !r.needsBackend {
			return nil
		}
		return r.store.backend.Get([][]byte{full(r.key)}, func(_ int, value []byte) { found(r.key, value) })
	}
	seen, size := 0, 0
	return r.store.backend.Scan(full(r.from), after(full(r.group)), func(key, value []byte) bool {
		key = key[len(r.prefix):]
		if r.to != nil && bytes.Compare(key, r.to) >= 0 {
			return false
		}
		if seen++; seen > readEntries || len(r.uncached) == limit || size > readBytes {
			r.to = bytes.Clone(key)
			return false
		}
		if r.wants(key) {
			size += len(value)
			found(key, value)
		}
		return true
	})
}

// undo puts back what uncommitted epochs have changed, the later first.
func (r *reading) undo() {
	if !r.store.keepsCommitted {
		return
	}
	epochs := []struct {
		changed []uint32
		*priors
	}{{r.changed, &r.priors}, {r.sealed, &r.sealedPriors}}
	if !r.store.committing.Load() {
		epochs = epochs[:1]
	}
	only := uint32(math.MaxUint32)
	if r.index == nil {
		if len(r.slots) == 0 {
			return
		}
		only = r.lookup(r.key, hashKey(r.key)).entry - 1
	}
	for _, epoch := range epochs {
		for n, index := range epoch.changed {
			if r.index == nil && index != only {
				continue
			}
			if key := r.state.key(&r.entries[index]); r.wants(key) {
				r.needsBackend = epoch.ends[n]&inBackend != 0
				if r.values[string(key)] = epoch.values[epoch.start(n):epoch.start(n+1)]; r.needsBackend {
					r.values[string(key)] = r.uncached[string(key)]
				}
			}
		}
	}
}

func (r *reading) page(limit int, floor int64) (page Page, err error) {
	if r.index != nil {
		page.Next = r.to
	}
	size := 0
	for _, text := range slices.Sorted(maps.Keys(r.values)) {
		key, value := []byte(text), r.values[text]
		if len(value) == 0 || !r.wants(key) {
			continue
		}
		if err := checkEntry(value); err != nil {
			return page, r.readError(err)
		}
		if WrittenAt(value) < floor {
			continue
		}
		if len(page.Items) == limit || size > readBytes {
			page.Next = key
			break
		}
		item := Item{Value: bytes.Clone(Payload(value))}
		switch r.Kind {
		case KindMap, KindBroadcast:
			item.MapKey = key[len(r.group):]
		case KindEventTimers, KindProcessingTimers:
			item.Time = int64(head(key) ^ flipSign)
		}
		page.Items, size = append(page.Items, item), size+len(key)+len(value)
	}
	return page, nil
}

// Show returns one of a state's items as JSON. A map's is an object with its key and value.
func (s *Store) Show(name string, item Item) ([]byte, error) {
	st := s.states[slices.IndexFunc(s.states, func(st *state) bool { return st.Name == name })]
	if st.show == nil {
		return fmt.Append(nil, item.Time), nil
	}
	value, err := st.show(item.Value)
	if err != nil || st.showKey == nil {
		return value, err
	}
	key, err := st.showKey(item.MapKey)
	return fmt.Appendf(nil, `{"key":%s,"value":%s}`, key, value), err
}
