package stores

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/weir/weir/codec"
)

// A Map holds a map for each key. Each entry is stored by itself, so reading or
// writing one costs the same at any size. Two map keys are equal if their
// encodings are.
type Map[K, V any] struct {
	collection *collection
	keys       coder[K]
	values     coder[V]
	// visiting is the key of the entry that the innermost loop is at, if there is one.
	visiting []byte
}

// A MapReader is the part of a [Map] that changes nothing.
type MapReader[K, V any] interface {
	Get(key K) (V, bool)
	Contains(key K) bool
	All() iter.Seq2[K, V]
	IsEmpty() bool
}

// NewMap declares a keyed state with one map for each key.
func NewMap[K, V any](scope *Scope, name string, keys codec.Codec[K], values codec.Codec[V], options ...Option) *Map[K, V] {
	return newMap(scope, name, KindMap, keys, values, options)
}

// NewBroadcast declares the map behind topology.OnBroadcast, which a job calls instead.
func NewBroadcast[K, V any](scope *Scope, name string, keys codec.Codec[K], values codec.Codec[V]) *Map[K, V] {
	return newMap(scope, name, KindBroadcast, keys, values, nil)
}

func newMap[K, V any](scope *Scope, name string, kind Kind, keys codec.Codec[K], values codec.Codec[V], options []Option) *Map[K, V] {
	c := scope.declareCollection(name, kind, keys.Format()+" to "+values.Format(), options)
	// A key with a field more or fewer is another key, so its fields are part of the format.
	m := &Map[K, V]{collection: c, keys: newCoder(c.state, keys)}
	if c.Fields != nil {
		c.Format, c.Fields = fmt.Sprint(c.Format, " with keys of ", c.Fields), nil
	}
	c.showKey, c.mapKeyForm = c.show, c.form
	m.values = newCoder(c.state, values)
	return m
}

// key returns an entry's key, which is valid until the next use of the map.
func (m *Map[K, V]) key(key K) []byte {
	c := m.collection
	c.keyBuf = m.keys.append(c.group(), key)
	return c.keyBuf
}

func (m *Map[K, V]) entry(key K) uint32 {
	c := m.collection
	index, _ := c.find(m.key(key))
	c.use(index)
	return index
}

// existing is entry, but adds none for a key that is known to have no value.
func (m *Map[K, V]) existing(key K) (index uint32, ok bool) {
	c, full := m.collection, m.key(key)
	if len(c.slots) > 0 {
		index = c.lookup(full, hashKey(full)).entry
	}
	switch {
	case index > 0:
		index--
	case c.whole || c.covers(full):
		return 0, false
	default:
		index, _ = c.find(full)
	}
	c.use(index)
	return index, true
}

func (m *Map[K, V]) read(key K) []byte {
	if index, ok := m.existing(key); ok {
		return m.collection.read(index)
	}
	return nil
}

// Get returns the value under key, and whether there is one.
func (m *Map[K, V]) Get(key K) (V, bool) { return m.values.decode(m.read(key)) }

// Contains reports whether there is a value under key. For a TTL, it is a read.
func (m *Map[K, V]) Contains(key K) bool { return m.read(key) != nil }

// IsEmpty reports whether there is no entry that a read could return. It
// refreshes nothing.
func (m *Map[K, V]) IsEmpty() bool {
	return !m.collection.has(m.collection.group(), func([]byte) bool { return true })
}

// All yields the entries in the order of their encoded keys. Meanwhile entries may
// be changed or removed, but adding one fails the record.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.each(m.collection.group(), pageEntries, yield) }
}

// From is All from the first entry whose encoded key is not before that of first. What it
// passes over costs nothing.
func (m *Map[K, V]) From(first K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.each(m.key(first), fewEntries, yield) }
}

func (m *Map[K, V]) each(from []byte, most int, yield func(K, V) bool) {
	c := m.collection
	defer func(outer []byte) { m.visiting = outer }(m.visiting)
	c.scan(from, most, func(stored, data []byte) bool {
		m.visiting = stored
		key, _ := m.keys.decode(stored[len(groupOf(stored)):])
		value, _ := m.values.decode(c.visit(stored, data))
		return yield(key, value)
	})
}

func (m *Map[K, V]) writable() *collection {
	c := m.collection
	if c.Kind == KindBroadcast && c.store.broadcast != c.Name {
		c.store.Reject(fmt.Errorf("state %q is broadcast state, which only its broadcast handler may write", c.Name))
	}
	return c
}

// Put sets the value under key.
func (m *Map[K, V]) Put(key K, value V) {
	c, index := m.writable(), m.entry(key)
	// Whether the loop saw the new entry would depend on what was cached.
	if m.visiting != nil && !c.visible(c.stored(index)) && !bytes.Equal(c.key(&c.entries[index]), m.visiting) {
		c.store.Reject(fmt.Errorf("state %q had an entry added during a loop over it: add it after the loop", c.Name))
	}
	c.write(index, m.values.entry(value))
}

// PutAll puts each of entries, such as maps.All(m).
func (m *Map[K, V]) PutAll(entries iter.Seq2[K, V]) {
	for key, value := range entries {
		m.Put(key, value)
	}
}

// Remove deletes the entry under key, if there is one.
func (m *Map[K, V]) Remove(key K) {
	c := m.writable()
	if index, ok := m.existing(key); ok {
		c.remove(index)
	}
}

// RemoveBefore deletes the entries whose encoded keys are before that of end.
func (m *Map[K, V]) RemoveBefore(end K) {
	c, limit := m.writable(), m.key(end)
	c.scan(groupOf(limit), fewEntries, func(key, _ []byte) bool {
		before := bytes.Compare(key, limit) < 0
		if before {
			c.removeYielded(key)
		}
		return before
	})
}

// Clear removes every entry.
func (m *Map[K, V]) Clear() { m.writable().clear(m.collection.group()) }
