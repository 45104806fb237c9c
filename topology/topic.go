package topology

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/weir/weir/codec"
)

// A Topic is a Kafka topic with the codecs of its keys and values and, for use as
// a source, the way in which its records tell the time.
type Topic[K, V any] struct {
	name  string
	key   codec.Codec[K]
	value codec.Codec[V]

	time                  func(Record[K, V]) (time.Time, error)
	outOfOrder, idleAfter time.Duration
	murmur2               bool
}

const (
	defaultIdleAfter = 10 * time.Second
	maxIdleAfter     = time.Hour
	// Never is the argument of [Topic.IdleAfter] for a topic that is always waited for.
	Never time.Duration = math.MaxInt64
)

// NewTopic describes a topic, for use as a source or a sink. It does not create it.
func NewTopic[K, V any](name string, key codec.Codec[K], value codec.Codec[V]) Topic[K, V] {
	return Topic[K, V]{name: name, key: key, value: value, idleAfter: defaultIdleAfter}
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
	t.outOfOrder = d
	return t
}

// IdleAfter returns the topic such that a partition with no backlog is waited for only
// so long: once it has had no record for d, the watermark may move on to where other
// partitions were d ago. That matters only after a [KeyBy] or a [Merge]. The default
// is ten seconds, and d is up to an hour, or [Never].
func (t Topic[K, V]) IdleAfter(d time.Duration) Topic[K, V] {
	t.idleAfter = d
	return t
}

// Murmur2 returns the topic with the promise that its producers place keys as Java's and
// franz-go's do. A join can then read it as it is, rather than through an internal
// topic. The service stops on a record that breaks the promise.
func (t Topic[K, V]) Murmur2() Topic[K, V] {
	t.murmur2 = true
	return t
}

func (t Topic[K, V]) check() error {
	if t.key == nil || t.value == nil {
		return fmt.Errorf("topic %q needs a codec for its keys and one for its values", t.name)
	}
	if t.outOfOrder < 0 || t.idleAfter < 0 {
		return fmt.Errorf("topic %q has a negative OutOfOrder or IdleAfter", t.name)
	}
	if t.idleAfter > maxIdleAfter && t.idleAfter != Never {
		return fmt.Errorf("topic %q is idle after %v: make that an hour at most, or never", t.name, t.idleAfter)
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
