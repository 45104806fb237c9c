package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// exactness rewrites the parts of expr that could give a wrong or changing result:
// those that wrap around or round a whole number, those that follow the order of a Go map
// or the machine's time zone, and those whose time grows faster than their input.
type exactness struct{}

// exactName is one that no expression can spell.
func exactName(name string) string { return name + "#" }

func (exactness) Visit(node *ast.Node) {
	replace := func(name string, arguments ...ast.Node) {
		if exactFunctions[name] != nil {
			ast.Patch(node, call(exactName(name), arguments...))
		}
	}
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		replace(n.Operator, n.Left, n.Right)
	case *ast.UnaryNode:
		if n.Operator == "-" {
			replace("*", &ast.IntegerNode{Value: -1}, n.Node)
		}
	case *ast.BuiltinNode:
		switch {
		case n.Name == "sum" && len(n.Arguments) == 2:
			replace(n.Name, &ast.BuiltinNode{Name: "map", Arguments: n.Arguments})
		case n.Name == "merge" || n.Name == "fromPairs":
			replace("object", n)
		case n.Name == "toJSON" && len(n.Arguments) == 1:
			n.Arguments[0] = call(exactName("writable"), n.Arguments[0])
		default:
			replace(n.Name, n.Arguments...)
		}
	}
}

// A nativeFunction has the form that expr calls.
type nativeFunction = func(args ...any) (any, error)

// wholeOperators report whether their result fits.
var wholeOperators = map[string]func(a, b int64) (result int64, ok bool){
	"+": addExact,
	"-": func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
	"*": func(a, b int64) (int64, bool) { return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64) },
}

var plus = operator(wholeOperators["+"], runtime.Add)

var exactFunctions = map[string]nativeFunction{
	"+": plus,
	"-": operator(wholeOperators["-"], runtime.Subtract),
	"*": operator(wholeOperators["*"], runtime.Multiply),
	"sum": func(args ...any) (total any, err error) {
		total = 0
		for i := 0; err == nil && i < runtime.Len(args[0]); i++ {
			total, err = plus(total, runtime.Fetch(args[0], i))
		}
		return total, err
	},
	"abs": func(args ...any) (any, error) {
		if args[0] == math.MinInt64 {
			return nil, errOverflow
		}
		return builtin.Abs(args[0]), nil
	},
	"int": func(args ...any) (any, error) {
		if f, ok := args[0].(float64); ok && (f < -(1<<63) || f >= 1<<63 || math.IsNaN(f)) {
			return nil, errOverflow
		}
		return builtin.Int(args[0]), nil
	},
	"round": rounding(builtin.Round), "ceil": rounding(builtin.Ceil), "floor": rounding(builtin.Floor),

	"keys":    sorted(func(key, _ any) any { return key }),
	"values":  sorted(func(_, value any) any { return value }),
	"toPairs": sorted(func(key, value any) any { return []any{key, value} }),

	"object":   func(args ...any) (any, error) { return asObject(args[0]), nil },
	"writable": func(args ...any) (any, error) { return args[0], checkKeys(args[0]) },

	"date":     date,
	"timezone": func(args ...any) (any, error) { return loadZone(fmt.Sprint(args[0])) },
	"fromJSON": fromJSON, "uniq": uniq, "trim": trim,
}

// fromJSON reads as a record's value is read, so whole numbers stay exact.
func fromJSON(args ...any) (any, error) {
	s, ok := args[0].(string)
	if !ok {
		return nil, errors.New("fromJSON needs a string")
	}
	var m message
	if err := (messageCodec{}).Decode([]byte(s), &m); err != nil {
		return nil, fmt.Errorf("fromJSON: %w", err)
	}
	return jsonDatum(m.json).native(), nil
}

func uniq(args ...any) (any, error) {
	if reflect.ValueOf(args[0]).Kind() != reflect.Slice {
		return nil, errors.New("uniq needs an array")
	}
	seen, kept := map[datum]bool{}, []any{}
	for i := range runtime.Len(args[0]) {
		item := runtime.Fetch(args[0], i)
		d, err := fromNative(item)
		if err != nil {
			return nil, err
		}
		if f := d.float(); d.kind == float && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			d = intDatum(int64(f))
		}
		if !seen[d] {
			seen[d], kept = true, append(kept, item)
		}
	}
	return kept, nil
}

func trim(args ...any) (any, error) {
	const mostCut = 256
	if len(args) == 1 {
		return strings.TrimSpace(args[0].(string)), nil
	}
	if len(args[1].(string)) > mostCut {
		return nil, fmt.Errorf("trim takes %d bytes of characters at most", mostCut)
	}
	return strings.Trim(args[0].(string), args[1].(string)), nil
}

func operator(whole func(a, b int64) (result int64, ok bool), other func(a, b any) any) nativeFunction {
	return func(args ...any) (any, error) {
		a, aWhole := args[0].(int)
		b, bWhole := args[1].(int)
		if !aWhole || !bWhole {
			return other(args[0], args[1]), nil
		}
		result, ok := whole(int64(a), int64(b))
		if !ok {
			return nil, errOverflow
		}
		return int(result), nil
	}
}

func rounding(round func(any) any) nativeFunction {
	return func(args ...any) (any, error) {
		if _, whole := args[0].(int); whole {
			return args[0], nil
		}
		return round(args[0]), nil
	}
}

// sorted lists a map's entries in the order of their keys as text.
func sorted(item func(key, value any) any) nativeFunction {
	return func(args ...any) (any, error) {
		items := map[string]any{}
		m := reflect.ValueOf(args[0])
		if m.Kind() != reflect.Map {
			return nil, errors.New("the argument must be an object")
		}
		for key, value := range m.Seq2() {
			items[fmt.Sprintf("%v\x00%[1]T", key.Interface())] = item(key.Interface(), value.Interface())
		}
		list := []any{}
		for _, key := range slices.Sorted(maps.Keys(items)) {
			list = append(list, items[key])
		}
		return list, nil
	}
}
