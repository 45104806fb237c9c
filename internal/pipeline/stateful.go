package pipeline

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/xhit/go-str2duration/v2"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/stores"
)

// This file reads the settings of the steps that keep state.

var stateName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,99}$`)

// state reads the settings that every such step has.
func (r *reader) state(settings map[string]*yaml.Node) (name string, options []stores.Option) {
	name, ok := r.text(settings["name"], "name")
	switch {
	case !ok:
	case !stateName.MatchString(name):
		r.refuse(settings["name"], "expressions may use the name %q, so it must be up to 100 ASCII letters, digits and '_', starting with a letter", name)
	case slices.Contains(builtinNames, name) || slices.Contains(r.states, name) || !isIdentifier(name):
		r.refuse(settings["name"], "the name %q is taken: choose another", name)
	}
	r.states = append(r.states, name)

	if text, ok := r.text(settings["ttl"], "ttl"); ok {
		// 1M could be a minute or a month.
		ttl, err := str2duration.ParseDuration(strings.NewReplacer(" ", "", "W", "w", "D", "d", "H", "h", "S", "s").Replace(text))
		if err != nil || ttl < time.Millisecond {
			r.refuse(settings["ttl"], "ttl: %q is not a positive duration in ms, s, m (minutes), h, d or w, such as 90s or 7d", text)
		}
		options = append(options, stores.TTL(ttl))
	}
	return name, options
}

func (r *reader) dedupe(n *yaml.Node) dedupe {
	settings := r.settings(n, "dedupe", []string{"name"}, "by", "ttl")
	var d dedupe
	d.name, d.options = r.state(settings)
	d.by, _ = r.expression(settings["by"], "by")
	return d
}

func (r *reader) aggregate(n *yaml.Node) aggregate {
	settings := r.settings(n, "aggregate", []string{"name", "fields"}, "only_changed", "ttl")
	var a aggregate
	a.name, a.options = r.state(settings)
	b := binding{name: a.name}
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

func parses(source string) bool {
	_, err := parser.Parse(source)
	return err == nil
}

var (
	functionCall = regexp.MustCompile(`(?s)^(\w+)\s*\(\s*(.*?)\s*\)$`)
	closesFirst  = regexp.MustCompile(`^[^(]*\)`)
)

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
	// In sum(a) / count(), what looks like the argument closes before it opens.
	if parts != nil && (parses(parts[2]) || !closesFirst.MatchString(parts[2])) {
		index = slices.Index(functionNames, strings.ToLower(parts[1]))
	}
	var err error
	switch f.function = function(index); {
	case index < 0:
		r.refuse(p.value, "%s must be one call of %s, as in sum(value.n)%s", what, strings.Join(functionNames, ", "), commentHint(p.value))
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
