package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/spelling"
)

// A binding is what a step gives those after it to see: an aggregate's fields or, with no
// fields, the one value that a join has found.
type binding struct {
	name   string
	fields []string
}

// width returns how many of a message's bound values are the binding's.
func (b binding) width() int { return max(1, len(b.fields)) }

// builtinNames are what every expression can see.
var builtinNames = []string{"key", "value", "headers", "time"}

// A path is a name followed by fields, such as value.customer.id.
type path []string

// readFunction is what a path is rewritten to call. No expression can spell it.
const readFunction = "read#"

// A pathFinder rewrites each path in a syntax tree as a call with its index.
type pathFinder struct {
	bindings []binding
	paths    []path
	// views has, for some of them, what stands between the path and the expression. It spares
	// decoding a whole object of which little is asked.
	views map[int]func(evaluator) evaluator
	err   error
}

func (f *pathFinder) known(name string) bool {
	return slices.Contains(builtinNames, name) || slices.ContainsFunc(f.bindings, func(b binding) bool { return b.name == name })
}

// Visit sees children before their parent, so a path grows a field at a time.
func (f *pathFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		if f.known(n.Name) {
			f.err = fmt.Errorf("let %s hides the pipeline's own %[1]s: choose another name", n.Name)
		}
	case *ast.IdentifierNode:
		if f.known(n.Value) {
			f.patch(node, path{n.Value})
		}
	case *ast.CallNode:
		if method, ok := n.Callee.(*ast.MemberNode); ok && method.Property.String() == `"Local"` {
			f.err = errors.New(`Local() differs between machines: name the zone, as in In(timezone("Europe/Paris"))`)
		}
	case *ast.BinaryNode:
		if _, isNil := n.Right.(*ast.NilNode); isNil && (n.Operator == "==" || n.Operator == "!=") {
			f.view(&n.Left, n.Left, presence)
		}
	case *ast.ChainNode:
		if m, ok := n.Node.(*ast.MemberNode); ok && m.Optional && !m.Method {
			if field, ok := m.Property.(*ast.StringNode); ok && field.Value != "" {
				of := f.pathOf(m.Node)
				f.view(node, m.Node, func(parent evaluator) evaluator { return optionalMember(parent, of, field.Value) })
			}
		}
	case *ast.MemberNode:
		index, isPath := pathIndex(n.Node)
		isPath = isPath && f.views[index] == nil
		if field, ok := n.Property.(*ast.StringNode); ok && isPath && field.Value != "" && !n.Optional && !n.Method {
			if len(f.paths[index]) > maxDepth {
				f.err = errDeep
				return
			}
			// The parser shares nodes, as in 0 < value.n < 9, so the shorter path must stay as it is.
			f.patch(node, append(slices.Clone(f.paths[index]), field.Value))
		}
	}
}

// pathOf returns nil unless node is a path with no view.
func (f *pathFinder) pathOf(node ast.Node) path {
	if index, ok := pathIndex(node); ok && f.views[index] == nil {
		return f.paths[index]
	}
	return nil
}

// view replaces node with a view of another, if that is a path.
func (f *pathFinder) view(node *ast.Node, of ast.Node, view func(evaluator) evaluator) {
	if p := f.pathOf(of); p != nil {
		f.views[len(f.paths)] = view
		f.patch(node, p)
	}
}

// presence gives true for anything but null.
func presence(of evaluator) evaluator {
	return func(r *record) (datum, error) {
		d, err := of(r)
		if d.kind != null {
			d = yes
		}
		return d, err
	}
}

// optionalMember reads a field of an object, or gives null for one of null.
func optionalMember(parent evaluator, parentPath path, field string) evaluator {
	whole := append(slices.Clip(parentPath), field)
	return func(r *record) (datum, error) {
		object, err := parent(r)
		if err != nil || object.kind == null {
			return object, err
		}
		return whole.follow(object, len(parentPath))
	}
}

func (f *pathFinder) patch(node *ast.Node, p path) {
	ast.Patch(node, call(readFunction, &ast.IntegerNode{Value: len(f.paths)}))
	f.paths = append(f.paths, p)
}

func call(function string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: arguments}
}

func pathIndex(node ast.Node) (int, bool) {
	if c, ok := node.(*ast.CallNode); ok {
		if callee, ok := c.Callee.(*ast.IdentifierNode); ok && callee.Value == readFunction {
			return c.Arguments[0].(*ast.IntegerNode).Value, true
		}
	}
	return 0, false
}

// compile returns the evaluator that reads p from a record.
func (p path) compile(bindings []binding, m *meter) (evaluator, error) {
	if p[0] == "value" { // most paths are, and it saves them a call
		return func(r *record) (datum, error) { return p.follow(jsonDatum(r.Value.json), 1) }, nil
	}
	root, used, err := p.root(bindings, m)
	if err != nil || used == len(p) {
		return root, err
	}
	return func(r *record) (datum, error) {
		d, err := root(r)
		if err != nil {
			return d, err
		}
		return p.follow(d, used)
	}, nil
}

// follow reads the rest of p from d, which its first names give. A field that is missing is null.
func (p path) follow(d datum, used int) (datum, error) {
	if d.kind == encoded && used < len(p) {
		found, followed := rawjson.Path(d.text, p[used:]...)
		d, used = jsonDatum(found), used+followed
	}
	if used < len(p) {
		return d, fmt.Errorf("%s is %s, so it has no field %q", strings.Join(p[:used], "."), d.describe(), p[used])
	}
	return d, nil
}

// root returns the evaluator of the first names of p, and how many it covers.
func (p path) root(bindings []binding, m *meter) (eval evaluator, used int, err error) {
	if len(p) > 1 && (p[0] == "key" || p[0] == "time") {
		return nil, 0, fmt.Errorf("%s has no field %q: key is a string, and time is a number of milliseconds", p[0], p[1])
	}
	switch p[0] {
	case "time":
		return func(r *record) (datum, error) { return intDatum(r.Time.UnixMilli()), nil }, 1, nil
	case "key":
		return func(r *record) (datum, error) {
			if r.NullKey {
				return datum{}, nil
			}
			return textDatum(r.Key), nil
		}, 1, nil
	case "headers":
		if len(p) > 1 {
			return func(r *record) (datum, error) { return header(r, p[1]), nil }, 2, nil
		}
		return func(r *record) (datum, error) {
			all := map[string]any{}
			for _, h := range r.Headers {
				if all[h.Key] = nil; h.Value != nil {
					all[h.Key] = string(h.Value)
				}
			}
			return fromNative(all)
		}, 1, nil
	}

	first := 0
	for bindings[0].name != p[0] {
		first, bindings = first+bindings[0].width(), bindings[1:]
	}
	fields := bindings[0].fields
	if fields == nil {
		return func(r *record) (datum, error) { return r.Value.bound[first], nil }, 1, nil
	}
	values := make([]evaluator, len(fields))
	for i := range fields {
		values[i] = func(r *record) (datum, error) { return r.Value.bound[first+i], nil }
	}
	if len(p) == 1 {
		return object(fields, values, m), 1, nil
	}
	if i := slices.Index(fields, p[1]); i >= 0 {
		return values[i], 2, nil
	}
	return nil, 0, fmt.Errorf("%s has no field %q%s; it has %s", p[0], p[1], spelling.Hint(p[1], fields), strings.Join(fields, ", "))
}

// header returns the last header of that name.
func header(r *record, name string) datum {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			if h.Value == nil {
				break
			}
			return textDatum(borrow(h.Value))
		}
	}
	return datum{}
}
