package pipeline

import (
	"errors"
	"fmt"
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
// Every operator and function is left to expr.
type compilation struct {
	config *conf.Config
	source file.Source
	paths  []evaluator
	record *record // the one being evaluated
	typ    reflect.Kind
}

func (e *expression) compile() (evaluator, error) {
	c := &compilation{config: conf.CreateNew()}
	options := []expr.Option{
		expr.Env(map[string]any{}),
		expr.DisableBuiltin("now"), // a record must give the same result when it is replayed
		expr.Function(readFunction, func(args ...any) (any, error) {
			d, err := c.paths[args[0].(int)](c.record)
			return d.native(), err
		}),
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
	c.source, e.canonical = tree.Source, tree.Node.String()
	finder := &pathFinder{bindings: e.bindings}
	ast.Walk(&tree.Node, finder)
	if finder.err != nil {
		return nil, finder.err
	}
	for _, p := range finder.paths {
		eval, err := p.compile(e.bindings)
		if err != nil {
			return nil, err
		}
		c.paths = append(c.paths, eval)
	}
	eval, err := c.node(tree.Node)
	if e.typ = c.typ; err != nil && strings.Contains(err.Error(), "unknown name") {
		names := slices.Clone(builtinNames)
		for _, b := range e.bindings {
			names = append(names, b.name)
		}
		return nil, fmt.Errorf("%w; this step sees %s", plain(err), strings.Join(names, ", "))
	}
	return eval, err
}

func (c *compilation) node(node ast.Node) (evaluator, error) {
	if i, ok := pathIndex(node); ok {
		c.typ = reflect.Interface
		return c.paths[i], nil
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
	return object(names, values), nil
}

// object writes a JSON object with its fields in the order given.
func object(names []string, values []evaluator) evaluator {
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
	// The first check saw the operators as they were written, for better errors.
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
	var machine vm.VM
	var env map[string]any
	return func(r *record) (datum, error) {
		c.record = r
		result, err := machine.Run(program, env)
		if err != nil {
			return datum{}, plain(err)
		}
		return fromNative(result)
	}, nil
}
