package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/rawjson"
)

// JSONSchema returns a codec that follows [codec.JSON], and checks each value against a schema. A
// record that is read is checked against s.Text or, with none, against the one that it names.
func JSONSchema[T any](client *Client, s Schema) *Codec[T] {
	return newCodec(client, FormatJSONSchema, s, func(own schema) (m mapping[T], err error) {
		plain := codec.JSON[T]()
		decoder := func(by schema) decodeFunc[T] {
			return func(data []byte, v *T) error {
				if _, err := by.(jsonSchema).check(borrow(data)); err != nil {
					return err
				}
				return plain.Decode(data, v)
			}
		}
		m.decoder = func(writer schema) (decodeFunc[T], error) { return decoder(readerOr(own, writer)), nil }
		m.encoder = func(target schema) (encodeFunc[T], error) {
			return func(dst []byte, v *T) ([]byte, error) {
				out, err := plain.Encode(dst, v)
				if err == nil {
					_, err = target.(jsonSchema).check(borrow(out[len(dst):]))
				}
				return out, err
			}, nil
		}
		m.show, m.lossy = plain.Encode, codec.CheckLossless(plain)
		m.parse, m.restore = decoder(readerOr(own, jsonSchema{})), decoder(jsonSchema{})
		var kept schema = jsonSchema{}
		if s.Sink {
			kept = readerOr(own, kept)
		}
		m.keep, err = m.encoder(kept)
		return m, err
	})
}

// The zero jsonSchema takes any JSON.
type jsonSchema struct{ compiled *jsonschema.Schema }

func parseJSONSchema(doc document, _ string) (schema, error) {
	const location = "registry:///schema"
	root, err := jsonschema.UnmarshalJSON(strings.NewReader(doc.text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(referenceLoader(doc.references))
	if err := compiler.AddResource(location, root); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	return jsonSchema{compiled}, err
}

// A referenceLoader serves $ref from the registry's references alone, never from files or the network.
type referenceLoader []reference

// Load is given a name as it was resolved against the $id of the schema that has it.
func (references referenceLoader) Load(url string) (any, error) {
	var best reference
	for _, r := range references {
		if (url == r.name || strings.HasSuffix(url, "/"+strings.TrimLeft(r.name, "./"))) && len(r.name) > len(best.name) {
			best = r
		}
	}
	if best.name == "" {
		return nil, errors.New("it is not among the schema's references in the registry")
	}
	return jsonschema.UnmarshalJSON(strings.NewReader(best.text))
}

func (s jsonSchema) reading(schema) (toJSON, error) {
	return func(dst, data []byte) ([]byte, error) { return s.fromJSON(dst, borrow(data), false) }, nil
}

func (s jsonSchema) fromJSON(dst []byte, text string, _ bool) ([]byte, error) {
	text, err := s.check(text)
	return append(dst, text...), err
}

// check returns text without the space around it.
func (s jsonSchema) check(text string) (string, error) {
	text, err := rawjson.Check(text, maxDepth)
	if err != nil || s.compiled == nil {
		return text, err
	}
	value, err := untyped(text)
	if err != nil {
		return "", err
	}
	if err := s.compiled.Validate(value); err != nil {
		_, causes, _ := strings.Cut(err.Error(), "\n")
		return "", fmt.Errorf("it does not fit its JSON Schema: %.1000s", strings.Join(strings.Fields(causes), " "))
	}
	return text, nil
}

// untyped returns valid JSON as the validator takes it.
func untyped(value string) (_ any, err error) {
	switch value[0] {
	case '{':
		fields := map[string]any{}
		for name, field := range rawjson.Fields(value) {
			// Readers disagree on which of two counts, so one could get past the schema.
			if _, twice := fields[name]; twice {
				return nil, fmt.Errorf("it has the field %.100q twice", name)
			}
			if fields[name], err = untyped(field); err != nil {
				break
			}
		}
		return fields, err
	case '[':
		items := []any{}
		for item := range rawjson.Items(value) {
			items = append(items, nil)
			if items[len(items)-1], err = untyped(item); err != nil {
				break
			}
		}
		return items, err
	case '"':
		return rawjson.Unquote(value), nil
	case 't', 'f':
		return value == "true", nil
	case 'n':
		return nil, nil
	}
	return json.Number(value), checkNumber(value)
}
