package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// This file reads and writes pieces of JSON.

var errNotUTF8 = errors.New("it has text that is not UTF-8")

func checkDepth(s string) error {
	if rawjson.Deeper(s, maxDepth) {
		return errTooDeep
	}
	return nil
}

// describe names a value's type without quoting the record.
func describe(value string) string {
	switch value[0] {
	case '"':
		return "a string"
	case '{':
		return "an object"
	case '[':
		return "an array"
	case 'n':
		return "null"
	case 't', 'f':
		return "a boolean"
	}
	return "a number"
}

// checkNumber refuses one that would be costly to work with exactly.
func checkNumber(number string) error {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // one out of range comes back as a limit of int
	}
	if len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return fmt.Errorf("it has a number of more than %d digits", maxDigits)
	}
	return nil
}

func appendString(dst []byte, s string) ([]byte, error) {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			if !utf8.ValidString(s) {
				return dst, errNotUTF8
			}
			return gjson.AppendJSONString(dst, s), nil
		}
	}
	return append(append(append(dst, '"'), s...), '"'), nil
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	// Plain digits that had been rounded would pass for an exact integer.
	case size != 0 && size < 1e-6 || size >= 1<<53 || bits == 32 && size >= 1<<24:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// closeWith ends an object or an array, each of whose members has a comma after it.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}
