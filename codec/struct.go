package codec

import (
	"bytes"
	"encoding"
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// Struct is the default codec for state: CBOR, with fields matched by name. A
// field added since a value was stored reads as zero, and a removed one is
// skipped. To rename a field, keep its old name in a tag (`cbor:"Old"`); for
// still smaller entries, number the fields (`cbor:"1,keyasint"`).
func Struct[T any]() Codec[T] { return structCodec[T]{} }

// maxDepth bounds the nesting of a stored value.
const maxDepth = 1000

// The library's defaults round times to seconds and refuse to read back long
// slices and strings that are not UTF-8. State must return as it was stored.
var (
	cborEncoder = must(cbor.EncOptions{
		Sort: cbor.SortBytewiseLexical,
		Time: cbor.TimeRFC3339Nano,
	}.UserBufferEncMode())
	cborDecoder = must(cbor.DecOptions{
		MaxNestedLevels:   maxDepth,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	}.DecMode())
	cborBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type structCodec[T any] struct{}

func (structCodec[T]) Format() string { return "cbor" }

func (structCodec[T]) Encode(dst []byte, v *T) ([]byte, error) {
	buf := cborBuffers.Get().(*bytes.Buffer)
	defer cborBuffers.Put(buf)
	buf.Reset()
	err := cborEncoder.MarshalToBuffer(v, buf)
	if err == nil && buf.Len() > maxDepth {
		// Refuse now what could not be read back later.
		err = cborDecoder.Wellformed(buf.Bytes())
	}
	return append(dst, buf.Bytes()...), err
}

func (structCodec[T]) Decode(data []byte, v *T) error { return cborDecoder.Unmarshal(data, v) }

var cborRules = rules{[]string{"cbor", "json"}, []reflect.Type{reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[encoding.BinaryMarshaler]()}}

func (structCodec[T]) CheckLossless() error { return cborRules.inspect(reflect.TypeFor[T]()).err }
func (structCodec[T]) Fields() map[string]string {
	return cborRules.inspect(reflect.TypeFor[T]()).fields
}
