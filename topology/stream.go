package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/codec"
)

// A Stream is the output of a source or an operator. Any number of operators
// and sinks can read it; each sees every record, in the order in which they were
// added. They share what a value points to, so copy a map or slice before
// changing it.
//
// Tasks run in parallel, so a function passed to Filter, [Map] or [FlatMap] must
// be safe for concurrent use.
type Stream[K, V any] struct {
	topology *Topology
	source   *source // one of those upstream
	key      codec.Codec[K]
	readers  []func(*binding) Handler[K, V]
	side     bool
}

// handler returns the function that passes a record to the stream's readers in
// one task. It is made once, because several streams may merge into this one.
func (s *Stream[K, V]) handler(b *binding) Handler[K, V] {
	if made, ok := b.handlers[s]; ok {
		if made == nil {
			b.store.Reject(errors.New("a side output leads back to the operator that emits to it"))
		}
		return made.(Handler[K, V])
	}
	b.handlers[s] = nil
	readers := make([]Handler[K, V], len(s.readers))
	for i, bind := range s.readers {
		readers[i] = bind(b)
	}
	var all Handler[K, V] = func(r Record[K, V]) error {
		for _, read := range readers {
			if err := read(r); err != nil {
				return err
			}
		}
		return nil
	}
	if len(readers) == 1 {
		all = readers[0]
	}
	b.handlers[s] = all
	return all
}

// derive returns a new stream with the keys of in, in the same tasks.
func derive[Out, K, In any](in *Stream[K, In]) *Stream[K, Out] {
	return &Stream[K, Out]{topology: in.topology, source: in.source, key: in.key}
}

// attach adds an operator that reads in, and returns its output.
func attach[K, In, Out any](in *Stream[K, In], bind func(*binding, Handler[K, Out]) Handler[K, In]) *Stream[K, Out] {
	out := derive[Out](in)
	in.readers = append(in.readers, func(b *binding) Handler[K, In] { return bind(b, out.handler(b)) })
	return out
}

func withValue[K, In, Out any](r *Record[K, In], value Out) Record[K, Out] {
	return Record[K, Out]{r.Key, value, r.Time, r.Headers, r.NullKey}
}

// Filter passes on the records for which keep returns true.
func (s *Stream[K, V]) Filter(keep func(Record[K, V]) bool) *Stream[K, V] {
	return attach(s, func(_ *binding, next Handler[K, V]) Handler[K, V] {
		return func(r Record[K, V]) error {
			if !keep(r) {
				return nil
			}
			return next(r)
		}
	})
}

// Map replaces each record's value. The key, time and headers stay.
func Map[K, In, Out any](in *Stream[K, In], f func(Record[K, In]) (Out, error)) *Stream[K, Out] {
	return attach(in, func(_ *binding, next Handler[K, Out]) Handler[K, In] {
		return func(r Record[K, In]) error {
			value, err := f(r)
			if err != nil {
				return err
			}
			return next(withValue(&r, value))
		}
	})
}

// FlatMap replaces each record by one for every value that f returns.
func FlatMap[K, In, Out any](in *Stream[K, In], f func(Record[K, In]) ([]Out, error)) *Stream[K, Out] {
	return attach(in, func(_ *binding, next Handler[K, Out]) Handler[K, In] {
		return func(r Record[K, In]) error {
			values, err := f(r)
			for i := 0; err == nil && i < len(values); i++ {
				err = next(withValue(&r, values[i]))
			}
			return err
		}
	})
}

// Merge joins streams into one. Each keeps its own order.
//
// Their topics become co-partitioned: they must have the same number of
// partitions and, if the tasks have state, place keys by murmur2, as Java's and
// franz-go's producers do. The service stops on a record that is elsewhere.
func Merge[K, V any](first *Stream[K, V], others ...*Stream[K, V]) *Stream[K, V] {
	t := first.topology
	out := derive[V](first)
	first.readers = append(first.readers, out.handler)
	for _, other := range others {
		if other.topology != t {
			t.mistake(errors.New("streams of different topologies cannot be merged"))
			continue
		}
		if first.key != nil && other.key != nil && first.key.Format() != other.key.Format() {
			t.mistake(fmt.Errorf("keys in format %s cannot be merged with keys in format %s, since state goes by a key's bytes", first.key.Format(), other.key.Format()))
		}
		other.readers = append(other.readers, out.handler)
		keep, drop := first.source.leader, other.source.leader
		if slices.Index(t.sources, drop) < slices.Index(t.sources, keep) {
			keep, drop = drop, keep
		}
		for _, src := range t.sources {
			if src.leader == drop {
				src.leader = keep
			}
		}
	}
	return out
}

// Sink writes the stream to a topic, which must exist. Keys are placed by murmur2.
func (s *Stream[K, V]) Sink(topic Topic[K, V]) {
	s.topology.mistake(topic.check())
	s.readers = append(s.readers, func(b *binding) Handler[K, V] {
		return topic.Encoder(b.sink(topic.name))
	})
}
