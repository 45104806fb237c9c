package stores

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// An Item is one value of a state, as its codec wrote it.
type Item struct {
	// MapKey is set for an entry of a map.
	MapKey, Value []byte
}

// Peek returns what the named state holds for a key, which operator state ignores.
// It leaves out what has expired, and unlike a handler's read it changes nothing.
func (s *Store) Peek(name string, key []byte) ([]Item, error) {
	i := slices.IndexFunc(s.states, func(st *state) bool { return st.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no state %q", name)
	}
	st := s.states[i]
	var items []Item
	add := func(mapKey, value []byte) {
		if value != nil && !st.expired(value) {
			items = append(items, Item{bytes.Clone(mapKey), bytes.Clone(Payload(value))})
		}
	}
	rejected, fault := s.Run(key, func() error {
		switch c := st.index.(type) {
		case nil:
			add(nil, st.stored(st.own()))
		case *collection:
			c.scan(c.group(), func(key, value []byte) bool {
				if st.Kind == KindMap || st.Kind == KindBroadcast {
					add(key[len(groupOf(key)):], value)
				} else {
					add(nil, value)
				}
				return true
			})
		default:
			return fmt.Errorf("state %q holds timers, which are not kept by key", name)
		}
		return nil
	})
	return items, cmp.Or(fault, rejected)
}
