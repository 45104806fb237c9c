package pipeline

import (
	"github.com/expr-lang/expr/ast"
)

// A shortcut gives the result that expr would, without boxing anything, for the plain cases of the
// commonest operators: short scalars of one kind. For any other it declines, and expr starts again.
// So every conversion and every error is expr's alone.
type shortcut func(*record) (_ datum, ok bool)

// shortcut returns nil if some part of node has none.
func (c *compilation) shortcut(node ast.Node) shortcut {
	if i, ok := pathIndex(node); ok {
		return scalarAt(c.paths[i])
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(datum{})
	case *ast.BoolNode:
		return constant(boolDatum(n.Value))
	case *ast.IntegerNode:
		return constant(intDatum(int64(n.Value)))
	case *ast.FloatNode:
		return constant(floatDatum(n.Value))
	case *ast.StringNode:
		return constant(textDatum(n.Value))
	case *ast.UnaryNode:
		switch operand := c.shortcut(n.Node); n.Operator {
		case "-":
			return binaryShortcut("-", constant(intDatum(0)), operand)
		case "!", "not":
			return choice(operand, constant(no), constant(yes))
		}
	case *ast.ConditionalNode:
		return choice(c.shortcut(n.Cond), c.shortcut(n.Exp1), c.shortcut(n.Exp2))
	case *ast.BinaryNode:
		return binaryShortcut(n.Operator, c.shortcut(n.Left), c.shortcut(n.Right))
	}
	return nil
}

func constant(d datum) shortcut { return func(*record) (datum, bool) { return d, true } }

func scalarAt(path evaluator) shortcut {
	const longest = 256 // so that no shortcut comes near the limit on cost
	return func(r *record) (datum, bool) {
		d, err := path(r)
		if err != nil || len(d.text) > longest {
			return d, false
		}
		d = d.scalar()
		return d, d.kind != encoded || d.isBool()
	}
}

func choice(test, then, otherwise shortcut) shortcut {
	if test == nil || then == nil || otherwise == nil {
		return nil
	}
	return func(r *record) (datum, bool) {
		switch d, ok := test(r); {
		case !ok || !d.isBool():
			return d, false
		case d.isTrue():
			return then(r)
		}
		return otherwise(r)
	}
}

// orders has what each comparison gives for less, equal and greater.
var orders = map[string][3]bool{
	"==": {false, true, false}, "<": {true, false, false}, "<=": {true, true, false},
	"!=": {true, false, true}, ">": {false, false, true}, ">=": {false, true, true},
}

func binaryShortcut(operator string, left, right shortcut) shortcut {
	if left == nil || right == nil {
		return nil
	}
	truth := func(r *record) (datum, bool) {
		d, ok := right(r)
		return d, ok && d.isBool()
	}
	switch operator {
	case "&&", "and":
		return choice(left, truth, constant(no))
	case "||", "or":
		return choice(left, constant(yes), truth)
	case "??":
		return func(r *record) (datum, bool) {
			if d, ok := left(r); !ok || d.kind != null {
				return d, ok
			}
			return right(r)
		}
	}
	if whole := wholeOperators[operator]; whole != nil {
		return func(r *record) (datum, bool) {
			a, ok := left(r)
			if !ok || a.kind != integer {
				return a, false
			}
			b, ok := right(r)
			result, fits := whole(int64(a.bits), int64(b.bits))
			return intDatum(result), ok && fits && b.kind == integer
		}
	}
	if results, ok := orders[operator]; ok {
		return comparison(results, left, right)
	}
	return nil
}

func comparison(results [3]bool, left, right shortcut) shortcut {
	ordering := results[0] != results[2]
	return func(r *record) (datum, bool) {
		a, ok := left(r)
		if !ok {
			return a, false
		}
		b, ok := right(r)
		switch {
		case !ok:
			return a, false
		case a.kind == null || b.kind == null || a.isBool() && b.isBool():
			return boolDatum(results[1] == (a == b)), !ordering
		case a.kind != b.kind && a.isNumber() && b.isNumber(): // expr rounds the whole one
			a, b = floatDatum(a.float()), floatDatum(b.float())
		}
		order, err := compare(a, b)
		return boolDatum(results[1+order]), err == nil
	}
}
