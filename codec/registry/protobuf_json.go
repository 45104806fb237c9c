package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protojson reads JSON. It is not used to write it, because it puts 64-bit integers in quotes,
// where they cannot be summed, and varies its spacing on purpose.

func (s *protoSchema) unmarshal(data []byte, into proto.Message) error {
	return proto.UnmarshalOptions{RecursionLimit: maxDepth, Resolver: s.types}.Unmarshal(data, into)
}

func (s *protoSchema) parseJSON(text string, into proto.Message, strict bool) error {
	return protojson.UnmarshalOptions{RecursionLimit: maxDepth, Resolver: s.types, DiscardUnknown: !strict}.Unmarshal([]byte(text), into)
}

func (s *protoSchema) fromJSON(dst []byte, text string, strict bool) ([]byte, error) {
	message := dynamicpb.NewMessage(s.message)
	if err := s.parseJSON(text, message, strict); err != nil {
		return dst, err
	}
	return protoMarshal.MarshalAppend(appendIndexes(dst, s.message), message)
}

func (s *protoSchema) reading(writer schema) (toJSON, error) {
	choose, err := s.chooser(writer.(*protoSchema))
	return func(dst, data []byte) (_ []byte, err error) {
		// The library panics on a dynamic map's entry whose key comes again as another type.
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("it is malformed: %v", p)
			}
		}()
		descriptor, data, err := choose(data)
		if err != nil {
			return dst, err
		}
		message := dynamicpb.NewMessage(descriptor)
		if err := s.unmarshal(data, message); err != nil {
			return dst, err
		}
		return s.appendMessage(slices.Grow(dst, 64+3*len(data)), message)
	}, err
}

// spelt has the files of the well-known types that have a JSON form of their own.
var spelt = []string{"google/protobuf/timestamp.proto", "google/protobuf/duration.proto", "google/protobuf/struct.proto", "google/protobuf/field_mask.proto", "google/protobuf/any.proto"}

func (s *protoSchema) appendMessage(dst []byte, m protoreflect.Message) (_ []byte, err error) {
	fields := m.Descriptor().Fields()
	switch file := m.Descriptor().ParentFile().Path(); {
	case len(dst) > maxJSONBytes:
		return dst, errTooMuch
	case file == "google/protobuf/wrappers.proto" && fields.Len() == 1:
		return s.appendValue(dst, fields.Get(0), m.Get(fields.Get(0)))
	case slices.Contains(spelt, file):
		return s.appendSpelt(dst, m)
	}
	dst = append(dst, '{')
	for i := range fields.Len() {
		field := fields.Get(i)
		absent := field.HasPresence() && !field.HasDefault() && !m.Has(field)
		if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() && !m.Has(field) {
			continue
		}
		switch dst = append(append(append(dst, '"'), field.Name()...), `":`...); {
		case absent:
			dst = append(dst, "null"...)
		case field.IsMap():
			dst, err = s.appendMap(dst, field, m.Get(field).Map())
		case field.IsList():
			dst = append(dst, '[')
			for list, i := m.Get(field).List(), 0; i < list.Len() && err == nil; i++ {
				dst, err = s.appendValue(dst, field, list.Get(i))
				dst = append(dst, ',')
			}
			dst = closeWith(dst, ']')
		default:
			dst, err = s.appendValue(dst, field, m.Get(field))
		}
		if err != nil {
			return dst, inField(string(field.Name()), err)
		}
		dst = append(dst, ',')
	}
	return closeWith(dst, '}'), nil
}

func (s *protoSchema) appendSpelt(dst []byte, m protoreflect.Message) ([]byte, error) {
	text, err := protojson.MarshalOptions{Resolver: &rationed{s.types, maxDepth}, UseProtoNames: true}.Marshal(m.Interface())
	if err != nil {
		return dst, err
	}
	out := bytes.NewBuffer(dst)
	err = json.Compact(out, text)
	return out.Bytes(), err
}

// rationed resolves only so many types. Each Any is decoded afresh, so nothing else bounds how
// deep they nest.
type rationed struct {
	protoTypes
	left int
}

func (r *rationed) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if r.left--; r.left < 0 {
		return nil, errTooDeep
	}
	return r.protoTypes.FindMessageByURL(url)
}

func (s *protoSchema) appendMap(dst []byte, field protoreflect.FieldDescriptor, entries protoreflect.Map) (_ []byte, err error) {
	var keys []protoreflect.MapKey
	for key := range entries.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
	dst = append(dst, '{')
	for _, key := range keys {
		if dst, err = appendString(dst, key.String()); err == nil {
			dst, err = s.appendValue(append(dst, ':'), field.MapValue(), entries.Get(key))
		}
		if err != nil {
			return dst, err
		}
		dst = append(dst, ',')
	}
	return closeWith(dst, '}'), nil
}

func (s *protoSchema) appendValue(dst []byte, field protoreflect.FieldDescriptor, v protoreflect.Value) ([]byte, error) {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, v.Bool()), nil
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case protoreflect.FloatKind:
		return appendFloat(dst, v.Float(), 32), nil
	case protoreflect.DoubleKind:
		return appendFloat(dst, v.Float(), 64), nil
	case protoreflect.StringKind:
		return appendString(dst, v.String())
	case protoreflect.BytesKind:
		return appendBase64(dst, v.Bytes()), nil
	case protoreflect.EnumKind:
		if symbol := field.Enum().Values().ByNumber(v.Enum()); symbol != nil {
			return appendString(dst, string(symbol.Name()))
		}
		return strconv.AppendInt(dst, int64(v.Enum()), 10), nil
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return s.appendMessage(dst, v.Message())
	}
	return strconv.AppendInt(dst, v.Int(), 10), nil
}
