package stores

import (
	"encoding/binary"
	"iter"

	"github.com/weir/weir/codec"
)

// A List holds elements in the order in which they were added. Each is stored by
// itself, so adding one costs the same at any length.
type List[T any] struct {
	collection *collection
	coder      coder[T]
}

// NewList declares a keyed state with one list for each key.
func NewList[T any](scope *Scope, name string, c codec.Codec[T], options ...Option) *List[T] {
	return newList(scope, name, KindList, c, options)
}

// NewOperatorList declares a list that belongs to the task, whatever the current
// key, and moves with its partition.
func NewOperatorList[T any](scope *Scope, name string, c codec.Codec[T]) *List[T] {
	return newList(scope, name, KindOperatorList, c, nil)
}

func newList[T any](scope *Scope, name string, kind Kind, c codec.Codec[T], options []Option) *List[T] {
	col := scope.declareCollection(name, kind, c.Format(), options)
	return &List[T]{col, newCoder(col.state, c)}
}

// Add appends values.
func (l *List[T]) Add(values ...T) {
	c := l.collection
	for _, value := range values {
		c.store.Sequence++
		c.keyBuf = binary.BigEndian.AppendUint64(c.group(), c.store.Sequence)
		c.write(c.add(c.keyBuf), l.coder.entry(value)) // the key is new, so the backend need not be asked
	}
}

// Replace makes values the whole list.
func (l *List[T]) Replace(values ...T) {
	l.Clear()
	l.Add(values...)
}

// Clear removes every element.
func (l *List[T]) Clear() { l.collection.clear(l.collection.group()) }

// All yields the elements, oldest first. Those added meanwhile are not seen.
func (l *List[T]) All() iter.Seq[T] { return func(yield func(T) bool) { l.each(yield) } }

func (l *List[T]) each(yield func(T) bool) {
	c := l.collection
	// As in Flink, a plain read drops expired elements only once all have expired.
	keep := c.ReturnExpired && !c.RefreshOnRead && c.has(c.group(), func(value []byte) bool { return !c.expired(value) })
	c.scan(c.group(), pageEntries, func(key, value []byte) bool {
		data := Payload(value)
		if !keep {
			data = c.visit(key, value)
		}
		element, _ := l.coder.decode(data)
		return yield(element)
	})
}

// A UnionList is an operator list whose task can also see the lists of all tasks.
type UnionList[T any] struct{ *List[T] }

// NewUnionList declares a union list. Every task reads every task's list when it
// opens and keeps it in memory, so keep the lists small.
func NewUnionList[T any](scope *Scope, name string, c codec.Codec[T]) UnionList[T] {
	return UnionList[T]{newList(scope, name, KindUnionList, c, nil)}
}

// Union yields the elements that all tasks, this one included, had committed when
// this task opened, in the order of their partitions. It does not change until the
// task next opens, and is never written back.
func (u UnionList[T]) Union() iter.Seq[T] {
	return func(yield func(T) bool) {
		u.collection.currentKey()
		for _, value := range u.collection.union {
			if element, _ := u.coder.decode(Payload(value)); !yield(element) {
				return
			}
		}
	}
}
