package registry

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/twmb/avro"

	"github.com/weir/weir/internal/rawjson"
)

// Avro returns a codec for a type that fits s.Text, with fields named by the tags of
// github.com/twmb/avro, such as `avro:"id"`. A source's type may leave fields out, unless it is
// also kept in state.
func Avro[T any](client *Client, s Schema) *Codec[T] {
	return newCodec(client, FormatAvro, s, func(parsed schema) (m mapping[T], err error) {
		own, ok := parsed.(*avroSchema)
		if !ok {
			return m, errors.New("it needs a Text")
		}
		m.decoder = func(writer schema) (decodeFunc[T], error) { return avroDecoder[T](writer.(*avroSchema), own) }
		encode := func(dst []byte, v *T) ([]byte, error) { return own.AppendEncode(dst, v) }
		m.encoder = func(schema) (encodeFunc[T], error) { return encode, nil }

		// The local form is JSON, which a later schema can read without this one.
		read, err := own.reading(own)
		m.show = func(dst []byte, v *T) ([]byte, error) {
			data, err := encode(nil, v)
			if err == nil {
				data, err = read(nil, data)
			}
			if err == nil {
				err = checkDepth(borrow(data))
			}
			if err == nil && own.hasMap { // so that equal keys have equal bytes
				return append(dst, gjson.GetBytes(data, `@pretty:{"sortKeys":true}|@ugly`).Raw...), nil
			}
			return append(dst, data...), err
		}
		m.parse = func(data []byte, v *T) error {
			text, err := rawjson.Check(borrow(data), maxDepth)
			if err == nil {
				data, err = own.fromJSON(nil, text, false)
			}
			if err == nil {
				_, err = own.Decode(data, v, skipUnknown...)
			}
			return err
		}
		if m.keep, m.restore = m.show, m.parse; own.ambiguous {
			m.lossy = errors.New("its Avro schema has a union whose branches look alike in JSON, as which it would be stored: map it to a type of your own first")
		}
		if lacks := checkCovers[T](own); lacks != nil && s.Sink {
			return m, lacks
		} else if lacks != nil {
			m.lossy = lacks
		}
		return m, err
	})
}

// checkCovers fails if T is seen to lack a field, so that every encoding would. Zeros are a value of
// nearly any schema.
func checkCovers[T any](s *avroSchema) error {
	if s.hollow { // zeros could stand for any number of values
		return nil
	}
	zeros := make([]byte, 1<<16)
	_, whole := s.Decode(zeros, new(T))
	if _, part := s.Decode(zeros, new(T), skipUnknown...); whole != nil && part == nil {
		return fmt.Errorf("a type that is written or stored needs all of its schema's fields: %w", whole)
	}
	return nil
}

var skipUnknown = []avro.Opt{avro.SkipUnknown()}

func avroDecoder[T any](writer, own *avroSchema) (decodeFunc[T], error) {
	// This is stricter than the library, which would take microseconds for milliseconds.
	read, err := own.reading(writer)
	if err != nil {
		return nil, err
	}
	resolved, err := avro.Resolve(writer.Schema, own.Schema)
	return func(data []byte, v *T) error {
		if writer.hollow { // the library bounds such values in each array, but not in all
			if _, err := read(nil, data); err != nil {
				return err
			}
		}
		rest, err := resolved.Decode(data, v, skipUnknown...)
		if err == nil && len(rest) > 0 {
			return leftOver(rest)
		}
		return err
	}, err
}

func leftOver(rest []byte) error {
	return fmt.Errorf("%d bytes are left after its value, so it was not written with the schema that it names", len(rest))
}
