package codec

import (
	"encoding/json"
	"fmt"
)

// A Shower is a codec that says for itself how its encodings look to a query. Those of other
// codecs are decoded, and shown by the rules of encoding/json.
type Shower interface {
	// Show returns an encoding as JSON.
	Show(data []byte) ([]byte, error)
}

// Show returns what c has encoded as JSON.
func Show[T any](c Codec[T], data []byte) ([]byte, error) {
	if shower, ok := c.(Shower); ok {
		return shower.Show(data)
	}
	var value T
	if err := c.Decode(data, &value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// A Parser is a codec that says for itself how its values are given as text.
type Parser interface {
	// Parse returns the encoding of what text stands for.
	Parse(text string) ([]byte, error)
}

// Parse returns the encoding of a value that is given as text. Unless c is a [Parser], that is a
// string or bytes as they are, and anything else as JSON.
func Parse[T any](c Codec[T], text string) ([]byte, error) {
	if parser, ok := c.(Parser); ok {
		return parser.Parse(text)
	}
	var value T
	switch v := any(&value).(type) {
	case *string:
		*v = text
	case *[]byte:
		*v = []byte(text)
	default:
		if err := json.Unmarshal([]byte(text), v); err != nil {
			return nil, fmt.Errorf("it is not a %T in JSON: %w", value, err)
		}
	}
	return c.Encode([]byte{}, &value)
}

// A View is a codec without its type, for tools.
type View struct {
	Format string
	Parse  func(text string) ([]byte, error)
	Show   func(data []byte) ([]byte, error)
	// Remote is nil for a codec that is not one.
	Remote Remote
}

// ViewOf returns c's view.
func ViewOf[T any](c Codec[T]) View {
	return View{
		Format: c.Format(), Remote: RemoteOf(c),
		Parse: func(text string) ([]byte, error) { return Parse(c, text) },
		Show:  func(data []byte) ([]byte, error) { return Show(c, data) },
	}
}
