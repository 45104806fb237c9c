package stores

import (
	"fmt"

	"github.com/weir/weir/codec"
)

// A Value is keyed state that holds one T for each key. Its methods act on the
// key of the record being handled, and may be called only from the handler's
// own goroutine.
//
// Values are copied in and out: changing what Get returned has no effect until
// it is passed to Set.
type Value[T any] struct {
	state   *state
	codec   codec.Codec[T]
	null    codec.NullCodec[T] // codec again, if it has a null
	scratch T                  // lent to the codec, so that nothing escapes to the heap
}

// NewValue declares a value state. The name is unique in the job and names the
// state's changelog topic, so it must stay the same between deployments.
func NewValue[T any](scope *Scope, name string, c codec.Codec[T]) *Value[T] {
	if err := codec.CheckLossless(c); err != nil {
		scope.store.Reject(fmt.Errorf("state %q: %w", name, err))
	}
	null, _ := c.(codec.NullCodec[T])
	return &Value[T]{state: scope.declare(Declaration{name, "value", c.Format()}), codec: c, null: null}
}

// Get returns the current key's value, and whether it has one.
func (v *Value[T]) Get() (value T, ok bool) {
	data := v.state.read()
	if data == nil {
		return value, false
	}
	v.scratch = value
	if err := v.codec.Decode(data, &v.scratch); err != nil {
		v.state.store.fail(fmt.Errorf("state %q holds a value that this job cannot read; deploy a job that reads it as it was written: %w", v.state.Name, err))
	}
	return v.scratch, true
}

// Set replaces the current key's value. Setting a codec's null clears it.
func (v *Value[T]) Set(value T) {
	v.scratch = value
	if v.null != nil && v.null.IsNull(&v.scratch) {
		v.Clear()
		return
	}
	s := v.state.store
	data, err := v.codec.Encode(appendEntryHeader(s.scratch[:0], s.now), &v.scratch)
	if err != nil {
		s.Reject(fmt.Errorf("state %q: encoding a value: %w", v.state.Name, err))
	}
	v.state.write(data)
	s.scratch = data
}

// Clear removes the current key's value.
func (v *Value[T]) Clear() { v.state.write(nil) }
