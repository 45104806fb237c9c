package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// Cost is counted, not timed, so that a record which is replayed fails or passes as it did before.
const (
	// maxCost is for one expression on one record. A unit is an operation, an item or some bytes.
	maxCost      = 4_000_000
	bytesPerUnit = 8

	maxExpressionBytes = 64 << 10
	maxNodes           = 10_000
	maxPatternBytes    = 4096
)

var (
	errCost = fmt.Errorf("the expression costs more than %d units on this record", maxCost)
	errDeep = fmt.Errorf("a value nests more than %d levels deep", maxDepth)
)

// A meter counts what one evaluation has cost.
type meter struct {
	spent    int
	patterns map[string]pattern
}

func (m *meter) spend(units int) error {
	if m.spent += units; m.spent > maxCost {
		return errCost
	}
	return nil
}

// weigh charges for going through all of a value. Parts of it may be shared, so it can be
// far larger than the memory that it takes.
func (m *meter) weigh(value any, depth int) error {
	switch v := value.(type) {
	case nil, bool, int, float64:
		return m.spend(1)
	case string:
		return m.spend(1 + len(v)/bytesPerUnit)
	}
	err := m.spend(1)
	v := reflect.ValueOf(value)
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return m.spend(v.Len() / bytesPerUnit)
	case kind != reflect.Slice && kind != reflect.Map:
	case depth == maxDepth:
		return errDeep
	case kind == reflect.Map:
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = m.weigh(entry.Key().Interface(), depth); err == nil {
				err = m.weigh(entry.Value().Interface(), depth+1)
			}
		}
	case v.Type().Elem().Kind() == reflect.Int:
		// A range is made for nothing, but its numbers take memory in whatever is built from it.
		return m.spend(4 * v.Len())
	default:
		for i := 0; err == nil && i < v.Len(); i++ {
			err = m.weigh(v.Index(i).Interface(), depth+1)
		}
	}
	return err
}

// These are what [metering] calls. No expression can spell them.
const (
	weighFunction   = "weigh#"
	glanceFunction  = "glance#"
	spendFunction   = "spend#"
	matchesFunction = "matches#"
)

func (m *meter) functions() map[string]nativeFunction {
	return map[string]nativeFunction{
		weighFunction: func(args ...any) (any, error) { return args[0], m.weigh(args[0], 0) },
		// This is for what looks into an object, or at a list's length, without going through it.
		glanceFunction: func(args ...any) (any, error) {
			if kind := reflect.ValueOf(args[0]).Kind(); kind == reflect.Map || kind == reflect.Slice && !args[1].(bool) {
				return args[0], nil
			}
			return args[0], m.weigh(args[0], 0)
		},
		spendFunction:   func(args ...any) (any, error) { return args[0], m.spend(args[1].(int)) },
		matchesFunction: func(args ...any) (any, error) { return m.matches(args[0], args[1], args[2].(bool)) },
	}
}

type pattern struct {
	*regexp.Regexp
	states int
}

// matches charges for the worst case, in which each byte meets each of the pattern's states.
func (m *meter) matches(subject, source any, literal bool) (bool, error) {
	if subject == nil || source == nil {
		return false, nil
	}
	text, isText := subject.(string)
	written, isPattern := source.(string)
	if !isText || !isPattern {
		return false, errors.New("matches needs two strings")
	}
	p, err := m.pattern(written)
	if err != nil {
		return false, err
	}
	cost := 1 + p.states*len(text)/(2*bytesPerUnit)
	if !literal { // whether or not it was compiled this time, which depends on earlier records
		cost += p.states + 8*len(written)
	}
	if err := m.spend(cost); err != nil {
		return false, err
	}
	return p.MatchString(text), nil
}

func (m *meter) pattern(source string) (p pattern, err error) {
	const mostKept, mostStates = 100, 10_000
	if p, ok := m.patterns[source]; ok {
		return p, nil
	}
	errLarge := fmt.Errorf("a pattern may have %d bytes and %d states at most", maxPatternBytes, mostStates)
	if len(source) > maxPatternBytes {
		return p, errLarge
	}
	source = strings.Clone(source) // it may be borrowed from the record
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return p, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || len(program.Inst) > mostStates {
		return p, errLarge
	}
	if m.patterns == nil || len(m.patterns) == mostKept {
		m.patterns = map[string]pattern{}
	}
	p = pattern{regexp.MustCompile(source), len(program.Inst)}
	m.patterns[source] = p
	return p, nil
}

// A survey measures a syntax tree.
type survey struct {
	nodes, literalBytes int
	// repeats is set if a value may be gone through many times: in a loop, by a name from let, or
	// by a long chain of operators.
	repeats bool
}

func surveyOf(node *ast.Node) (s survey) {
	const longChain = 200
	ast.Walk(node, &s)
	s.repeats = s.repeats || s.nodes > longChain
	return s
}

func (s *survey) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.PredicateNode, *ast.VariableDeclaratorNode:
		s.repeats = true
	case *ast.StringNode:
		s.literalBytes += len(n.Value)
	}
	s.nodes++
}

// A pruner cuts down a tree that has too many nodes. The parser shares them, so that each
// level of (a ?: b) ?: c doubles a walk, and a walk cannot be stopped in any other way.
type pruner struct{ nodes int }

func (p *pruner) Visit(node *ast.Node) {
	if p.nodes++; p.nodes > maxNodes {
		*node = &ast.NilNode{}
	}
}

// metering rewrites a tree so that it pays for each turn of a loop, and for each value before
// something goes through it. Where nothing repeats, operators can cost only a small multiple of what
// was paid to read their values, so they are left alone and a plain expression runs as it was written.
type metering struct{ repeats bool }

func (m metering) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.PredicateNode:
		s := surveyOf(&n.Node)
		n.Node = call(spendFunction, n.Node, &ast.IntegerNode{Value: 1 + s.nodes/4 + s.literalBytes/bytesPerUnit})
	case *ast.BuiltinNode:
		m.arguments(n)
	case *ast.BinaryNode:
		switch {
		case n.Operator == "matches":
			ast.Patch(node, call(matchesFunction, n.Left, n.Right, &ast.BoolNode{Value: isLiteral(n.Right)}))
		case !m.repeats || slices.Contains([]string{"&&", "and", "||", "or", "??"}, n.Operator):
		case n.Operator == "in":
			n.Left, n.Right = weighed(n.Left), glanced(n.Right, true)
		case (n.Operator == "==" || n.Operator == "!=") && (isLiteral(n.Left) || isLiteral(n.Right)):
		default:
			n.Left, n.Right = weighed(n.Left), weighed(n.Right)
		}
	}
	if !m.repeats {
		return
	}
	switch n := (*node).(type) {
	case *ast.MemberNode:
		n.Property = weighed(n.Property)
	case *ast.PairNode:
		n.Key = weighed(n.Key)
	case *ast.SliceNode:
		n.Node = glanced(n.Node, false)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); !ok || !strings.HasSuffix(callee.Value, "#") {
			for i := range n.Arguments {
				n.Arguments[i] = weighed(n.Arguments[i])
			}
		}
	}
}

func (m metering) arguments(n *ast.BuiltinNode) {
	loops := slices.ContainsFunc(n.Arguments, func(argument ast.Node) bool {
		_, is := argument.(*ast.PredicateNode)
		return is
	})
	for i, argument := range n.Arguments {
		_, isPath := pathIndex(argument)
		switch predicate, isPredicate := argument.(*ast.PredicateNode); {
		case isPredicate && (n.Name == "sortBy" || n.Name == "groupBy"):
			predicate.Node = weighed(predicate.Node)
		case loops, isPath && !m.repeats:
		case i == 0 && slices.Contains([]string{"len", "first", "last", "get", "take", "type"}, n.Name):
			n.Arguments[i] = glanced(argument, false)
		default:
			n.Arguments[i] = weighed(argument)
		}
	}
}

func weighed(node ast.Node) ast.Node {
	if isLiteral(node) {
		return node
	}
	return call(weighFunction, node)
}

func glanced(node ast.Node, throughLists bool) ast.Node {
	if isLiteral(node) {
		return node
	}
	return call(glanceFunction, node, &ast.BoolNode{Value: throughLists})
}

func isLiteral(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.NilNode, *ast.BoolNode, *ast.IntegerNode, *ast.FloatNode, *ast.StringNode:
		return true
	case *ast.ArrayNode:
		return !slices.ContainsFunc(n.Nodes, func(item ast.Node) bool { return !isLiteral(item) })
	}
	return false
}
