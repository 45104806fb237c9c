package topology

import (
	"fmt"
	"time"

	"github.com/weir/weir/stores"
)

// A Timer is one that has fallen due. Its key is the current key while its handler
// runs, and what that emits carries its time.
type Timer[K any] struct {
	Key  K
	Time time.Time
}

// Timers is keyed state that holds a set of times for each key. A timer survives
// crashes and moves, and fires once. They fire in order of time, to the millisecond.
//
// If a timer's handler fails, all that it did is undone, and the timer is
// dead-lettered.
type Timers struct {
	set     *stores.Timers
	binding *binding
	// operator is nil if the timers are known to come to an end.
	operator *Operator
}

// Set adds a timer for the current key, unless it has one at that time.
//
// If the handler of a processing-time timer sets another for no later than its own
// time, that is set for the next millisecond instead, or it could fire for ever.
func (t Timers) Set(at time.Time) {
	ms, b := at.UnixMilli(), t.binding
	if b.Ending && t.operator != nil && t.operator.firing {
		return
	}
	if t.set.Kind == stores.KindProcessingTimers && b.firing && ms <= b.firingAt {
		ms = b.Now + 1
	}
	t.set.Set(ms)
}

// Delete removes the current key's timer at that time, if it has one.
func (t Timers) Delete(at time.Time) { t.set.Delete(at.UnixMilli()) }

// EventTimers declares timers that fire when the watermark advances to their time
// or beyond. The name is a state's.
func (s *Scope[K, Out]) EventTimers(name string, handle func(Timer[K]) error) Timers {
	return s.timers(name, stores.KindEventTimers, handle)
}

// ProcessingTimers declares timers that fire when the wall clock reaches their
// time. The name is a state's.
func (s *Scope[K, Out]) ProcessingTimers(name string, handle func(Timer[K]) error) Timers {
	return s.timers(name, stores.KindProcessingTimers, handle)
}

func (s *Scope[K, Out]) timers(name string, kind stores.Kind, handle func(Timer[K]) error) Timers {
	set := stores.NewTimers(s.State, name, kind)
	s.operator.Timers = append(s.operator.Timers, TimerSet{Timers: set, Fire: s.firing(kind, handle)})
	return Timers{set, s.binding, s.operator}
}

// sweepers declares event-time timers whose handler only frees state.
func (s *Scope[K, Out]) sweepers(name string, sweep func(at int64)) Timers {
	set := stores.NewTimers(s.State, name, stores.KindEventTimers)
	s.operator.Timers = append(s.operator.Timers, TimerSet{Timers: set, Silent: true, Fire: func(_ []byte, at int64) error {
		sweep(at)
		return nil
	}})
	return Timers{set, s.binding, nil}
}

func (s *Scope[K, Out]) firing(kind stores.Kind, handle func(Timer[K]) error) func(key []byte, at int64) error {
	return func(key []byte, at int64) error {
		if b := s.binding; kind == stores.KindProcessingTimers {
			b.firing, b.firingAt = true, at
			defer func() { b.firing = false }()
		}
		if s.binding.Ending {
			s.operator.firing = true
			defer func() { s.operator.firing = false }()
		}
		s.current, s.active = Record[K, struct{}]{Time: time.UnixMilli(at)}, true
		if err := s.key.Decode(key, &s.current.Key); err != nil {
			return s.leave(fmt.Errorf("decoding a timer's key: %w", err))
		}
		return s.leave(handle(Timer[K]{s.current.Key, s.current.Time}))
	}
}
