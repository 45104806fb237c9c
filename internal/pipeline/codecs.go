package pipeline

import (
	"encoding/base64"
	"errors"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/internal/rawjson"
)

// Whatever a topic's format, steps see its values as JSON and its keys as text. These codecs go between.

// A textCodec gives a value as a string. It writes a string as it is, and anything else as JSON.
type textCodec struct{ messageCodec }

func (textCodec) Format() string { return "text" }

func (c textCodec) Show(data []byte) ([]byte, error) { return showMessage(c, data) }

func (textCodec) Encode(dst []byte, m *message) ([]byte, error) {
	if d := jsonDatum(m.json).scalar(); d.kind == text {
		return append(dst, d.text...), nil
	}
	return append(dst, m.json...), nil
}

func (textCodec) Decode(data []byte, m *message) error {
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8 text; for other bytes, use format: raw")
	}
	if data != nil {
		m.json = borrow(gjson.AppendJSONString(make([]byte, 0, len(data)+16), borrow(data)))
	}
	return nil
}

// A rawCodec gives any bytes as a string, in base64.
type rawCodec struct{ messageCodec }

func (rawCodec) Format() string { return "raw" }

func (c rawCodec) Show(data []byte) ([]byte, error) { return showMessage(c, data) }

func (rawCodec) Encode(dst []byte, m *message) ([]byte, error) {
	d := jsonDatum(m.json).scalar()
	out, err := base64.StdEncoding.AppendDecode(dst, []byte(d.text))
	if err != nil || d.kind != text {
		return dst, errors.New("a raw value must be a string in base64; for others, use format: text")
	}
	return out, nil
}

func (rawCodec) Decode(data []byte, m *message) error {
	if data != nil {
		quoted := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(data))+2), '"')
		m.json = borrow(append(base64.StdEncoding.AppendEncode(quoted, data), '"'))
	}
	return nil
}

func showMessage(c codec.Codec[message], data []byte) ([]byte, error) {
	var m message
	err := c.Decode(data, &m)
	return []byte(m.json), err
}

type registryValues struct{ *registry.Codec[string] }

func (registryValues) IsNull(m *message) bool { return m.json == "" }

func (c registryValues) Encode(dst []byte, m *message) ([]byte, error) {
	return c.Codec.Encode(dst, &m.json)
}

func (c registryValues) Decode(data []byte, m *message) error {
	if data == nil {
		return nil
	}
	return c.Codec.Decode(data, &m.json)
}

// sourceKeys spells a key as key_by would, so the two can be joined. It encodes only for state and
// internal topics.
type sourceKeys struct {
	*registry.Codec[string]
	shape string
}

func (c sourceKeys) Format() string { return c.shape }

func (c sourceKeys) Encode(dst []byte, key *string) ([]byte, error) {
	quoted, err := textDatum(*key).appendJSON(nil)
	if err != nil {
		return dst, err
	}
	spelt := borrow(quoted)
	return c.Codec.Encode(dst, &spelt)
}

func (c sourceKeys) Decode(data []byte, key *string) (err error) {
	if err = c.Codec.Decode(data, key); err == nil {
		*key, err = jsonDatum(*key).asKey()
	}
	return err
}

// Parse gives the same bytes as the key has in state.
func (c sourceKeys) Parse(key string) ([]byte, error) {
	data, err := asJSON(key, c.Codec.Parse)
	if err == nil {
		err = c.Decode(data, &key)
	}
	if err != nil {
		return nil, err
	}
	return c.Encode(nil, &key)
}

type sinkKeys struct{ *registry.Codec[string] }

func (c sinkKeys) Encode(dst []byte, key *string) ([]byte, error) {
	return asJSON(*key, func(spelt string) ([]byte, error) { return c.Codec.Encode(dst, &spelt) })
}

func (c sinkKeys) Parse(key string) ([]byte, error) { return asJSON(key, c.Codec.Parse) }

// asJSON encodes a key as a string or as the JSON that it spells, since only the schema can tell
// whether 7 is a number. The likelier goes first, and its error counts.
func asJSON(key string, encode func(string) ([]byte, error)) ([]byte, error) {
	quoted, err := textDatum(key).appendJSON(nil)
	if err != nil {
		return nil, err
	}
	first, second := borrow(quoted), key
	if _, err := rawjson.Check(key, maxDepth); err != nil {
		return encode(first)
	}
	if key[0] == '{' || key[0] == '[' {
		first, second = second, first
	}
	data, err := encode(first)
	if err == nil || errors.Is(err, codec.ErrUnavailable) || errors.Is(err, codec.ErrMisconfigured) {
		return data, err
	}
	if data, other := encode(second); other == nil {
		return data, nil
	}
	return nil, err
}
