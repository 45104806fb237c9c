package pipeline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A function folds values into a cell. Its number is stored with the cell.
type function byte

const (
	fnCount function = iota
	fnSum
	fnMin
	fnMax
	fnAvg
	fnFirst
	fnLast
	// In a window, first and last go by time, which is kept in place of the count.
	fnEarliest
	fnLatest
)

var functionNames = []string{"count", "sum", "min", "max", "avg", "first", "last", "first", "last"}

// A cell is one field's state for one key.
type cell struct {
	count int64 // of the values folded in
	value datum
}

func (f function) fold(c cell, d datum) (_ cell, err error) {
	switch f {
	case fnCount:
	case fnSum, fnAvg:
		if d = d.scalar(); !d.isNumber() {
			return c, fmt.Errorf("%s needs a number, but the value is %s", functionNames[f], d.describe())
		}
		if c.count > 0 {
			d, err = add(c.value, d)
		}
		c.value = d
	case fnMin, fnMax:
		if d = d.scalar(); !d.isNumber() && d.kind != text {
			return c, fmt.Errorf("%s needs a number or a string, but the value is %s", functionNames[f], d.describe())
		}
		order := 0
		if c.count > 0 {
			order, err = compare(d, c.value)
		}
		if c.count == 0 || f == fnMin && order < 0 || f == fnMax && order > 0 {
			c.value = d
		}
	case fnFirst, fnLast:
		if c.count == 0 || f == fnLast {
			c.value = d
		}
	}
	c.count++
	return c, err
}

func (f function) result(c cell) datum {
	switch f {
	case fnCount:
		return intDatum(c.count)
	case fnAvg:
		return floatDatum(c.value.float() / float64(c.count))
	}
	return c.value
}

// same reports whether two results are equal, however their scalars are spelt.
func same(a, b datum) bool {
	if a == b {
		return true
	}
	a, b = a.scalar(), b.scalar()
	order, err := compare(a, b)
	return err == nil && order == 0
}

type field struct {
	name     string
	function function
	argument expression // unused by count
	// watched is set if a change in this field lets the record through.
	watched bool
}

// An aggregate is the step that keeps running fields for each key.
type aggregate struct {
	name    string
	fields  []field
	options []stores.Option
}

func (a aggregate) setup(s *topology.Scope[string, message]) topology.Handler[string, message] {
	cells := make([]cell, len(a.fields))
	state := stores.NewValue(s.State, a.name, &cellCodec{a.fields, cells}, a.options...)
	arguments := make([]evaluator, len(a.fields))
	for i, f := range a.fields {
		if f.function != fnCount {
			arguments[i] = f.argument.evaluator()
		}
	}
	passAll := !slices.ContainsFunc(a.fields, func(f field) bool { return f.watched })
	current := new(record)
	var bound []datum
	return func(r record) (err error) {
		*current = r
		if _, ok := state.Get(); !ok { // this fills cells
			clear(cells)
		}
		bound = append(bound[:0], r.Value.bound...)
		pass := passAll
		for i := range a.fields {
			f, old := &a.fields[i], cells[i]
			var d datum
			if arguments[i] != nil {
				d, err = arguments[i](current)
			}
			if err == nil {
				cells[i], err = f.function.fold(old, d)
			}
			if err != nil {
				return fmt.Errorf("field %q: %w", f.name, err)
			}
			result := f.function.result(cells[i])
			pass = pass || f.watched && (old.count == 0 || !same(f.function.result(old), result))
			bound = append(bound, result)
		}
		state.Set(cells)
		if pass {
			s.Emit(message{r.Value.json, bound})
		}
		return nil
	}
}

// A cellCodec stores an aggregate's cells by their fields' names, so that fields
// can be added, removed and reordered. For each it writes:
//
//	name length (1 byte), name, function (1), count (uvarint), kind (1), value
//
// The value is a varint for an integer, eight bytes for a float, a uvarint length
// and the bytes for a string or JSON, and nothing for null.
//
// If it has cells of its own, it serves one task, and always decodes into them.
type cellCodec struct {
	fields []field
	cells  []cell
}

func (*cellCodec) Format() string { return "aggregate-1" }

func (c *cellCodec) Fields() map[string]string {
	fields := map[string]string{}
	for _, f := range c.fields {
		fields[f.name] = functionNames[f.function]
	}
	return fields
}

func (c *cellCodec) Encode(dst []byte, cells *[]cell) ([]byte, error) {
	for i, cell := range *cells {
		f := &c.fields[i]
		dst = append(append(append(dst, byte(len(f.name))), f.name...), byte(f.function))
		dst = append(binary.AppendUvarint(dst, uint64(cell.count)), byte(cell.value.kind))
		switch cell.value.kind {
		case integer:
			dst = binary.AppendVarint(dst, int64(cell.value.bits))
		case float:
			dst = binary.BigEndian.AppendUint64(dst, cell.value.bits)
		case text, encoded:
			dst = append(binary.AppendUvarint(dst, uint64(len(cell.value.text))), cell.value.text...)
		}
	}
	return dst, nil
}

func (c *cellCodec) Decode(data []byte, cells *[]cell) error {
	if *cells = c.cells; c.cells == nil {
		*cells = make([]cell, len(c.fields))
	}
	clear(*cells)
	for next := 0; len(data) > 0; next++ {
		name, fn, stored, rest := cutCell(data)
		if rest == nil {
			return errors.New("it is not an aggregate's")
		}
		data = rest
		i := next
		if i >= len(c.fields) || c.fields[i].name != name {
			if i = slices.IndexFunc(c.fields, func(f field) bool { return f.name == name }); i < 0 {
				continue
			}
		}
		if fn != c.fields[i].function {
			return fmt.Errorf("field %q was %s and is now %s; give the new field a new name", name, functionNames[fn], functionNames[c.fields[i].function])
		}
		stored.value.text = strings.Clone(stored.value.text)
		(*cells)[i] = stored
	}
	return nil
}

func (c *cellCodec) Show(data []byte) ([]byte, error) {
	var cells []cell
	if err := (&cellCodec{fields: c.fields}).Decode(data, &cells); err != nil {
		return nil, err
	}
	var names []string
	for _, f := range c.fields {
		names = append(names, f.name)
	}
	return appendObject(nil, names, appendResults(nil, c.fields, cells))
}

// Parse is the way back from Show. Results do not say how many values went into them, so each
// field is taken to have had as many as a count() has, or else one. Only avg depends on that.
func (c *cellCodec) Parse(text string) ([]byte, error) {
	text, err := rawjson.Check(text, maxDepth)
	if err != nil || text[0] != '{' {
		return nil, errors.New("it is not a JSON object with the aggregate's fields")
	}
	results, count := make([]datum, len(c.fields)), int64(0)
	for name, value := range rawjson.Fields(text) {
		i := slices.IndexFunc(c.fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("the aggregate has no field %q", name)
		}
		if results[i] = jsonDatum(value); c.fields[i].function == fnCount {
			count = max(count, int64(results[i].scalar().bits))
		}
	}
	cells := make([]cell, len(c.fields))
	for i, f := range c.fields {
		if cells[i], err = f.function.cellOf(results[i], count); err != nil {
			return nil, fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return c.Encode([]byte{}, &cells)
}

// cellOf returns a cell that has a result. count is 0 if it is not known.
func (f function) cellOf(result datum, count int64) (cell, error) {
	switch n := result.scalar(); {
	case result.kind == null:
		return cell{}, nil
	case f == fnCount && (n.kind != integer || int64(n.bits) < 0):
		return cell{}, errors.New("a count is a whole number from 0 up")
	case f == fnCount:
		return cell{count: int64(n.bits)}, nil
	case f == fnEarliest || f == fnLatest:
		return cell{}, errors.New("in a window, first and last need the time of their record, which only raw bytes have")
	case f == fnAvg && count == 0:
		return cell{}, errors.New("an average can go on only if a count() field says how many values it is of")
	case f == fnAvg && n.isNumber():
		sum := n.float() * float64(count)
		if whole := math.Round(sum); math.Abs(whole) < 1<<53 && whole/float64(count) == n.float() {
			return cell{count, intDatum(int64(whole))}, nil
		}
		total, err := fromNative(sum)
		return cell{count, total}, err
	}
	c, err := f.fold(cell{}, result)
	return cell{max(1, count), c.value}, err
}

// appendResults gives null for a field that has been added, and has had no values yet.
func appendResults(results []datum, fields []field, cells []cell) []datum {
	for i, c := range cells {
		if results = append(results, datum{}); c.count != 0 || fields[i].function == fnCount {
			results[len(results)-1] = fields[i].function.result(c)
		}
	}
	return results
}

// cutCell reads the first cell in data. rest is nil if there is no whole one.
func cutCell(data []byte) (name string, fn function, c cell, rest []byte) {
	end := 1 + int(data[0])
	if len(data) <= end || int(data[end]) >= len(functionNames) {
		return
	}
	name, fn, data = borrow(data[1:end]), function(data[end]), data[end+1:]
	count, n := binary.Uvarint(data)
	if n <= 0 || len(data) == n {
		return
	}
	c.count, c.value.kind, data = int64(count), kind(data[n]), data[n+1:]
	switch c.value.kind {
	case null:
		rest = data
	case integer:
		if v, n := binary.Varint(data); n > 0 {
			c.value.bits, rest = uint64(v), data[n:]
		}
	case float:
		if len(data) >= 8 {
			c.value.bits, rest = binary.BigEndian.Uint64(data), data[8:]
		}
	case text, encoded:
		if size, n := binary.Uvarint(data); n > 0 && size <= uint64(len(data)-n) && (size > 0 || c.value.kind == text) {
			c.value.text, rest = borrow(data[n:][:size]), data[n:][size:]
		}
	}
	return name, fn, c, rest
}
