package topology

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// An Interval says which records an [IntervalJoin] pairs, and how it stores them.
type Interval[L, R any] struct {
	// From and To bound a right record's time less a left one's. Both are included; to
	// leave one out, move it in by a millisecond. A change needs a new name.
	From, To time.Duration
	Left     codec.Codec[L]
	Right    codec.Codec[R]
}

// either is a record's value from one of the two sides of a join.
type either[L, R any] struct {
	left    L
	right   R
	isRight bool
}

// meet brings two streams' records to the same tasks, by their keys.
func meet[K, L, R any](left *Stream[K, L], right *Stream[K, R]) *Stream[K, either[L, R]] {
	return Merge(
		Map(left, func(r Record[K, L]) (either[L, R], error) { return either[L, R]{left: r.Value}, nil }),
		Map(right, func(r Record[K, R]) (either[L, R], error) { return either[L, R]{right: r.Value, isRight: true}, nil }),
	)
}

// IntervalJoin pairs the records of two streams that have the same key, and times within
// an interval of each other. A pair is emitted when its second record arrives, with that
// one's headers and the later of their times. join sees no headers, and must be safe for
// concurrent use.
//
// A stream that is not from a [KeyBy] or a [Topic.Murmur2] is first sent through an
// internal topic, so the two may be partitioned in any way. The name is that of the states
// and topics.
//
// A record from before the watermark goes to its side's late stream or, if nothing reads
// that, is dead-lettered.
func IntervalJoin[K, L, R, Out any](
	left *Stream[K, L], right *Stream[K, R], name string, within Interval[L, R], join func(Record[K, L], Record[K, R]) (Out, error),
) (pairs *Stream[K, Out], lateLeft *Stream[K, L], lateRight *Stream[K, R]) {
	if err := within.check(); err != nil {
		left.topology.mistake(fmt.Errorf("join %q: %w", name, err))
	}
	keys := left.key
	if right.placed {
		keys = right.key
	}
	both := meet(place(left, name+".left", keys, within.Left), place(right, name+".right", keys, within.Right))
	lateLeft, lateRight = Side[L](both), Side[R](both)
	from, to := within.From.Milliseconds(), within.To.Milliseconds()

	return Process(both, name, func(s *Scope[K, Out]) Handler[K, either[L, R]] {
		format := ordered{fmt.Sprintf("times within %v to %v", within.From, within.To), showing("time", pair.plain)}
		lefts := joinSide[K, L]{stores.NewMap(s.State, name+".left", format, stampedCodec[L]{inner: within.Left}), from, to, lateOutput(s, lateLeft)}
		rights := joinSide[K, R]{stores.NewMap(s.State, name+".right", format, stampedCodec[R]{inner: within.Right}), -to, -from, lateOutput(s, lateRight)}
		timers := s.sweepers(name+".timers", func(at int64) {
			lefts.sweep(at)
			rights.sweep(at)
		})
		swapped := func(r Record[K, R], l Record[K, L]) (Out, error) { return join(l, r) }
		return func(r Record[K, either[L, R]]) error {
			if r.Value.isRight {
				return arrive(s, timers, withValue(&r, r.Value.right), rights, lefts, swapped)
			}
			return arrive(s, timers, withValue(&r, r.Value.left), lefts, rights, join)
		}
	}), lateLeft, lateRight
}

func (i Interval[L, R]) check() error {
	switch {
	case i.Left == nil || i.Right == nil:
		return errors.New("the interval needs a codec for each side")
	case i.From%time.Millisecond != 0 || i.To%time.Millisecond != 0:
		return errors.New("the interval's bounds must be whole milliseconds")
	case i.From > i.To:
		return fmt.Errorf("the interval from %v to %v is empty", i.From, i.To)
	}
	return nil
}

// A joinSide is the records of one stream that may yet find a partner, by their time and
// a sequence number. A partner's time is between from and to later.
type joinSide[K, V any] struct {
	waiting  *stores.Map[pair, stamped[V]]
	from, to int64
	tooLate  Handler[K, V]
}

func (side joinSide[K, V]) sweep(at int64) {
	side.waiting.RemoveBefore(pair{at - max(side.to, 0) + 1, math.MinInt64})
}

func arrive[K, A, B, Out any](s *Scope[K, Out], timers Timers, r Record[K, A], own joinSide[K, A], other joinSide[K, B], join func(Record[K, A], Record[K, B]) (Out, error)) error {
	at := r.Time.UnixMilli()
	if at < s.watermark() {
		return own.tooLate(r)
	}
	store := s.binding.store
	store.Sequence++
	own.waiting.Put(pair{at, int64(store.Sequence)}, stamped[A]{value: r.Value})
	timers.Set(time.UnixMilli(at + max(own.to, 0)))

	headers := r.Headers
	r.Headers = nil
	for key, partner := range other.waiting.From(pair{at + own.from, math.MinInt64}) {
		if key.first > at+own.to {
			break
		}
		out, err := join(r, Record[K, B]{Key: r.Key, Value: partner.value, Time: time.UnixMilli(key.first)})
		if err != nil {
			return err
		}
		s.EmitWith(out, time.UnixMilli(max(at, key.first)), headers)
	}
	return nil
}
