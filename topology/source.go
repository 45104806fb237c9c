package topology

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/codec"
)

// A source is a topic that the job reads: one of its inputs, or the internal topic of a
// KeyBy. Those that feed one operator share a leader, the first of them to be declared,
// and are processed by the same tasks.
type source struct {
	// name is the topic's, or the KeyBy's.
	name string
	Input
	leader *source
	// from is upstream of a KeyBy.
	from *source
	// sessions is set if it feeds session windows in its own tasks.
	sessions bool

	// read and times are the ways in that an instance has for it.
	read, times func(*binding) Raw
	// Once an input has been rescaled, forward passes its records to an internal topic as
	// they are, with their times, and receive reads them there.
	forward func(b *binding, write Raw) Raw
	receive func(*binding) Raw
}

// maxAhead is how far a record's time may be past the wall clock. One wrong
// timestamp would otherwise fire every timer, and make every later record late.
const maxAhead = time.Hour

// Source reads the committed records of a topic, which must be partitioned by
// its key if it is to feed keyed state with no [KeyBy]. Any partitioner will do.
func Source[K, V any](t *Topology, topic Topic[K, V]) *Stream[K, V] {
	t.mistake(topic.check())
	if slices.ContainsFunc(t.sources, func(s *source) bool { return s.name == topic.name && s.from == nil }) {
		t.mistake(fmt.Errorf("topic %q is a source twice: declare it once and use its stream twice", topic.name))
	}
	stream := newStream(t, topic)
	stream.placed, stream.timed = topic.murmur2, topic.time != nil
	src := stream.source
	src.OutOfOrder, src.IdleAfter = topic.outOfOrder, topic.idleAfter

	timed := func(b *binding, next Handler[K, V]) Raw {
		return topic.input(func(r Record[K, V]) error {
			if b.RecordTime = r.Time.UnixMilli(); b.RecordTime > b.Now+maxAhead.Milliseconds() {
				return fmt.Errorf("its time, %s, is over an hour ahead of the clock", r.Time.UTC().Format(time.RFC3339))
			}
			return next(r)
		})
	}
	src.read = func(b *binding) Raw {
		b.ports = append(b.ports, topic.port(false))
		return timed(b, stream.handler(b))
	}
	times := func(b *binding) Raw { return timed(b, func(Record[K, V]) error { return nil }) }
	if topic.time != nil {
		src.times = times
	}
	src.forward = func(b *binding, write Raw) Raw {
		check := times(b)
		return func(key, value []byte, at time.Time, headers []Header) error {
			if err := check(key, value, at, headers); err != nil {
				return err
			}
			return write(key, value, time.UnixMilli(b.RecordTime), headers)
		}
	}
	return stream
}

func newStream[K, V any](t *Topology, topic Topic[K, V]) *Stream[K, V] {
	src := &source{name: topic.name}
	src.leader, t.sources = src, append(t.sources, src)
	stream := &Stream[K, V]{topology: t, source: src, key: topic.key}
	src.receive = func(b *binding) Raw { return topic.Decoder(stream.handler(b)) }
	return stream
}

// KeyBy gives each record a new key, and sends it through an internal topic to the task
// that has that key's state. Its time and headers go with it, and so does the watermark.
// Records that come from one partition stay in order.
//
// The name is that of the topic and of the tasks after it, so it must stay the same
// between deployments, and so must the meaning of the key.
func KeyBy[K, V, To any](in *Stream[K, V], name string, keys codec.Codec[To], values codec.Codec[V], key func(Record[K, V]) (To, error)) *Stream[To, V] {
	topic := NewTopic(name, keys, values)
	return keyBy(in, topic, key, func(b *binding, internal string) Handler[To, V] { return topic.Encoder(b.sink(internal)) })
}

// keyBy leaves the writing of the internal topic to what writer makes for each task.
func keyBy[K, V, To any](in *Stream[K, V], topic Topic[To, V], key func(Record[K, V]) (To, error), writer func(b *binding, internal string) Handler[To, V]) *Stream[To, V] {
	t, name, keys, values := in.topology, topic.name, topic.key, topic.value
	switch err := topic.check(); {
	case err != nil:
		t.mistake(fmt.Errorf("KeyBy: %w", err))
	case slices.ContainsFunc(t.sources, func(s *source) bool { return s.name == name && s.from != nil }):
		t.mistake(fmt.Errorf("two re-keyings are named %q", name))
	default:
		if err := errors.Join(codec.CheckLossless(keys), codec.CheckLossless(values)); err != nil {
			t.mistake(fmt.Errorf("KeyBy %q: %w", name, err))
		}
	}
	out := newStream(t, topic)
	out.placed, out.timed = true, in.timed
	src := out.source
	if src.from, src.read, src.Table = in.source, src.receive, in.source.Table; keys != nil && values != nil {
		src.KeyFormat, src.ValueFormat = keys.Format(), values.Format()
	}
	in.readers = append(in.readers, func(b *binding) Handler[K, V] {
		return rekeying(key, writer(b, RekeyTopic(b.group.app, name)))
	})
	return out
}

// place returns the stream with its keys where murmur2 puts them, in the given format.
func place[K, V any](in *Stream[K, V], name string, keys codec.Codec[K], values codec.Codec[V]) *Stream[K, V] {
	if in.placed {
		return in
	}
	return KeyBy(in, name, keys, values, func(r Record[K, V]) (K, error) {
		if r.NullKey {
			return r.Key, errors.New("the key is null, and a join needs one")
		}
		return r.Key, nil
	})
}
