package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// A Scope is what a process function has to work with in one task.
type Scope[K, Out any] struct {
	// State is where the setup function declares its states, as with
	// [stores.NewValue].
	State *stores.Scope

	binding  *binding
	operator *Operator
	key      codec.Codec[K]
	next     Handler[K, Out]
	current  Record[K, struct{}]
	active   bool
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
		s := &Scope[K, Out]{State: b.store.NewScopeWithKeys(stores.FormOf(in.key)), binding: b, operator: &Operator{Name: name}, key: in.key, next: next}
		declared := len(b.store.States())
		handle := setup(s)
		if handle == nil {
			b.store.Reject(fmt.Errorf("%s: the setup function returned no handler", name))
		}
		b.Operators = append(b.Operators, s.operator)
		// A side output's operators are set up in the middle of this one.
		for _, state := range b.store.States()[declared:] {
			if b.keys[state.Name] == nil {
				b.keys[state.Name] = func(text string) ([]byte, error) { return codec.Parse(in.key, text) }
			}
		}
		keyed := s.State.Keyed()
		if keyed && in.moved {
			b.store.Reject(fmt.Errorf("%s: keyed state cannot follow WithKey, which leaves records where they are: use KeyBy", name))
		}
		return func(r Record[K, In]) error {
			if keyed && r.NullKey {
				return fmt.Errorf("%s: the key is null, and keyed state needs one", name)
			}
			s.current, s.active = withValue(&r, struct{}{}), true
			return s.leave(handle(r))
		}
	})
}

// leave ends a call of one of the operator's handlers.
func (s *Scope[K, Out]) leave(err error) error {
	s.active = false
	if err != nil {
		return fmt.Errorf("%s: %w", s.operator.Name, err)
	}
	return nil
}

// Emit passes value on, with the key, time and headers of the current record or
// timer. If a later operator or sink fails, so does that record or timer, and Emit
// does not return.
func (s *Scope[K, Out]) Emit(value Out) { emit(s, s.next, value, s.current.Time, s.current.Headers) }

// EmitWith is Emit with another time and other headers.
func (s *Scope[K, Out]) EmitWith(value Out, at time.Time, headers []Header) {
	emit(s, s.next, value, at, headers)
}

func emit[K, Out, V any](s *Scope[K, Out], to Handler[K, V], value V, at time.Time, headers []Header) {
	if !s.active {
		s.binding.store.Reject(errors.New("a value was emitted outside the operator's handlers"))
	}
	if err := to(Record[K, V]{s.current.Key, value, at, headers, s.current.NullKey}); err != nil {
		s.binding.store.Reject(err)
	}
}

// Partition returns the task's partition number.
func (s *Scope[K, Out]) Partition() int32 { return s.binding.Partition }

// Now returns the processing time: the wall clock as TTLs and processing-time
// timers see it. Use it in place of time.Now, so that tests can set it.
func (s *Scope[K, Out]) Now() time.Time { return time.UnixMilli(s.binding.Now) }

// Watermark returns the event time that the task has reached. A record at or
// before it is late. Until there is one, its UnixMilli is the least int64.
func (s *Scope[K, Out]) Watermark() time.Time { return time.UnixMilli(s.watermark()) }

func (s *Scope[K, Out]) watermark() int64 {
	if s.operator.Reached {
		return s.binding.NextWatermark
	}
	return max(s.binding.Watermark, s.binding.Floor)
}

// OnOpen has open called whenever the task has been restored, before its first
// record. It may use operator state, but not keyed state, and cannot emit. An error
// stops the service.
//
// Open what is costly here rather than in the setup function, which is also called
// for no task at all.
func (s *Scope[K, Out]) OnOpen(open func() error) {
	s.operator.Open = append(s.operator.Open, func() error { return s.leave(open()) })
}

// OnClose has release called when a task that this operator was opened in closes,
// unless the process is killed. It cannot use state or emit.
func (s *Scope[K, Out]) OnClose(release func()) { s.operator.Close = append(s.operator.Close, release) }

// Side returns a stream that starts empty, for a process function to emit to beside
// its main output. in is that function's input:
//
//	rejects := topology.Side[Reject](orders)
func Side[V, K, In any](in *Stream[K, In]) *Stream[K, V] {
	side := derive[V](in)
	side.side = true
	return side
}

// EmitTo returns the function with which an operator emits to a stream made by
// [Side]. Call it in the setup function.
func EmitTo[K, Out, V any](s *Scope[K, Out], side *Stream[K, V]) func(V) {
	b := s.binding
	if !side.side || side.source.leader != b.group.leader {
		b.store.Reject(fmt.Errorf("%s: EmitTo needs a stream that Side made from the operator's input", s.operator.Name))
	}
	to := side.handler(b)
	return func(value V) { emit(s, to, value, s.current.Time, s.current.Headers) }
}
