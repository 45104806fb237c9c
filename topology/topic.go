package topology

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/weir/weir/codec"
)

// A Topic is a Kafka topic with the codecs of its keys and values and, for use as
// a source, the way in which its records tell the time.
type Topic[K, V any] struct {
	name  string
	key   codec.Codec[K]
	value codec.Codec[V]

	time  func(Record[K, V]) (time.Time, error)
	clock Clock
}

// A Clock says how a source's watermark follows its records.
type Clock struct{ OutOfOrder, IdleAfter time.Duration }

// NewTopic describes a topic, for use as a source or a sink. It does not create it.
func NewTopic[K, V any](name string, key codec.Codec[K], value codec.Codec[V]) Topic[K, V] {
	return Topic[K, V]{name: name, key: key, value: value}
}

// Name returns the topic's name.
func (t Topic[K, V]) Name() string { return t.name }

// TimeFrom returns the topic with each record's time taken from its contents, in
// place of the Kafka timestamp. Outputs then carry that time.
func (t Topic[K, V]) TimeFrom(of func(Record[K, V]) (time.Time, error)) Topic[K, V] {
	t.time = of
	return t
}

// OutOfOrder returns the topic with its watermark held back by d: a record is late
// only if it is more than d behind the latest in its partition. The default is zero.
func (t Topic[K, V]) OutOfOrder(d time.Duration) Topic[K, V] {
	t.clock.OutOfOrder = d
	return t
}

// IdleAfter returns the topic such that a partition which has no backlog, and has
// had no record for d, stops holding back the watermark of the topics that it is
// merged with. By default it holds it back for ever.
func (t Topic[K, V]) IdleAfter(d time.Duration) Topic[K, V] {
	t.clock.IdleAfter = d
	return t
}

func (t Topic[K, V]) check() error {
	if t.key == nil || t.value == nil {
		return fmt.Errorf("topic %q needs a codec for its keys and one for its values", t.name)
	}
	if t.clock.OutOfOrder < 0 || t.clock.IdleAfter < 0 {
		return fmt.Errorf("topic %q has a negative OutOfOrder or IdleAfter", t.name)
	}
	return CheckTopicName(t.name)
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// CheckTopicName reports why Kafka would not accept name for a topic.
func CheckTopicName(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%q cannot name a topic: use up to 249 ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// A source is an input topic. Those that feed one operator share a leader, the
// first of them to be declared, and are processed by the same tasks.
type source struct {
	topic  string
	clock  Clock
	leader *source
	bind   func(*binding) Raw
}

// maxAhead is how far a record's time may be past the wall clock. One wrong
// timestamp would otherwise fire every timer, and make every later record late.
const maxAhead = time.Hour

// Source reads the committed records of a topic, which must be partitioned by
// its key if it is to feed keyed state. Any partitioner will do.
func Source[K, V any](t *Topology, topic Topic[K, V]) *Stream[K, V] {
	t.mistake(topic.check())
	if slices.ContainsFunc(t.sources, func(s *source) bool { return s.topic == topic.name }) {
		t.mistake(fmt.Errorf("topic %q is a source twice: declare it once and use its stream twice", topic.name))
	}
	src := &source{topic: topic.name, clock: topic.clock}
	src.leader = src
	t.sources = append(t.sources, src)
	stream := &Stream[K, V]{topology: t, source: src, key: topic.key}
	src.bind = func(b *binding) Raw {
		next := stream.handler(b)
		return topic.input(func(r Record[K, V]) error {
			if b.RecordTime = r.Time.UnixMilli(); b.RecordTime > b.Now+maxAhead.Milliseconds() {
				return fmt.Errorf("its time, %s, is over an hour ahead of the clock", r.Time.UTC().Format(time.RFC3339))
			}
			return next(r)
		})
	}
	return stream
}

// input is Decoder for a topic that the job reads, whose records may tell their own time.
func (t Topic[K, V]) input(next Handler[K, V]) Raw {
	if t.time == nil {
		return t.Decoder(next)
	}
	return t.Decoder(func(r Record[K, V]) (err error) {
		if r.Time, err = t.time(r); err != nil {
			return fmt.Errorf("reading the time: %w", err)
		}
		return next(r)
	})
}

// Raw takes an encoded record. A nil key or value is null, and both are only lent.
type Raw func(key, value []byte, at time.Time, headers []Header) error

var errNullValue = errors.New("the value is null; to accept tombstones, wrap the codec in codec.Nullable")

// Decoder returns a function, for one goroutine, that decodes the topic's records
// and passes them to next.
func (t Topic[K, V]) Decoder(next Handler[K, V]) Raw {
	_, nullable := t.value.(codec.NullCodec[V])
	r := new(Record[K, V])
	return func(key, value []byte, at time.Time, headers []Header) error {
		*r = Record[K, V]{Time: at, Headers: headers, NullKey: key == nil}
		if key != nil {
			if err := t.key.Decode(key, &r.Key); err != nil {
				return fmt.Errorf("decoding the key: %w", err)
			}
		}
		if value == nil && !nullable {
			return errNullValue
		}
		if err := t.value.Decode(value, &r.Value); err != nil {
			return fmt.Errorf("decoding the value: %w", err)
		}
		return next(*r)
	}
}

// Encoder returns a function, for one goroutine, that encodes records for the
// topic and passes them to write.
func (t Topic[K, V]) Encoder(write Raw) Handler[K, V] {
	key, value := encoder(t.key), encoder(t.value)
	return func(r Record[K, V]) (err error) {
		var k []byte
		if !r.NullKey {
			if k, err = key(r.Key); err != nil {
				return fmt.Errorf("encoding a key for topic %q: %w", t.name, err)
			}
		}
		v, err := value(r.Value)
		if err != nil {
			return fmt.Errorf("encoding a value for topic %q: %w", t.name, err)
		}
		return write(k, v, r.Time, r.Headers)
	}
}

// encoder returns a function whose result is nil only for null, and is valid
// until its next call.
func encoder[T any](c codec.Codec[T]) func(T) ([]byte, error) {
	null, _ := c.(codec.NullCodec[T])
	scratch, buf := new(T), make([]byte, 0, 64)
	return func(v T) ([]byte, error) {
		*scratch = v
		if null != nil && null.IsNull(scratch) {
			return nil, nil
		}
		data, err := c.Encode(buf[:0], scratch)
		if data != nil {
			buf = data
		}
		return buf[:len(data)], err
	}
}
