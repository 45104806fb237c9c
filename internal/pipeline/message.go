package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"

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
	// bound has the fields of each aggregate so far.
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

func (messageCodec) Encode(dst []byte, m *message) ([]byte, error) {
	return append(dst, m.json...), nil
}

func (messageCodec) Decode(data []byte, m *message) error {
	if data == nil {
		return nil
	}
	s := strings.TrimPrefix(borrow(data), "\ufeff")
	switch {
	case s == "":
		return errors.New("it is empty, which is not JSON")
	case tooDeep(s):
		return fmt.Errorf("it nests more than %d levels deep", maxDepth)
	case !utf8.ValidString(s):
		return errors.New("it is not UTF-8 text")
	case !gjson.Valid(s):
		return errors.New("it is not valid JSON")
	}
	m.json = strings.TrimSpace(s)
	return nil
}

// maxDepth keeps the recursion of the JSON library, and ours, off the stack's limit.
const maxDepth = 200

func tooDeep(s string) bool {
	if len(s) <= maxDepth || strings.Count(s, "{")+strings.Count(s, "[") <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(s) && depth <= maxDepth; i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}
