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
	// placed is set if its keys are known to be where murmur2 puts them, and timed if
	// some of its times are not Kafka's timestamps.
	placed, timed bool
	// moved is set if its keys have changed, and no longer belong to their tasks.
	moved bool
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
	return &Stream[K, Out]{topology: in.topology, source: in.source, key: in.key, placed: in.placed, timed: in.timed, moved: in.moved}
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

// WithKey gives each record a new key, but leaves it in its task. That is enough for a sink
// or a join. Keyed state needs a [KeyBy].
func WithKey[K, V, To any](in *Stream[K, V], keys codec.Codec[To], key func(Record[K, V]) (To, error)) *Stream[To, V] {
	out := &Stream[To, V]{topology: in.topology, source: in.source, key: keys, timed: in.timed, moved: true}
	in.readers = append(in.readers, func(b *binding) Handler[K, V] { return rekeying(key, out.handler(b)) })
	return out
}

func rekeying[K, V, To any](key func(Record[K, V]) (To, error), next Handler[To, V]) Handler[K, V] {
	return func(r Record[K, V]) error {
		to, err := key(r)
		if err != nil {
			return fmt.Errorf("choosing a key: %w", err)
		}
		return next(Record[To, V]{Key: to, Value: r.Value, Time: r.Time, Headers: r.Headers})
	}
}

// Merge joins streams into one. Each keeps its own order, and of the records that are
// waiting, the one with the earliest time goes first.
//
// Their topics become co-partitioned: they must have the same number of
// partitions and, if the tasks have state, place keys by murmur2, as Java's and
// franz-go's producers do. The service stops on a record that is elsewhere. For
// other topics, merge what [KeyBy] makes of each.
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
		out.placed, out.timed, out.moved = out.placed && other.placed, out.timed || other.timed, out.moved || other.moved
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
	s.readers = append(s.readers, topic.sink)
}

// Route writes each record to the one of the topics that choose names. They must all
// exist. Any other name fails the record.
func (s *Stream[K, V]) Route(choose func(Record[K, V]) (string, error), topics ...Topic[K, V]) {
	if len(topics) == 0 {
		s.topology.mistake(errors.New("a stream is routed to no topics"))
	}
	for _, topic := range topics {
		s.topology.mistake(topic.check())
	}
	s.readers = append(s.readers, func(b *binding) Handler[K, V] {
		sinks := map[string]Handler[K, V]{}
		for _, topic := range topics {
			sinks[topic.name] = topic.sink(b)
		}
		return func(r Record[K, V]) error {
			name, err := choose(r)
			if err != nil {
				return fmt.Errorf("choosing a topic: %w", err)
			}
			if sink := sinks[name]; sink != nil {
				return sink(r)
			}
			return fmt.Errorf("%.300q is not one of the topics that the job routes to", name)
		}
	})
}

// Branch splits a stream. Each record goes to the stream of the first test that it
// passes, or else to one more, which is the last.
func (s *Stream[K, V]) Branch(tests ...func(Record[K, V]) bool) []*Stream[K, V] {
	branches := make([]*Stream[K, V], len(tests)+1)
	for i := range branches {
		branches[i] = derive[V](s)
	}
	s.readers = append(s.readers, func(b *binding) Handler[K, V] {
		var next []Handler[K, V]
		for _, branch := range branches {
			next = append(next, branch.handler(b))
		}
		return func(r Record[K, V]) error {
			for i, test := range tests {
				if test(r) {
					return next[i](r)
				}
			}
			return next[len(tests)](r)
		}
	})
	return branches
}
