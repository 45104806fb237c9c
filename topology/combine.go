package topology

import (
	"fmt"
	"time"

	"github.com/weir/weir/codec"
)

// An Outbox is the records for internal topics that a task has yet to commit.
type Outbox interface {
	// Held lends the value of one with this key and time, if it finds one. If not, it will look
	// for the next record to be written.
	Held(topic string, key []byte, at int64) (value []byte, ok bool)
	// Amend replaces the value that Held has just returned.
	Amend(value []byte) error
}

// CombineBy is [KeyBy] for a [Window] whose records can be added up on the way, which spares
// the internal topic most of them. Time is cut into slices of the given length, from the start
// of 1970. Records with one new key in one slice may be made into one by merge, which must be safe
// for concurrent use, and may change its first argument.
//
// Which are merged depends on when commits fall. So the window's results must not: merge must
// add as its aggregator does, in any order, and the window's bounds must be those of slices. Every
// record loses its headers, and gets the last millisecond of its slice for its time.
func CombineBy[K, V, To any](
	in *Stream[K, V], name string, keys codec.Codec[To], values codec.Codec[V], key func(Record[K, V]) (To, error),
	slice time.Duration, merge func(a, b V) (V, error),
) *Stream[To, V] {
	if _, nullable := values.(codec.NullCodec[V]); slice <= 0 || slice%time.Millisecond != 0 || merge == nil || nullable {
		in.topology.mistake(fmt.Errorf("CombineBy %q needs a slice of whole milliseconds, a merge function, and values that cannot be null", name))
	}
	length := slice.Milliseconds()
	return keyBy(in, NewTopic(name, keys, values), key, func(b *binding, topic string) Handler[To, V] {
		write, encodeKey, encodeValue, held := b.sink(topic), encoder(keys), encoder(values), new(V)
		return func(r Record[To, V]) error {
			k, err := encodeKey(r.Key)
			if err != nil {
				return fmt.Errorf("encoding a key for %q: %w", name, err)
			}
			at := floorDiv(r.Time.UnixMilli(), length)*length + length - 1
			old, merging := b.Outbox.Held(topic, k, at)
			if merging {
				*held = *new(V)
				if err = values.Decode(old, held); err == nil {
					r.Value, err = merge(*held, r.Value)
				}
				if err != nil {
					return fmt.Errorf("merging values for %q: %w", name, err)
				}
			}
			v, err := encodeValue(r.Value)
			switch {
			case err != nil:
				return fmt.Errorf("encoding a value for %q: %w", name, err)
			case merging:
				return b.Outbox.Amend(v)
			}
			return write(k, v, time.UnixMilli(at), nil)
		}
	})
}
