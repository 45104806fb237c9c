// Package codec turns keys, values and state into bytes and back.
package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// A Codec encodes and decodes values of one type. Tasks share it, so it must be
// safe for concurrent use. It takes pointers so that callers can reuse one
// variable instead of allocating for each record.
type Codec[T any] interface {
	// Format names the encoding. It is recorded with each state, and a job
	// whose codec has another format than its stored state refuses to start.
	Format() string
	// Encode appends the encoding of *v to dst.
	Encode(dst []byte, v *T) ([]byte, error)
	// Decode sets *v, which is zero on entry. data is only lent: the result
	// must not refer to it. data is nil only for a [NullCodec].
	Decode(data []byte, v *T) error
}

// A NullCodec is a codec whose type has a value for Kafka's null. With any other
// codec, a record whose value is null is dead-lettered, so that a tombstone is
// never taken for a zero.
type NullCodec[T any] interface {
	Codec[T]
	// IsNull reports whether *v is to be written as null.
	IsNull(v *T) bool
}

// A FieldLister is a codec whose values have named fields, which may come and go
// between deployments. A job that gives a stored field another type refuses to
// start, rather than fail on the first entry that has it.
type FieldLister interface {
	// Fields maps the name of each field to that of its type.
	Fields() map[string]string
}

// FieldsOf returns c's fields, or nil if it is not a [FieldLister].
func FieldsOf[T any](c Codec[T]) map[string]string {
	if lister, ok := c.(FieldLister); ok {
		return lister.Fields()
	}
	return nil
}

var (
	// Bytes passes bytes through. A nil slice is null; an empty one is not.
	Bytes NullCodec[[]byte] = bytesCodec{}
	// String holds a string as its bytes.
	String Codec[string] = stringCodec{}
	// Int64 is eight bytes, big-endian, like Kafka's LongSerializer. For a
	// number written as text, use [JSON].
	Int64 Codec[int64] = int64Codec{}
	// Int32 is four bytes, big-endian, like Kafka's IntegerSerializer.
	Int32 Codec[int32] = int32Codec{}
)

type bytesCodec struct{}

func (bytesCodec) Format() string        { return "bytes" }
func (bytesCodec) IsNull(v *[]byte) bool { return *v == nil }

func (bytesCodec) Encode(dst []byte, v *[]byte) ([]byte, error) { return append(dst, *v...), nil }

func (bytesCodec) Decode(data []byte, v *[]byte) error {
	*v = bytes.Clone(data)
	return nil
}

type stringCodec struct{}

func (stringCodec) Format() string { return "string" }

func (stringCodec) Encode(dst []byte, v *string) ([]byte, error) { return append(dst, *v...), nil }

func (stringCodec) Decode(data []byte, v *string) error {
	*v = string(data)
	return nil
}

type int64Codec struct{}

func (int64Codec) Format() string { return "int64" }

func (int64Codec) Encode(dst []byte, v *int64) ([]byte, error) {
	return binary.BigEndian.AppendUint64(dst, uint64(*v)), nil
}

func (int64Codec) Decode(data []byte, v *int64) error {
	if len(data) != 8 {
		return wrongWidth(8, data)
	}
	*v = int64(binary.BigEndian.Uint64(data))
	return nil
}

type int32Codec struct{}

func (int32Codec) Format() string { return "int32" }

func (int32Codec) Encode(dst []byte, v *int32) ([]byte, error) {
	return binary.BigEndian.AppendUint32(dst, uint32(*v)), nil
}

func (int32Codec) Decode(data []byte, v *int32) error {
	if len(data) != 4 {
		return wrongWidth(4, data)
	}
	*v = int32(binary.BigEndian.Uint32(data))
	return nil
}

func wrongWidth(want int, data []byte) error {
	return fmt.Errorf("an int%d takes %d bytes, not %d; for a number written as text, use codec.JSON", 8*want, want, len(data))
}
