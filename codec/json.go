package codec

import (
	"encoding"
	"reflect"

	"github.com/goccy/go-json"
)

// JSON follows the rules and struct tags of encoding/json, except that it does
// not escape HTML. Map keys are sorted, so equal values give equal bytes.
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Format() string { return "json" }

func (jsonCodec[T]) Encode(dst []byte, v *T) ([]byte, error) {
	data, err := json.MarshalWithOption(v, json.DisableHTMLEscape())
	return append(dst, data...), err
}

func (jsonCodec[T]) Decode(data []byte, v *T) error { return json.Unmarshal(data, v) }

var jsonRules = rules{[]string{"json"}, []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}}

func (jsonCodec[T]) CheckLossless() error      { return jsonRules.inspect(reflect.TypeFor[T]()).err }
func (jsonCodec[T]) Fields() map[string]string { return jsonRules.inspect(reflect.TypeFor[T]()).fields }
