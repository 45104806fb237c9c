package registry

import (
	"fmt"
	"unsafe"

	"github.com/weir/weir/internal/rawjson"
)

// Text returns a codec whose values are JSON texts, for a job that has no Go types for its
// records. A text to encode must be valid JSON. With no s.Text, each record has the shape of the
// schema that it was written with.
func Text(client *Client, format Format, s Schema) *Codec[string] {
	return newCodec(client, format, s, func(own schema) (m mapping[string], err error) {
		if _, ok := formats[format]; !ok {
			return m, fmt.Errorf("there is no format %q", format)
		}
		m.decoder = func(writer schema) (decodeFunc[string], error) {
			read, err := readerOr(own, writer).reading(writer)
			return func(data []byte, v *string) error {
				text, err := read(nil, data)
				if *v = borrow(text); err != nil {
					return err
				}
				// Defaults and lists add levels, and what is too deep could not come back from state.
				return checkDepth(*v)
			}, err
		}
		m.encoder = func(target schema) (encodeFunc[string], error) {
			return func(dst []byte, v *string) ([]byte, error) { return target.fromJSON(dst, *v, true) }, nil
		}
		m.show = func(dst []byte, v *string) ([]byte, error) { return append(dst, *v...), nil }
		m.restore = func(data []byte, v *string) (err error) {
			*v, err = rawjson.Check(string(data), maxDepth)
			return err
		}
		if m.keep, m.parse = m.show, m.restore; own == nil {
			return m, nil
		}

		// With no registry, a value still takes the shape that it would have had.
		read, err := own.reading(own)
		reshape := func(dst []byte, v *string) ([]byte, error) {
			data, err := own.fromJSON(nil, *v, s.Sink)
			if err != nil {
				return dst, err
			}
			return read(dst, data)
		}
		if s.Sink {
			m.keep = reshape
			return m, err
		}
		restore := m.restore
		m.parse = func(data []byte, v *string) (err error) {
			if err = restore(data, v); err == nil {
				data, err = reshape(nil, v)
				*v = borrow(data)
			}
			return err
		}
		return m, err
	})
}

func readerOr(own, writer schema) schema {
	if own == nil {
		return writer
	}
	return own
}

// borrow returns bytes that will not change while it is in use as a string.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
