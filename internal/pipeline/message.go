package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/topology"
)

// A message is a record's value on its way through the steps. It is never decoded
// as a whole: expressions pick the fields that they name out of its text.
//
// Keys and messages borrow the buffers that they came from, against the contract
// of a codec. That is safe here because no step keeps one past its record.
type message struct {
	// json is valid JSON with no space around it, or "" for a tombstone.
	json string
	// bound has the values of each binding so far.
	bound []datum
}

type record = topology.Record[string, message]

func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type keyCodec struct{}

func (keyCodec) Format() string { return "string" }

func (keyCodec) Encode(dst []byte, key *string) ([]byte, error) { return append(dst, *key...), nil }

func (keyCodec) Decode(data []byte, key *string) error {
	*key = borrow(data)
	return nil
}

type messageCodec struct{}

func (messageCodec) Format() string         { return "json" }
func (messageCodec) IsNull(m *message) bool { return m.json == "" }

func (messageCodec) Show(data []byte) ([]byte, error) { return data, nil }

func (messageCodec) Parse(text string) ([]byte, error) { return []byte(text), nil }

func (messageCodec) Encode(dst []byte, m *message) ([]byte, error) {
	return append(dst, m.json...), nil
}

func (messageCodec) Decode(data []byte, m *message) (err error) {
	if data == nil {
		return nil
	}
	s := strings.TrimPrefix(borrow(data), "\ufeff")
	if s == "" {
		return errors.New("it is empty, which is not JSON")
	}
	m.json, err = rawjson.Check(s, maxDepth)
	return err
}

// maxDepth keeps the recursion of the JSON library, and ours, off the stack's limit.
const maxDepth = 200

// fieldOf returns the text of an object's field, or "".
func fieldOf(object, name string) string {
	if found, followed := rawjson.Path(object, name); followed == 1 {
		return found
	}
	return ""
}

// A carriedCodec takes messages through an internal topic, or into a join's state. One with
// bindings is a record separator, and then an object with the value and each of them by name.
type carriedCodec struct {
	bindings []binding
	// keyedBy is in the format, so that a job with other keys cannot take over the state.
	keyedBy string
}

const recordSeparator = "\x1e"

func (c carriedCodec) Format() string         { return "JSON keyed by " + c.keyedBy }
func (c carriedCodec) IsNull(m *message) bool { return m.json == "" && len(c.bindings) == 0 }

func (carriedCodec) Show(data []byte) ([]byte, error) {
	return []byte(strings.TrimPrefix(string(data), recordSeparator)), nil
}

func (c carriedCodec) Encode(dst []byte, m *message) (_ []byte, err error) {
	if len(c.bindings) == 0 {
		return append(dst, m.json...), nil
	}
	dst = append(dst, recordSeparator+"{"...)
	bound := m.bound
	for _, b := range c.bindings {
		if dst = append(gjson.AppendJSONString(dst, b.name), ':'); b.fields == nil {
			dst, err = bound[0].appendJSON(dst)
		} else {
			dst, err = appendObject(dst, b.fields, bound)
		}
		if err != nil {
			return dst, err
		}
		dst, bound = append(dst, ','), bound[b.width():]
	}
	if m.json == "" {
		return append(dst[:len(dst)-1], '}'), nil
	}
	return append(append(append(dst, `"value":`...), m.json...), '}'), nil
}

func appendObject(dst []byte, names []string, values []datum) (_ []byte, err error) {
	separator := byte('{')
	for i, name := range names {
		if dst, err = values[i].appendJSON(append(gjson.AppendJSONString(append(dst, separator), name), ':')); err != nil {
			return dst, fmt.Errorf("field %q: %w", name, err)
		}
		separator = ','
	}
	return append(dst, '}'), nil
}

// Decode gives null for what an earlier job did not bind.
func (c carriedCodec) Decode(data []byte, m *message) error {
	object, isObject := strings.CutPrefix(borrow(data), recordSeparator)
	if m.json = object; isObject {
		m.json = fieldOf(object, "value")
	} else {
		object = ""
	}
	for _, b := range c.bindings {
		raw := fieldOf(object, b.name)
		if b.fields == nil {
			m.bound = append(m.bound, jsonDatum(raw))
		}
		for _, field := range b.fields {
			m.bound = append(m.bound, jsonDatum(fieldOf(raw, field)))
		}
	}
	return nil
}
