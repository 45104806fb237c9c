package stores

import (
	"bytes"
	"slices"
	"sync/atomic"
)

// A Store is all the state of one task. A write passes through three stages:
//
//	Run      it belongs to the current record, and is undone if that fails
//	Seal     it has been handed out for the epoch's transaction
//	Save     it is in the backend, which the caller allows only after the commit
//
// Only saved entries can leave the cache, so the backend never holds anything
// uncommitted. There is no way back from Seal: if a commit fails, the caller
// drops the Store and opens a new one on the same backend.
//
// A Store is used by one goroutine at a time.
type Store struct {
	backend Backend
	mark    []byte
	states  []*state
	closed  bool // to declarations
	pending int  // the bytes that Seal will hand out

	keepsCommitted bool
	committing     atomic.Bool

	record    uint64 // changes whenever the current key does
	key       []byte
	active    bool   // in a handler
	broadcast string // the broadcast state that may be written
	now       int64
	// Sequence numbers the elements of every list. The task's position keeps it.
	Sequence uint64
	batch    [][]byte // the keys last prefetched
	inBatch  int      // the index there of the last key that was run
	runs     int      // since then
	undo     undoLog
	// Both outlast a recover in user code. A rejection ends with its record; a
	// fault is final.
	rejection, fault error

	scratch, keyBytes []byte
	keys              [][]byte
	missing           []uint32
}

// markKey sorts before every entry, and no state's name is empty.
var markKey = []byte("\x00mark")

// Open returns the store that backend holds. The caller closes the backend.
func Open(backend Backend) (*Store, error) {
	s := &Store{backend: backend, record: 1, inBatch: -1}
	err := backend.Get([][]byte{markKey}, func(_ int, value []byte) { s.mark = bytes.Clone(value) })
	return s, err
}

// Mark returns what was passed to the last Save, or nil for an empty store.
func (s *Store) Mark() []byte { return s.mark }

// States lists the declared states. Other methods name a state by its index here.
func (s *Store) States() []Declaration {
	all := make([]Declaration, len(s.states))
	for i, st := range s.states {
		all[i] = st.Declaration
	}
	return all
}

// Limit sets the most bytes that a key and its value may take in a state.
func (s *Store) Limit(state, maxEntry int) { s.states[state].maxEntry = maxEntry }

// Prefetch reads, with one call for each state, the entries that a batch of
// records will want. It passes over a state that the last batch hardly used, and
// stops at about limit bytes, going by the entries that it has seen.
//
// Lookups are quickest if Run is then given these very slices, in order.
func (s *Store) Prefetch(keys [][]byte, limit int) error {
	runs := min(s.runs, len(keys)) // the batch may have been cut short, or followed by many timers
	s.batch, s.inBatch, s.runs = keys, -1, 0
	for _, st := range s.states {
		st.compact()
		wanted := st.index == nil && st.lookups >= runs/4
		st.lookups, st.guesses = 0, st.guesses[:0]
		if !wanted {
			continue
		}
		if len(st.entries) > 0 {
			st.guesses = slices.Grow(st.guesses, len(keys))[:len(keys)]
			st.guess(keys, st.guesses)
		}
		if st.whole {
			continue
		}
		s.missing = s.missing[:0]
		seen := len(st.entries)
		most := min(seen, limit/len(s.states)/(1+st.paged/(1+seen)))
		for i, key := range keys {
			if len(s.missing) > most {
				break
			}
			if st.guessed(i, key) {
				continue
			}
			index, added := st.find(key)
			if added {
				s.missing = append(s.missing, index)
			}
			if i < len(st.guesses) {
				st.guesses[i] = index
			}
		}
		if len(s.missing) > 0 {
			if s.fault = st.load(s.missing); s.fault != nil {
				return s.fault
			}
		}
	}
	return nil
}

// Seal ends the epoch, and calls each once for every entry that it changed.
// A nil value is a delete.
func (s *Store) Seal(each func(state int, key, value []byte)) {
	for n, st := range s.states {
		for e := range st.each(st.changed) {
			// What came and went within the epoch need not be mentioned.
			if e.mark(changed, false); e.valueLen > 0 || e.is(logged) {
				e.mark(unsaved, true)
				each(n, st.key(e), st.value(e))
			}
		}
		if s.keepsCommitted {
			st.changed, st.sealed = st.sealed, st.changed
			st.priors, st.sealedPriors = st.sealedPriors, st.priors
			st.priors.truncate(0)
		}
		st.changed = st.changed[:0]
	}
	s.pending = 0
	s.committing.Store(true)
}

// Pending returns the most bytes that Seal would hand out now.
func (s *Store) Pending() int { return s.pending }

// Apply replays one committed change. The state's floor must be a committed one.
func (s *Store) Apply(state int, key, value []byte) error {
	st := s.states[state]
	if value != nil {
		if err := checkEntry(value); err != nil {
			return err
		}
		// A changelog keeps far more than is live, and the memory backend has room only for that.
		if st.expired(value) {
			value = nil
		}
	}
	index, _ := st.find(key)
	e := &st.entries[index]
	e.flags = e.flags&^unread | unsaved
	st.set(e, value)
	st.link(index)
	return nil
}

// ApplyAll is Apply for many changes, in order.
func (s *Store) ApplyAll(state int, keys, values [][]byte) error {
	st := s.states[state]
	for i, key := range keys {
		if i%warmBatch == 0 && st.table.size() >= touchFrom && len(st.slots) > 0 {
			st.touchSlots(keys[i:min(i+warmBatch, len(keys))])
		}
		if err := s.Apply(state, key, values[i]); err != nil {
			return err
		}
	}
	return nil
}

// SetUnion gives a union list its view: the values, as a changelog has them, of
// every task's elements.
func (s *Store) SetUnion(state int, values [][]byte) error {
	for _, value := range values {
		if err := checkEntry(value); err != nil {
			return err
		}
	}
	s.states[state].union = values
	return nil
}

// Save writes every unsaved entry and mark to the backend, in one sorted, atomic
// write. Every sealed epoch must have committed, and the open one must be empty.
func (s *Store) Save(mark []byte) error {
	if s.fault != nil {
		return s.fault
	}
	if slices.ContainsFunc(s.states, func(st *state) bool { return len(st.changed) > 0 }) {
		panic("stores: Save with uncommitted changes")
	}
	states := slices.SortedFunc(slices.Values(s.states), func(a, b *state) int { return bytes.Compare(a.prefix, b.prefix) })
	s.fault = s.backend.Write(func(yield func(key, value []byte) bool) {
		if !yield(markKey, mark) {
			return
		}
		for _, st := range states {
			var writes []uint32
			for i := range st.entries {
				if e := &st.entries[i]; e.is(unsaved) {
					if e.valueLen > 0 || e.is(stored) {
						writes = append(writes, uint32(i))
					}
					e.mark(unsaved, false)
					e.mark(stored, e.valueLen > 0)
				}
			}
			if st.sort(writes); st.loose > 0 {
				st.prepare()
			}
			for e := range st.each(writes) {
				s.keyBytes = append(append(s.keyBytes[:0], st.prefix...), st.key(e)...)
				if !yield(s.keyBytes, st.value(e)) {
					return
				}
			}
		}
	})
	s.mark = mark
	return s.fault
}

// Size returns the memory that the cache holds.
func (s *Store) Size() int {
	size := 0
	for _, st := range s.states {
		size += st.size()
	}
	return size
}

// Shrink evicts the least used entries until about limit bytes are left. It may
// only follow a successful Save.
func (s *Store) Shrink(limit int) {
	size := s.Size()
	if size <= limit {
		return
	}
	for _, st := range s.states {
		share := int(float64(limit) * float64(st.size()) / float64(size))
		st.compactAt, st.sealed = 0, st.sealed[:0]
		if st.guesses = nil; st.index != nil {
			st.index.shrink(share)
		} else {
			st.evict(share, func(*entry) {})
		}
	}
	s.record++ // entries have moved
}
