// Package topology is how a job says what it does: which topics it reads, what
// happens to each record, and where the results go. It does no I/O; package
// processor runs what it declares.
package topology

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/weir/weir/codec"
)

// A Topology is a job. Build it on one goroutine, then hand it to the processor.
// Mistakes made while building it are reported together when it starts.
type Topology struct {
	name     string
	sources  []*source
	mistakes []error
}

// New returns an empty job. Its name is the default application ID.
func New(name string) *Topology { return &Topology{name: name} }

// Name returns the name given to [New].
func (t *Topology) Name() string { return t.name }

func (t *Topology) mistake(err error) {
	if err != nil {
		t.mistakes = append(t.mistakes, err)
	}
}

// A Record is one Kafka record, decoded.
type Record[K, V any] struct {
	Key   K
	Value V
	// Time is the Kafka timestamp, unless the source has [TimeFrom].
	Time    time.Time
	Headers []Header
	// NullKey tells a null key, for which Key is zero, from an empty one. A null
	// key stays null on its way to a sink, and cannot enter keyed state.
	NullKey bool
}

// A Header is one Kafka record header. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// A Handler takes one record. If it returns an error or panics, everything that
// the input record caused is undone, and that record is dead-lettered.
type Handler[K, V any] func(Record[K, V]) error

// A Topic is a Kafka topic with the codecs of its keys and values.
type Topic[K, V any] struct {
	name  string
	key   codec.Codec[K]
	value codec.Codec[V]
}

// NewTopic describes a topic, for use as a source or a sink. It does not create it.
func NewTopic[K, V any](name string, key codec.Codec[K], value codec.Codec[V]) Topic[K, V] {
	return Topic[K, V]{name, key, value}
}

func (t Topic[K, V]) check() error {
	if t.key == nil || t.value == nil {
		return fmt.Errorf("topic %q needs a codec for its keys and one for its values", t.name)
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
	leader *source
	bind   func(*binding) Raw
}

// A SourceOption changes how a source reads its records.
type SourceOption[K, V any] func(*sourceOptions[K, V])

type sourceOptions[K, V any] struct {
	time func(Record[K, V]) (time.Time, error)
}

// TimeFrom takes each record's time from its contents, in place of the Kafka
// timestamp. Outputs then carry that time.
func TimeFrom[K, V any](of func(Record[K, V]) (time.Time, error)) SourceOption[K, V] {
	return func(o *sourceOptions[K, V]) { o.time = of }
}

// Source reads the committed records of a topic, which must be partitioned by
// its key if it is to feed keyed state. Any partitioner will do.
func Source[K, V any](t *Topology, topic Topic[K, V], options ...SourceOption[K, V]) *Stream[K, V] {
	t.mistake(topic.check())
	if slices.ContainsFunc(t.sources, func(s *source) bool { return s.topic == topic.name }) {
		t.mistake(fmt.Errorf("topic %q is a source twice: declare it once and use its stream twice", topic.name))
	}
	var o sourceOptions[K, V]
	for _, option := range options {
		option(&o)
	}
	src := &source{topic: topic.name}
	src.leader = src
	t.sources = append(t.sources, src)
	stream := &Stream[K, V]{topology: t, source: src}
	src.bind = func(b *binding) Raw { return decoder(topic, o, stream.handler(b)) }
	return stream
}

var errNullValue = errors.New("the value is null; to accept tombstones, wrap the codec in codec.Nullable")

func decoder[K, V any](topic Topic[K, V], o sourceOptions[K, V], next Handler[K, V]) Raw {
	_, nullable := topic.value.(codec.NullCodec[V])
	r := new(Record[K, V])
	return func(key, value []byte, at time.Time, headers []Header) (err error) {
		*r = Record[K, V]{Time: at, Headers: headers, NullKey: key == nil}
		if key != nil {
			if err := topic.key.Decode(key, &r.Key); err != nil {
				return fmt.Errorf("decoding the key: %w", err)
			}
		}
		if value == nil && !nullable {
			return errNullValue
		}
		if err := topic.value.Decode(value, &r.Value); err != nil {
			return fmt.Errorf("decoding the value: %w", err)
		}
		if o.time != nil {
			if r.Time, err = o.time(*r); err != nil {
				return fmt.Errorf("reading the time: %w", err)
			}
		}
		return next(*r)
	}
}
