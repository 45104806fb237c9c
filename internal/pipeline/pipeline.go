// Package pipeline compiles the stock service's YAML into an ordinary topology.
package pipeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/topology"
)

const (
	maxBytes  = 1 << 20
	maxSteps  = 200
	maxFields = 1000
)

// FromEnv compiles the pipeline in WEIR_PIPELINE or WEIR_PIPELINE_FILE.
func FromEnv() (*topology.Topology, error) {
	settings, err := env.ParseAs[struct {
		Inline string `env:"WEIR_PIPELINE"`
		File   string `env:"WEIR_PIPELINE_FILE"`
	}]()
	inline, path := strings.TrimSpace(settings.Inline) != "", strings.TrimSpace(settings.File)
	switch {
	case err != nil:
		return nil, err
	case inline && path != "":
		return nil, errors.New("WEIR_PIPELINE and WEIR_PIPELINE_FILE: set only one")
	case inline:
		return Compile("WEIR_PIPELINE", []byte(settings.Inline))
	case path == "":
		return nil, errors.New("WEIR_PIPELINE or WEIR_PIPELINE_FILE: one is required, with the job's YAML or its path")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("WEIR_PIPELINE_FILE: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("WEIR_PIPELINE_FILE: %w", err)
	}
	return Compile(path, data)
}

// Compile returns the topology of a pipeline, or all of its mistakes, each with
// origin and its line. The topology has no name.
func Compile(origin string, data []byte) (*topology.Topology, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: a pipeline may take %d MiB at most", origin, maxBytes>>20)
	}
	doc, err := parseDocument(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	r := &reader{document: doc}
	top := r.settings(doc.root, "the pipeline", []string{"source", "sink"}, "steps")

	source := r.settings(top["source"], "source", []string{"topic"}, "time")
	var options []topology.SourceOption[string, message]
	if e, ok := r.expression(source["time"], "time"); ok {
		options = append(options, topology.TimeFrom(eventTime(e)))
	}
	input := r.topic(source["topic"])
	steps := r.steps(top["steps"])
	sink := r.settings(top["sink"], "sink", []string{"topic"})
	output := r.topic(sink["topic"])
	if input != "" && output == input {
		r.refuse(sink["topic"], "the sink is the source, so records would go round for ever")
	}
	if err := r.err(origin); err != nil {
		return nil, err
	}

	t := topology.New("")
	stream := topology.Source(t, topology.NewTopic(input, keyCodec{}, messageCodec{}), options...)
	for _, s := range steps {
		stream = topology.Process(stream, s.name, s.setup)
	}
	stream.Sink(topology.NewTopic(output, keyCodec{}, messageCodec{}))
	return t, nil
}

// A reader goes through a pipeline from its source to its sink.
type reader struct {
	*document
	bindings []binding // of the aggregates so far
}

func (r *reader) topic(n *yaml.Node) string {
	name, ok := r.text(n, "topic")
	if err := topology.CheckTopicName(name); ok && err != nil {
		r.refuse(n, "%v", err)
	}
	return name
}

func (r *reader) expression(n *yaml.Node, what string) (expression, bool) {
	source, ok := r.text(n, what)
	if !ok {
		return expression{}, false
	}
	e, err := newExpression(source, r.bindings)
	if err != nil {
		r.refuse(n, "%s: %v", what, err)
	}
	return e, err == nil
}

func (r *reader) steps(n *yaml.Node) []step {
	items := list(n)
	if len(items) > maxSteps {
		r.refuse(n, "a pipeline may have %d steps at most", maxSteps)
		return nil
	}
	var steps []step
	for _, item := range items {
		pairs := r.pairs(item, "a step")
		if len(pairs) > 1 {
			r.refuse(pairs[1].key, "a step has one name, but %q follows %q: start it with a dash, or indent it further", pairs[1].key.Value, pairs[0].key.Value)
		}
		if len(pairs) != 1 {
			continue
		}
		kind, body := strings.ToLower(pairs[0].key.Value), pairs[0].value
		s := step{name: fmt.Sprintf("%s at line %d", kind, pairs[0].key.Line)}
		switch kind {
		case "filter":
			e, ok := r.expression(body, kind)
			if ok && e.typ != reflect.Bool && e.typ != reflect.Interface {
				r.refuse(body, "filter: the result must be true or false, but its type is %s", e.typ)
			}
			s.setup = evaluating(e, filtering)
		case "map":
			e, _ := r.expression(body, kind)
			s.setup = evaluating(e, mapping)
		case "aggregate":
			s.setup = r.aggregate(body).setup
		default:
			r.refuse(pairs[0].key, "there is no step %q; the steps are filter, map and aggregate", pairs[0].key.Value)
		}
		steps = append(steps, s)
	}
	return steps
}

var aggregateName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,99}$`)

func (r *reader) aggregate(n *yaml.Node) aggregate {
	settings := r.settings(n, "aggregate", []string{"name", "fields"}, "only_changed")
	name, ok := r.text(settings["name"], "name")
	switch {
	case !ok:
	case !aggregateName.MatchString(name):
		r.refuse(settings["name"], "expressions use the name %q, so it must be up to 100 ASCII letters, digits and '_', starting with a letter", name)
	case (&pathFinder{bindings: r.bindings}).known(name) || !isIdentifier(name):
		r.refuse(settings["name"], "the name %q is taken: choose another", name)
	}

	a, b := aggregate{name: name}, binding{name: name}
	pairs := r.pairs(settings["fields"], "fields")
	if len(pairs) > maxFields {
		r.refuse(settings["fields"], "an aggregate may have %d fields at most", maxFields)
		pairs = nil
	}
	for _, p := range pairs {
		a.fields, b.fields = append(a.fields, r.field(p)), append(b.fields, p.key.Value)
	}
	watched := list(settings["only_changed"])
	if n := settings["only_changed"]; n != nil && len(watched) == 0 {
		r.refuse(n, "only_changed must name at least one field")
	}
	for _, item := range watched {
		field, ok := r.text(item, "only_changed")
		if i := slices.Index(b.fields, field); i >= 0 {
			a.fields[i].watched = true
		} else if ok {
			r.refuse(item, "only_changed takes a field or a [list, of, fields], and %q is not one of %s", field, strings.Join(b.fields, ", "))
		}
	}
	r.bindings = append(r.bindings, b)
	return a
}

// isIdentifier is false for the words that expr keeps for itself.
func isIdentifier(name string) bool {
	tree, err := parser.Parse(name)
	if err != nil {
		return false
	}
	_, ok := tree.Node.(*ast.IdentifierNode)
	return ok
}

var functionCall = regexp.MustCompile(`(?s)^(\w+)\s*\(\s*(.*?)\s*\)$`)

func (r *reader) field(p pair) field {
	f, what := field{name: p.key.Value}, fmt.Sprintf("field %q", p.key.Value)
	if f.name == "" || len(f.name) > 255 {
		r.refuse(p.key, "a field's name takes 1 to 255 bytes")
	}
	source, ok := r.text(p.value, what)
	if !ok {
		return f
	}
	index, parts := -1, functionCall.FindStringSubmatch(source)
	if parts != nil {
		index = slices.Index(functionNames, strings.ToLower(parts[1]))
	}
	var err error
	switch f.function = function(index); {
	case index < 0:
		r.refuse(p.value, "%s must be one call of %s, as in sum(value.n)", what, strings.Join(functionNames, ", "))
	case f.function == fnCount:
		if parts[2] != "" && parts[2] != "*" {
			r.refuse(p.value, "%s: count takes no argument; to count some records, write 'sum(condition ? 1 : 0)'", what)
		}
	case parts[2] == "":
		r.refuse(p.value, "%s: %s needs an argument, as in %[2]s(value.n)", what, parts[1])
	default:
		if f.argument, err = newExpression(parts[2], r.bindings); err != nil {
			r.refuse(p.value, "%s: in the argument %q: %v", what, parts[2], err)
		}
	}
	return f
}
