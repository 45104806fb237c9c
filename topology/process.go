package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/stores"
)

// A Scope is what a process function has to work with in one task.
type Scope[K, Out any] struct {
	// State is where the setup function declares its states, as with
	// [stores.NewValue].
	State *stores.Scope

	store   *stores.Store
	next    Handler[K, Out]
	current Record[K, struct{}]
	active  bool
}

// Emit passes value on, with the key, time and headers of the current record.
// If a later operator or sink fails, so does the current record, and Emit does
// not return.
func (s *Scope[K, Out]) Emit(value Out) { s.EmitWith(value, s.current.Time, s.current.Headers) }

// EmitWith is Emit with another time and other headers.
func (s *Scope[K, Out]) EmitWith(value Out, at time.Time, headers []Header) {
	if !s.active {
		s.store.Reject(errors.New("a value was emitted outside the operator's handler"))
	}
	if err := s.next(Record[K, Out]{s.current.Key, value, at, headers, s.current.NullKey}); err != nil {
		s.store.Reject(err)
	}
}

// Process adds an operator that may keep state and emit any number of values.
// The name appears in errors.
//
// setup declares the states and returns the handler. It is called once to learn
// what it declares, and again whenever a task opens, so it must declare the same
// states each time. A handler is never called concurrently, so it may reuse
// buffers made in setup; but anything that it must remember belongs in state,
// because a task can be reopened between any two records.
func Process[K, In, Out any](in *Stream[K, In], name string, setup func(*Scope[K, Out]) Handler[K, In]) *Stream[K, Out] {
	return attach(in, func(b *binding, next Handler[K, Out]) Handler[K, In] {
		s := &Scope[K, Out]{State: b.store.NewScope(), store: b.store, next: next}
		handle := setup(s)
		if handle == nil {
			b.store.Reject(fmt.Errorf("%s: the setup function returned no handler", name))
		}
		keyed := s.State.Keyed()
		return func(r Record[K, In]) error {
			if keyed && r.NullKey {
				return fmt.Errorf("%s: the key is null, and keyed state needs one", name)
			}
			s.current, s.active = withValue(&r, struct{}{}), true
			err := handle(r)
			s.active = false
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		}
	})
}
