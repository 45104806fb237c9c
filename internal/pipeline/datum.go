package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-json"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// A datum is the result of an expression, held without boxing. What was read
// from a record stays as its JSON text until something needs more, so a value
// that is only passed on keeps every digit.
type datum struct {
	kind kind
	bits uint64 // an int64 or a float64
	text string
}

// The values are stored in aggregates.
type kind byte

const (
	null kind = iota
	integer
	float
	text
	encoded // JSON other than null
)

func intDatum(n int64) datum     { return datum{kind: integer, bits: uint64(n)} }
func floatDatum(f float64) datum { return datum{kind: float, bits: math.Float64bits(f)} }
func textDatum(s string) datum   { return datum{kind: text, text: s} }

func jsonDatum(raw string) datum {
	if raw == "" || raw == "null" {
		return datum{}
	}
	return datum{kind: encoded, text: raw}
}

var yes, no = jsonDatum("true"), jsonDatum("false")

func boolDatum(b bool) datum {
	if b {
		return yes
	}
	return no
}

func (d datum) isBool() bool   { return d.isTrue() || d.kind == encoded && d.text == "false" }
func (d datum) isTrue() bool   { return d.kind == encoded && d.text == "true" }
func (d datum) isNumber() bool { return d.kind == integer || d.kind == float }

func (d datum) float() float64 {
	if d.kind == integer {
		return float64(int64(d.bits))
	}
	return math.Float64frombits(d.bits)
}

// scalar decodes d if it is a JSON string, or a number that is in range.
func (d datum) scalar() datum {
	if d.kind != encoded {
		return d
	}
	switch {
	case d.text[0] == '"':
		return textDatum(rawjson.Unquote(d.text))
	case !rawjson.IsNumber(d.text):
		return d
	}
	if strings.IndexByte(d.text, '.') < 0 {
		if n, err := strconv.Atoi(d.text); err == nil {
			return intDatum(int64(n))
		}
	}
	// A whole number that is too long is not to be rounded.
	if f, err := strconv.ParseFloat(d.text, 64); err == nil && strings.ContainsAny(d.text, ".eE") {
		return floatDatum(f)
	}
	return d
}

// describe names d's type for an error, without quoting the record.
func (d datum) describe() string {
	switch d = d.scalar(); {
	case d.kind == null:
		return "null or missing"
	case d.isNumber():
		return "a number"
	case d.kind == text:
		return "a string"
	case d.text[0] == '{':
		return "an object"
	case d.text[0] == '[':
		return "an array"
	case d.isBool():
		return "a boolean"
	}
	return "a number that does not fit in 64 bits"
}

var (
	errOverflow  = errors.New("the result does not fit in a 64-bit integer")
	errNotFinite = errors.New("the result is not a finite number")
)

func addExact(a, b int64) (sum int64, ok bool) {
	sum = a + b
	return sum, (sum > a) == (b > 0)
}

// add sums two numbers. Whole ones stay exact.
func add(a, b datum) (datum, error) {
	if a.kind != integer || b.kind != integer {
		return fromNative(a.float() + b.float())
	}
	sum, ok := addExact(int64(a.bits), int64(b.bits))
	if !ok {
		return datum{}, errOverflow
	}
	return intDatum(sum), nil
}

// compare orders two numbers or two strings.
func compare(a, b datum) (int, error) {
	exact := func(d datum) *big.Float {
		if d.kind == integer {
			return new(big.Float).SetInt64(int64(d.bits))
		}
		return big.NewFloat(d.float())
	}
	switch {
	case a.kind == text && b.kind == text:
		return strings.Compare(a.text, b.text), nil
	case !a.isNumber() || !b.isNumber():
		return 0, fmt.Errorf("%s cannot be compared with %s", a.describe(), b.describe())
	case a.kind == integer && b.kind == integer:
		return cmp.Compare(int64(a.bits), int64(b.bits)), nil
	case a.float() != b.float() || a.kind == b.kind:
		return cmp.Compare(a.float(), b.float()), nil
	}
	return exact(a).Cmp(exact(b)), nil
}

func (d datum) appendJSON(dst []byte) ([]byte, error) {
	switch d.kind {
	case integer:
		return strconv.AppendInt(dst, int64(d.bits), 10), nil
	case float:
		format := byte('f')
		// From 2^63 on, plain digits would read back as an integer that is out of range.
		if size := math.Abs(d.float()); size != 0 && (size < 1e-6 || size >= 1<<63) {
			format = 'e'
		}
		return strconv.AppendFloat(dst, d.float(), format, -1, 64), nil
	case text:
		if !utf8.ValidString(d.text) {
			return dst, errors.New("a string that is not UTF-8 cannot be written as JSON")
		}
		return gjson.AppendJSONString(dst, d.text), nil
	case encoded:
		return append(dst, d.text...), nil
	}
	return append(dst, "null"...), nil
}

// appendCanonical gives one value one spelling, whatever its spaces, escapes and order of
// fields. It fails for null.
func (d datum) appendCanonical(dst []byte) (_ []byte, err error) {
	if spelt, ok := d.beyondFloat(); ok {
		return append(dst, spelt...), nil
	}
	if d = d.scalar(); d.tooDeep() {
		return dst, errDeep
	} else if d.kind == encoded {
		d, err = fromNative(d.untyped(true))
	}
	if err == nil && d.kind == null {
		err = errors.New("it is null or missing")
	}
	if err != nil {
		return dst, err
	}
	return d.appendJSON(dst)
}

// asKey gives a string as it is, and anything else as canonical JSON.
func (d datum) asKey() (string, error) {
	if s := d.scalar(); s.kind == text {
		return s.text, nil
	}
	spelt, err := d.appendCanonical(nil)
	return borrow(spelt), err
}

// beyondFloat gives one spelling to a number whose digits a float would change, and so share with
// its neighbours. A whole one is spelt as an integer is.
func (d datum) beyondFloat() (spelt string, ok bool) {
	const mostSafe = 15 // digits that every float keeps
	if d.kind != encoded || len(d.text) <= mostSafe || !rawjson.IsNumber(d.text) {
		return "", false
	}
	rounded := d.scalar()
	if rounded.kind != float {
		return "", false
	}
	digits, point := significant(d.text)
	if kept, _ := significant(strconv.FormatFloat(rounded.float(), 'e', -1, 64)); kept == digits {
		return "", false
	}
	switch {
	case rounded.float() == 0: // nothing bounds its exponent
		return d.text, true
	case point <= 0:
		spelt = "0." + strings.Repeat("0", -point) + digits
	case point < len(digits):
		spelt = digits[:point] + "." + digits[point:]
	default:
		spelt = digits + strings.Repeat("0", point-len(digits))
	}
	if d.text[0] == '-' {
		spelt = "-" + spelt
	}
	return spelt, true
}

// significant returns a number's digits without the zeros around them, and how many are before the point.
func significant(number string) (digits string, point int) {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(number, "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	shift, _ := strconv.Atoi(exponent) // none is 0
	digits = strings.TrimLeft(whole+fraction, "0")
	return strings.TrimRight(digits, "0"), len(digits) - len(fraction) + shift
}

// tooDeep can be true of what earlier steps have built.
func (d datum) tooDeep() bool { return d.kind == encoded && rawjson.Deeper(d.text, maxDepth) }

// native converts d to the untyped form that expr computes with.
func (d datum) native() any { return d.untyped(false) }

// untyped rounds no number if exact is set, and then gives some that cannot be computed with.
func (d datum) untyped(exact bool) any {
	if exact {
		if spelt, ok := d.beyondFloat(); ok {
			return json.Number(spelt)
		}
	}
	switch d = d.scalar(); {
	case d.kind == null:
		return nil
	case d.kind == integer:
		return int(d.bits)
	case d.kind == float:
		return d.float()
	case d.kind == text:
		return d.text
	case d.isBool():
		return d.isTrue()
	case d.text[0] == '[':
		items := []any{}
		for item := range rawjson.Items(d.text) {
			items = append(items, jsonDatum(item).untyped(exact))
		}
		return items
	case d.text[0] == '{':
		fields := map[string]any{}
		for name, field := range rawjson.Fields(d.text) {
			if _, repeated := fields[name]; !repeated { // as when a field is read by name
				fields[name] = jsonDatum(field).untyped(exact)
			}
		}
		return fields
	}
	return json.Number(d.text) // it can be passed on, but arithmetic on it fails
}

func fromNative[T any](result T) (datum, error) {
	switch v := any(result).(type) {
	case nil:
		return datum{}, nil
	case bool:
		return boolDatum(v), nil
	case int:
		return intDatum(int64(v)), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return datum{}, errNotFinite
		}
		return floatDatum(v), nil
	case string:
		return textDatum(v), nil
	}
	if err := checkKeys(result); err != nil {
		return datum{}, err
	}
	data, err := json.MarshalWithOption(result, json.DisableHTMLEscape())
	return jsonDatum(string(data)), err
}
