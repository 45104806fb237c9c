package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/optimizer"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/spelling"
)

// An evaluator computes an expression. It has buffers of its own, so it serves
// one task, and its result is valid until its next call.
type evaluator func(*record) (datum, error)

// An expression is source text that is known to compile.
type expression struct {
	source   string
	bindings []binding
	// canonical is the same whatever the spacing and quotes.
	canonical string
	// typ is the result's type where that is known before any record is.
	typ reflect.Kind
}

func newExpression(source string, bindings []binding) (expression, error) {
	e := expression{source: source, bindings: slices.Clone(bindings)}
	_, err := e.compile()
	return e, plain(err)
}

// evaluator returns a new evaluator.
func (e expression) evaluator() evaluator {
	eval, err := e.compile()
	if err != nil {
		panic(err) // it compiled before
	}
	return eval
}

// plain drops the picture of the source that expr adds to its errors.
func plain(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(located.Message)
	}
	return err
}

// A compilation splits one expression in two. Reading fields and building objects
// is most of what pipelines do, and is done here, straight from JSON to JSON.
// So are ?? and merge where they only copy, so that a decimal keeps its digits. The rest is
// left to expr.
type compilation struct {
	config *conf.Config
	source file.Source
	paths  []evaluator
	record *record // the one being evaluated
	typ    reflect.Kind
	meter  meter
	// known has the paths that have been read from the record, if the expression repeats.
	known map[int]any
}

// read gives expr the value of a path.
func (c *compilation) read(index int) (any, error) {
	if value, ok := c.known[index]; ok {
		return value, nil
	}
	d, err := c.paths[index](c.record)
	if err == nil && d.tooDeep() {
		err = errDeep
	}
	if err == nil {
		err = c.meter.spend(len(d.text) / bytesPerUnit)
	}
	if err != nil {
		return nil, err
	}
	value := d.native()
	if c.known != nil {
		c.known[index] = value
	}
	return value, nil
}

func (e *expression) compile() (evaluator, error) {
	if len(e.source) > maxExpressionBytes {
		return nil, fmt.Errorf("an expression may take %d KiB at most", maxExpressionBytes>>10)
	}
	c := &compilation{config: conf.CreateNew()}
	options := []expr.Option{
		expr.Env(map[string]any{}),
		expr.DisableBuiltin("now"), // a record must give the same result when it is replayed
		expr.MaxNodes(maxNodes),
		expr.Function(readFunction, func(args ...any) (any, error) { return c.read(args[0].(int)) }),
	}
	for name, function := range c.meter.functions() {
		options = append(options, expr.Function(name, function))
	}
	for name, function := range exactFunctions {
		options = append(options, expr.Function(exactName(name), function))
	}
	for _, option := range options {
		option(c.config)
	}
	delete(c.config.Builtins, "now")

	tree, err := parser.ParseWithConfig(e.source, c.config)
	if err != nil {
		return nil, err
	}
	var size pruner
	if ast.Walk(&tree.Node, &size); size.nodes > maxNodes {
		return nil, fmt.Errorf("an expression may have %d parts at most", maxNodes)
	}
	if surveyOf(&tree.Node).repeats {
		c.known = map[int]any{}
	}
	c.source, e.canonical = tree.Source, tree.Node.String()
	finder := &pathFinder{bindings: e.bindings, views: map[int]func(evaluator) evaluator{}}
	ast.Walk(&tree.Node, finder)
	if finder.err != nil {
		return nil, finder.err
	}
	for i, p := range finder.paths {
		eval, err := p.compile(e.bindings, &c.meter)
		if err != nil {
			return nil, err
		}
		if view := finder.views[i]; view != nil {
			eval = view(eval)
		}
		c.paths = append(c.paths, eval)
	}
	eval, err := c.node(tree.Node)
	if e.typ = c.typ; err != nil {
		return nil, c.explain(plain(err), e.bindings)
	}
	return func(r *record) (datum, error) {
		if c.meter.spent = 0; c.known != nil {
			clear(c.known)
		}
		return eval(r)
	}, nil
}

// explain says what could be meant by a name that is not known.
func (c *compilation) explain(err error, bindings []binding) error {
	typed, ok := strings.CutPrefix(err.Error(), "unknown name ")
	if !ok {
		return err
	}
	if typed == "now" {
		return fmt.Errorf("%w: a record must give the same result when it is replayed, so use time", err)
	}
	names := slices.Clone(builtinNames)
	for _, b := range bindings {
		names = append(names, b.name)
	}
	if strings.Contains(c.source.String(), typed+"(") {
		return fmt.Errorf("%w%s; there is no such function", err, spelling.Hint(typed, slices.Sorted(maps.Keys(c.config.Builtins))))
	}
	return fmt.Errorf("%w%s; this step sees %s", err, spelling.Hint(typed, append([]string{"true", "false", "nil"}, names...)), strings.Join(names, ", "))
}

func (c *compilation) node(node ast.Node) (evaluator, error) {
	if i, ok := pathIndex(node); ok {
		c.typ = reflect.Interface
		return c.paths[i], nil
	}
	if n, ok := node.(*ast.BinaryNode); ok && n.Operator == "??" && isCopied(n.Left) {
		return c.combine(reflect.Interface, firstPresent, n.Left, n.Right)
	}
	if n, ok := node.(*ast.BuiltinNode); ok && n.Name == "merge" && len(n.Arguments) > 1 && !slices.ContainsFunc(n.Arguments, func(argument ast.Node) bool {
		_, isObject := argument.(*ast.MapNode)
		return !isObject && !isCopied(argument)
	}) {
		return c.combine(reflect.Map, func(objects []evaluator) evaluator { return merged(objects, &c.meter) }, n.Arguments...)
	}
	m, ok := node.(*ast.MapNode)
	if !ok {
		return c.program(node)
	}
	var names []string
	for _, pair := range m.Pairs {
		name, ok := pair.(*ast.PairNode).Key.(*ast.StringNode)
		if !ok {
			return c.program(node)
		}
		if slices.Contains(names, name.Value) {
			return nil, fmt.Errorf("the field %q is given twice", name.Value)
		}
		names = append(names, name.Value)
	}
	values := make([]evaluator, len(names))
	for i, pair := range m.Pairs {
		var err error
		if values[i], err = c.node(pair.(*ast.PairNode).Value); err != nil {
			return nil, err
		}
	}
	c.typ = reflect.Map
	return object(names, values, &c.meter), nil
}

// isCopied reports whether node gives a part of the record as it is, unless that is nil.
func isCopied(node ast.Node) bool {
	if n, ok := node.(*ast.BinaryNode); ok && n.Operator == "??" {
		return isCopied(n.Left)
	}
	_, ok := pathIndex(node)
	return ok
}

func (c *compilation) combine(typ reflect.Kind, join func([]evaluator) evaluator, nodes ...ast.Node) (_ evaluator, err error) {
	parts := make([]evaluator, len(nodes))
	for i, node := range nodes {
		if parts[i], err = c.node(node); err != nil {
			return nil, err
		}
	}
	c.typ = typ
	return join(parts), nil
}

func firstPresent(choices []evaluator) evaluator {
	return func(r *record) (datum, error) {
		if d, err := choices[0](r); err != nil || d.kind != null {
			return d, err
		}
		return choices[1](r)
	}
}

// merged is expr's merge, but keeps each field's text. Fields are in the order of their names.
func merged(objects []evaluator, m *meter) evaluator {
	return func(r *record) (datum, error) {
		fields := map[string]string{}
		for _, object := range objects {
			d, err := object(r)
			if err == nil && (d.kind != encoded || d.text[0] != '{') {
				err = fmt.Errorf("merge needs objects, but one is %s", d.describe())
			}
			if err == nil {
				err = m.spend(len(d.text) / bytesPerUnit)
			}
			if err != nil {
				return datum{}, err
			}
			own := map[string]string{}
			for name, field := range rawjson.Fields(d.text) {
				if _, repeated := own[name]; !repeated { // as when a field is read by name
					own[name] = field
				}
			}
			if err := m.spend(len(own)); err != nil {
				return datum{}, err
			}
			maps.Copy(fields, own)
		}
		buf := []byte{'{'}
		for i, name := range slices.Sorted(maps.Keys(fields)) {
			if i > 0 {
				buf = append(buf, ',')
			}
			buf = append(append(gjson.AppendJSONString(buf, name), ':'), fields[name]...)
		}
		return jsonDatum(borrow(append(buf, '}'))), nil
	}
}

// object writes a JSON object with its fields in the order given.
func object(names []string, values []evaluator, m *meter) evaluator {
	labels := make([]string, len(names))
	for i, name := range names {
		if labels[i] = string(gjson.AppendJSONString(nil, name)) + ":"; i > 0 {
			labels[i] = "," + labels[i]
		}
	}
	var buf []byte
	return func(r *record) (datum, error) {
		buf = append(buf[:0], '{')
		for i, value := range values {
			d, err := value(r)
			if err == nil {
				err = m.spend(len(d.text) / bytesPerUnit)
			}
			if err == nil {
				buf, err = d.appendJSON(append(buf, labels[i]...))
			}
			if err != nil {
				return datum{}, fmt.Errorf("field %q: %w", names[i], err)
			}
		}
		buf = append(buf, '}')
		return jsonDatum(borrow(buf)), nil
	}
}

// program hands node to expr.
func (c *compilation) program(node ast.Node) (evaluator, error) {
	tree := &parser.Tree{Node: node, Source: c.source}
	typ, err := checker.Check(tree, c.config)
	if err != nil {
		return nil, err
	}
	if c.typ = reflect.Interface; typ != nil {
		c.typ = typ.Kind()
	}
	quick := c.shortcut(tree.Node)
	// The first check saw the operators as they were written, for better errors.
	repeats := surveyOf(&tree.Node).repeats
	if ast.Walk(&tree.Node, metering{repeats}); repeats {
		tree.Node = weighed(tree.Node)
	}
	ast.Walk(&tree.Node, exactness{})
	if _, err := checker.Check(tree, c.config); err != nil {
		return nil, err
	}
	if err := optimizer.Optimize(&tree.Node, c.config); err != nil {
		return nil, err
	}
	program, err := compiler.Compile(tree, c.config)
	if err != nil {
		return nil, err
	}
	machine := vm.VM{MemoryBudget: maxCost} // which refuses a range or a string before it is made
	var env map[string]any
	return func(r *record) (datum, error) {
		if quick != nil {
			if d, ok := quick(r); ok {
				return d, nil
			}
		}
		c.record = r
		result, err := machine.Run(program, env)
		if err != nil {
			return datum{}, plain(err)
		}
		return fromNative(result)
	}, nil
}
