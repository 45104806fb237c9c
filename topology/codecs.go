package topology

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weir/weir/codec"
)

// This file holds how windows and joins lay out their state.

// A pair is a map's key. They go in order of the first number, and then the second.
type pair struct{ first, second int64 }

// latestFirst returns a key that puts later times first.
func latestFirst(at int64) pair { return pair{first: ^at} }

// ordered encodes pairs. Its format says what they mean, so that a job to which they
// would mean something else refuses to start.
type ordered struct {
	format string
	show   func(pair) string
}

// showing returns a function that shows a time in a key as a JSON object's field.
func showing(field string, at func(pair) int64) func(pair) string {
	return func(p pair) string { return fmt.Sprintf(`{%q:%d}`, field, at(p)) }
}

func (p pair) plain() int64    { return p.first }
func (p pair) inverted() int64 { return ^p.first }

func (c ordered) Show(data []byte) ([]byte, error) {
	var p pair
	err := c.Decode(data, &p)
	return []byte(c.show(p)), err
}

func (c ordered) Format() string { return c.format }

const signBit = 1 << 63

func (ordered) Encode(dst []byte, p *pair) ([]byte, error) {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(p.first)^signBit), uint64(p.second)^signBit), nil
}

var errLayout = errors.New("it is not a window's or a join's")

func (ordered) Decode(data []byte, p *pair) error {
	if len(data) != 16 {
		return errLayout
	}
	*p = pair{int64(binary.BigEndian.Uint64(data) ^ signBit), int64(binary.BigEndian.Uint64(data[8:]) ^ signBit)}
	return nil
}

// stamped is a value with a time.
type stamped[T any] struct {
	at    int64
	value T
}

// stampedCodec writes the time as a varint, a byte that is 0 for null, and the value.
type stampedCodec[T any] struct {
	inner codec.Codec[T]
	// field is what a query calls the time. With none, it sees the value alone.
	field string
}

func (c stampedCodec[T]) Show(data []byte) (value []byte, err error) {
	at, n := binary.Varint(data)
	if n <= 0 || n == len(data) {
		return nil, errLayout
	}
	if value = []byte("null"); data[n] != 0 {
		value, err = codec.Show(c.inner, data[n+1:])
	}
	if c.field != "" {
		value = fmt.Appendf(nil, `{%q:%d,"value":%s}`, c.field, at, value)
	}
	return value, err
}

func (c stampedCodec[T]) Format() string { return "a time and " + c.inner.Format() }

func (c stampedCodec[T]) Fields() map[string]string { return codec.FieldsOf(c.inner) }
func (c stampedCodec[T]) CheckLossless() error      { return codec.CheckLossless(c.inner) }

func (c stampedCodec[T]) Encode(dst []byte, s *stamped[T]) ([]byte, error) {
	dst = binary.AppendVarint(dst, s.at)
	if null, ok := c.inner.(codec.NullCodec[T]); ok && null.IsNull(&s.value) {
		return append(dst, 0), nil
	}
	return c.inner.Encode(append(dst, 1), &s.value)
}

func (c stampedCodec[T]) Decode(data []byte, s *stamped[T]) error {
	var n int
	if s.at, n = binary.Varint(data); n <= 0 || n == len(data) {
		return errLayout
	}
	if data[n] == 0 {
		return nil
	}
	return c.inner.Decode(data[n+1:], &s.value)
}
