package stores

import (
	"encoding/json"

	"github.com/weir/weir/codec"
)

// A Value holds one T for each key.
type Value[T any] struct{ coder coder[T] }

// NewValue declares a value state.
func NewValue[T any](scope *Scope, name string, c codec.Codec[T], options ...Option) *Value[T] {
	return newValue(scope, name, KindValue, c, options)
}

func newValue[T any](scope *Scope, name string, kind Kind, c codec.Codec[T], options []Option) *Value[T] {
	return &Value[T]{newCoder(scope.declare(name, kind, c.Format(), options), c)}
}

// Get returns the current key's value, and whether it has one.
func (v *Value[T]) Get() (T, bool) {
	st := v.coder.state
	return v.coder.decode(st.read(st.own()))
}

// Set replaces the current key's value. Setting a codec's null clears it.
func (v *Value[T]) Set(value T) {
	if v.coder.isNull(value) {
		v.Clear()
		return
	}
	st := v.coder.state
	st.write(st.own(), v.coder.entry(value))
}

// Clear removes the current key's value.
func (v *Value[T]) Clear() { v.coder.state.remove(v.coder.state.own()) }

// A Reducing holds, for each key, what has been added to it folded into one T.
type Reducing[T any] struct {
	value  *Value[T]
	reduce func(sofar, next T) T
}

// NewReducing declares a reducing state. A key's first value is kept as it is.
func NewReducing[T any](scope *Scope, name string, c codec.Codec[T], reduce func(sofar, next T) T, options ...Option) *Reducing[T] {
	return &Reducing[T]{newValue(scope, name, KindReducing, c, options), reduce}
}

// Add folds value in, and returns the result.
func (r *Reducing[T]) Add(value T) T {
	if sofar, ok := r.value.Get(); ok {
		value = r.reduce(sofar, value)
	}
	r.value.Set(value)
	return value
}

// Get returns the current key's result, and whether it has one.
func (r *Reducing[T]) Get() (T, bool) { return r.value.Get() }

// Clear removes the current key's result.
func (r *Reducing[T]) Clear() { r.value.Clear() }

// An Aggregating holds, for each key, an accumulator that takes values of one type
// and gives a result of another.
type Aggregating[In, Acc, Out any] struct {
	value  *Value[Acc]
	add    func(Acc, In) Acc
	result func(Acc) Out
}

// NewAggregating declares an aggregating state. A key's accumulator starts as the
// zero Acc, and is what c encodes.
func NewAggregating[In, Acc, Out any](scope *Scope, name string, c codec.Codec[Acc], add func(Acc, In) Acc, result func(Acc) Out, options ...Option) *Aggregating[In, Acc, Out] {
	value := newValue(scope, name, KindAggregating, c, options)
	value.coder.state.show = func(data []byte) ([]byte, error) {
		var acc Acc
		if err := c.Decode(data, &acc); err != nil {
			return nil, err
		}
		return json.Marshal(result(acc))
	}
	return &Aggregating[In, Acc, Out]{value, add, result}
}

// Add folds value into the current key's accumulator.
func (a *Aggregating[In, Acc, Out]) Add(value In) {
	acc, _ := a.value.Get()
	a.value.Set(a.add(acc, value))
}

// Get returns the current key's result, and whether anything has been added.
func (a *Aggregating[In, Acc, Out]) Get() (result Out, ok bool) {
	acc, ok := a.value.Get()
	if ok {
		result = a.result(acc)
	}
	return result, ok
}

// Clear removes the current key's accumulator.
func (a *Aggregating[In, Acc, Out]) Clear() { a.value.Clear() }
