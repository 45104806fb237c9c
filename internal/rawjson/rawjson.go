// Package rawjson picks pieces out of JSON text without decoding the rest. It trusts [Check] for the
// grammar, which lets it cross a string at the speed of a search for one byte. On other text it gives
// pieces that mean nothing, but it neither panics nor takes more than one pass.
package rawjson

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/goccy/go-json"
	"github.com/tidwall/gjson"
)

// Check returns s without the space around it, if it is JSON that nests no more than maxDepth.
func Check(s string, maxDepth int) (string, error) {
	switch {
	case Deeper(s, maxDepth):
		return "", fmt.Errorf("it nests more than %d levels deep", maxDepth)
	case !utf8.ValidString(s):
		return "", errors.New("it is not UTF-8 text")
	case !json.Valid(unsafe.Slice(unsafe.StringData(s), len(s))):
		return "", errors.New("it is not valid JSON")
	}
	return strings.TrimSpace(s), nil
}

// Deeper reports whether s, which need not be valid, nests more than maxDepth.
func Deeper(s string, maxDepth int) bool {
	if len(s) <= maxDepth || strings.Count(s, "{")+strings.Count(s, "[") <= maxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(s) && depth <= maxDepth; i++ {
		switch s[i] {
		case '"':
			i = stringEnd(s, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return depth > maxDepth
}

// stringEnd returns the index after the string that opens at start.
func stringEnd(s string, start int) int {
	for i := start + 1; ; i++ {
		n := strings.IndexByte(s[i:], '"')
		if n < 0 {
			return len(s)
		}
		i += n
		escapes := 0
		for s[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

// The classes of bytes outside strings. Any other is part of a number or a word.
const (
	between = 1 + iota
	quote
	opening
	closing
)

var classes = [256]byte{
	' ': between, '\t': between, '\r': between, '\n': between, ',': between, ':': between,
	'"': quote, '{': opening, '[': opening, '}': closing, ']': closing,
}

// piece finds the first name or value from i on. It is empty at the end of an object or an array.
func piece(s string, i int) (start, end int) {
	for i < len(s) && classes[s[i]] == between {
		i++
	}
	if start = i; i >= len(s) {
		return i, i
	}
	switch classes[s[i]] {
	case quote:
		return start, stringEnd(s, i)
	case opening:
		return start, nestEnd(s, i)
	}
	for i < len(s) && classes[s[i]] == 0 {
		i++
	}
	return start, i
}

// nestEnd returns the index after the object or array that opens at i.
func nestEnd(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		switch classes[s[i]] {
		case quote:
			i = stringEnd(s, i) - 1
		case opening:
			depth++
		case closing:
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}

// Items yields the items of an array.
func Items(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start, end := piece(array, 1); start < end && yield(array[start:end]); {
			start, end = piece(array, end)
		}
	}
}

// Fields yields the names, decoded, and the values of an object. A name may come twice.
func Fields(object string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for end := 1; ; {
			from, to := piece(object, end)
			var start int
			if start, end = piece(object, to); start == end || !yield(Unquote(object[from:to]), object[start:end]) {
				return
			}
		}
	}
}

// Path returns the text of a field of an object or, with more names, of a field within that. Of
// fields with one name, the first counts. It passes over nothing after what it finds.
//
// If it cannot follow all the names, it says how many it did, and gives the value that they lead to,
// which is no object. That of a missing field is "".
func Path(value string, names ...string) (found string, followed int) {
	at := 0
	for ; followed < len(names) && at < len(value) && value[at] == '{'; followed++ {
		at = field(value, at+1, names[followed])
	}
	start, end := piece(value, at)
	return value[start:end], followed
}

// field returns where the value of a name starts, among the fields from i on, or else len(s).
func field(s string, i int, name string) int {
	for {
		for i < len(s) && classes[s[i]] == between {
			i++
		}
		if i == len(s) || s[i] != '"' {
			return len(s)
		}
		end := stringEnd(s, i)
		// Escapes only make a name longer.
		if end-i-2 >= len(name) && (name == "" || s[i+1] == name[0] || s[i+1] == '\\') && Unquote(s[i:end]) == name {
			for end < len(s) && classes[s[end]] == between {
				end++
			}
			return end
		}
		_, i = piece(s, end)
	}
}

// Unquote decodes a string. Unless that has escapes, the result is a part of it.
func Unquote(quoted string) string {
	if len(quoted) >= 2 && strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return gjson.Parse(quoted).Str
}

// IsNumber reports whether a value is a number.
func IsNumber(value string) bool { return value[0] == '-' || value[0] >= '0' && value[0] <= '9' }
