package registry

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/rawjson"
)

// An avroWriter turns one JSON value into Avro.
type avroWriter struct {
	strict bool
	// steps bounds the search through unions of records within unions of records.
	steps int
}

func (s *avroSchema) fromJSON(dst []byte, text string, strict bool) ([]byte, error) {
	w := avroWriter{strict: strict, steps: stepsFor(len(text))}
	if text = strings.TrimSpace(text); text == "" {
		return dst, errors.New("it is empty")
	}
	return w.value(dst, s.root, text, 0)
}

func (t *avroType) encodeNull(dst []byte) (_ []byte, ok bool) {
	if i := slices.IndexFunc(t.branches, func(branch *avroType) bool { return branch.kind == avroNull }); i >= 0 {
		return binary.AppendVarint(dst, int64(i)), true
	}
	return dst, t.kind == avroNull
}

// mayTake reports whether a value is of a sort that the type has any use for.
func (t *avroType) mayTake(value string) bool {
	switch value[0] {
	case 'n':
		return t.kind == avroNull
	case 't', 'f':
		return t.kind == avroBoolean
	case '[':
		return t.kind == avroArray
	case '{':
		return t.kind == avroRecord || t.kind == avroMap
	case '"':
		isFloat := t.kind == avroFloat || t.kind == avroDouble
		return t.kind >= avroString && t.kind <= avroEnum || t.logical == "date" || t.fraction() > 0 ||
			isFloat && (value == `"NaN"` || value == `"Infinity"` || value == `"-Infinity"`)
	}
	return t.kind >= avroInt && t.kind <= avroDouble || t.logical == "decimal"
}

func (w *avroWriter) value(dst []byte, t *avroType, value string, depth int) ([]byte, error) {
	switch w.steps--; {
	case depth > maxDepth:
		return dst, errTooDeep
	case w.steps < 0:
		return dst, errTooMuch
	case t.kind == avroUnion:
		return w.union(dst, t, value, depth)
	case !t.mayTake(value):
		return dst, mismatch(t, value)
	}
	switch t.kind {
	case avroBoolean:
		if value == "true" {
			return append(dst, 1), nil
		}
		return append(dst, 0), nil
	case avroInt, avroLong:
		n, err := t.parseInteger(value)
		return binary.AppendVarint(dst, n), err
	case avroFloat, avroDouble:
		f, err := strconv.ParseFloat(strings.Trim(value, `"`), t.bits())
		if err != nil {
			return dst, outOfRange(t)
		}
		if math.IsNaN(f) { // Java's, to which Go adds a bit
			f = math.Float64frombits(0x7ff8 << 48)
		}
		if t.kind == avroFloat {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), nil
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), nil
	case avroString:
		return appendSized(dst, rawjson.Unquote(value)), nil
	case avroBytes, avroFixed:
		return t.encodeBytes(dst, value)
	case avroEnum:
		i := slices.Index(t.symbols, rawjson.Unquote(value))
		if i < 0 && !w.strict {
			i = slices.Index(t.symbols, t.fallback)
		}
		if i < 0 {
			return dst, fmt.Errorf("it is not a symbol of %s", t)
		}
		return binary.AppendVarint(dst, int64(i)), nil
	case avroArray, avroMap:
		return w.block(dst, t, value, depth+1)
	case avroRecord:
		return w.record(dst, t, value, depth+1)
	}
	return dst, nil
}

func mismatch(t *avroType, value string) error {
	return fmt.Errorf("it is %s, but the schema has %s", describe(value), t)
}

func outOfRange(t *avroType) error { return fmt.Errorf("it does not fit in %s", t) }

func appendSized(dst []byte, s string) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

// union takes the first branch that fits. One that would change the value, by rounding it or by
// reading text as something else, is a last resort.
func (w *avroWriter) union(dst []byte, t *avroType, value string, depth int) ([]byte, error) {
	if t.tagged && value[0] == '{' {
		return w.object(dst, t, value, depth)
	}
	var first error
	for rank := range 3 {
		for i, branch := range t.branches {
			if !branch.mayTake(value) || branch.rank(value) != rank {
				continue
			}
			out, err := w.value(binary.AppendVarint(dst, int64(i)), branch, value, depth)
			if err == nil || w.steps < 0 {
				return out, err
			}
			if first == nil {
				first = err
			}
		}
	}
	if first == nil {
		first = mismatch(t, value)
	}
	return dst, first
}

// object writes a tagged union. A value that fits two of its records is refused, not guessed at. One
// that names no record is a map if it can be, since that is how a map is read.
func (w *avroWriter) object(dst []byte, t *avroType, value string, depth int) ([]byte, error) {
	write := func(dst []byte, i int) ([]byte, error) {
		return w.value(binary.AppendVarint(dst, int64(i)), t.branches[i], value, depth)
	}
	tag, _ := rawjson.Path(value, typeField)
	if strings.HasPrefix(tag, `"`) {
		tag = rawjson.Unquote(tag)
	} else {
		tag = ""
	}
	if i := slices.IndexFunc(t.branches, func(b *avroType) bool { return b.kind == avroRecord && b.fullName == tag }); i >= 0 {
		return write(dst, i)
	}
	var first error
	for _, kind := range []avroKind{avroMap, avroRecord} {
		var fits *avroType
		for i, branch := range t.branches {
			if branch.kind != kind {
				continue
			}
			switch out, err := write(dst, i); {
			case w.steps < 0:
				return dst, errTooMuch
			case err != nil:
				first = cmp.Or(first, err)
			case fits != nil:
				return dst, fmt.Errorf("it fits both %s and %s: say which with a field such as %q: %q", fits, branch, typeField, branch.fullName)
			default:
				dst, fits = out, branch
			}
		}
		if fits != nil {
			return dst, nil
		}
	}
	return dst, first
}

func (t *avroType) rank(value string) int {
	switch {
	case t.kind == avroFloat:
		return 2
	case t.kind == avroDouble, value[0] == '"' && t.kind != avroString && t.kind != avroEnum, t.fraction() > 3, t.logical == "date":
		return 1
	}
	return 0
}

func (t *avroType) encodeBytes(dst []byte, value string) (_ []byte, err error) {
	var b []byte
	switch t.logical {
	case "decimal":
		b, err = t.parseDecimal(strings.Trim(value, `"`))
	case "uuid":
		if b, err = hex.DecodeString(strings.ReplaceAll(rawjson.Unquote(value), "-", "")); err != nil {
			err = errors.New("it is not a UUID")
		}
	default:
		b, err = base64.StdEncoding.DecodeString(rawjson.Unquote(value))
	}
	switch {
	case err != nil:
		return dst, err
	case t.kind == avroBytes:
		return appendSized(dst, borrow(b)), nil
	case len(b) != t.size:
		return dst, fmt.Errorf("it has %d bytes, but %s has %d", len(b), t, t.size)
	}
	return append(dst, b...), nil
}

// block writes the members of an array or an object, and then puts their number before them.
func (w *avroWriter) block(dst []byte, t *avroType, members string, depth int) (_ []byte, err error) {
	start, count := len(dst), int64(0)
	if t.kind == avroMap {
		for name, value := range rawjson.Fields(members) {
			if dst, err = w.value(appendSized(dst, name), t.items, value, depth); err != nil {
				return dst, err
			}
			count++
		}
	} else {
		for value := range rawjson.Items(members) {
			if dst, err = w.value(dst, t.items, value, depth); err != nil {
				return dst, err
			}
			count++
		}
	}
	if count > 0 {
		var buf [binary.MaxVarintLen64]byte
		dst = slices.Insert(dst, start, binary.AppendVarint(buf[:0], count)...)
	}
	return append(dst, 0), nil
}

func (w *avroWriter) record(dst []byte, t *avroType, members string, depth int) (_ []byte, err error) {
	var few [24]string
	values := few[:]
	if len(t.fields) > len(few) {
		values = make([]string, len(t.fields))
	}
	// Going over the text again for another branch is work too.
	w.steps -= len(members) / 64
	i := -1
	for name, value := range rawjson.Fields(members) {
		// Fields usually come in the schema's order.
		if i++; i >= len(t.fields) || t.fields[i].name != name {
			i = t.find(name)
		}
		switch {
		case i < 0 && name == typeField:
			if value[0] != '"' || rawjson.Unquote(value) != t.fullName {
				return dst, fmt.Errorf("its %s is not %q", typeField, t.fullName)
			}
		case i < 0 && w.strict:
			return dst, fmt.Errorf("%s has no field %.100q: add it to the schema, or leave it out of the value", t, name)
		case i >= 0 && values[i] == "":
			values[i] = value
		}
	}
	for i := range t.fields {
		switch field := &t.fields[i]; {
		case values[i] != "":
			dst, err = w.value(dst, field.typ, values[i], depth)
		case field.fallback != nil:
			dst = append(dst, field.fallback...)
		default:
			var nullable bool
			if dst, nullable = field.typ.encodeNull(dst); !nullable {
				err = errors.New("it is missing, and has no default")
			}
		}
		if err != nil {
			return dst, inField(t.fields[i].name, err)
		}
	}
	return dst, nil
}

func (t *avroType) find(name string) int {
	for i := range t.fields {
		if t.fields[i].name == name {
			return i
		}
	}
	return slices.IndexFunc(t.fields, func(f avroField) bool { return slices.Contains(f.aliases, name) })
}
