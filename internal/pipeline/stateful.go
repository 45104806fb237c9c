package pipeline

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/xhit/go-str2duration/v2"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/stores"
)

// This file reads the settings of the steps that keep state.

var stateName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,99}$`)

// name reads the name that every such step has.
func (r *reader) name(settings map[string]*yaml.Node) string {
	name, ok := r.text(settings["name"], "name")
	switch {
	case !ok:
	case !stateName.MatchString(name):
		r.refuse(settings["name"], "expressions may use the name %q, so it must be up to 100 ASCII letters, digits and '_', starting with a letter", name)
	case slices.Contains(builtinNames, name) || slices.Contains(r.states, name) || !isIdentifier(name):
		r.refuse(settings["name"], "the name %q is taken: choose another", name)
	}
	r.states = append(r.states, name)
	return name
}

// duration reads one that is no less than least. It is zero if there is none.
func (r *reader) duration(n *yaml.Node, what string, least time.Duration) time.Duration {
	text, ok := r.text(n, what)
	if !ok {
		return 0
	}
	// 1M could be a minute or a month.
	d, err := str2duration.ParseDuration(strings.NewReplacer(" ", "", "W", "w", "D", "d", "H", "h", "S", "s").Replace(text))
	if err != nil || d < least || d%time.Millisecond != 0 {
		kind := map[time.Duration]string{time.Millisecond: "positive ", 0: "positive or zero "}[least]
		r.refuse(n, "%s: %q is not a %sduration in ms, s, m (minutes), h, d or w, such as 90s or 7d", what, text, kind)
		return max(least, time.Millisecond)
	}
	return d
}

// anySign is the least of a duration that may be negative.
const anySign = time.Duration(math.MinInt64)

func (r *reader) ttl(n *yaml.Node) []stores.Option {
	if n == nil {
		return nil
	}
	return []stores.Option{stores.TTL(r.duration(n, "ttl", time.Millisecond))}
}

func (r *reader) dedupe(f flow, n *yaml.Node, label string) flow {
	settings := r.settings(n, "dedupe", []string{"name"}, "by", "ttl")
	d := dedupe{name: r.name(settings), options: r.ttl(settings["ttl"])}
	d.by, _ = r.expression(f, settings["by"], "by")
	return f.gather(d.name).process(label, d.setup)
}

func (r *reader) fields(f flow, n *yaml.Node) (fields []field, names []string) {
	pairs := r.pairs(n, "fields")
	if len(pairs) > maxFields {
		r.refuse(n, "a step may have %d fields at most", maxFields)
		pairs = nil
	}
	for _, p := range pairs {
		fields, names = append(fields, r.field(f, p)), append(names, p.key.Value)
	}
	return fields, names
}

func (r *reader) aggregate(f flow, n *yaml.Node, label string) flow {
	settings := r.settings(n, "aggregate", []string{"name", "fields"}, "only_changed", "ttl")
	a := aggregate{name: r.name(settings), options: r.ttl(settings["ttl"])}
	b := binding{name: a.name}
	a.fields, b.fields = r.fields(f, settings["fields"])
	watched := list(settings["only_changed"])
	if n := settings["only_changed"]; n != nil && len(watched) == 0 {
		r.refuse(n, "only_changed must name at least one field")
	}
	for _, item := range watched {
		field, ok := r.text(item, "only_changed")
		if i := slices.Index(b.fields, field); i >= 0 {
			a.fields[i].watched = true
		} else if ok {
			r.refuse(item, "only_changed takes a field or a [list, of, fields], and %q is not one of %s%s", field, strings.Join(b.fields, ", "), spelling.Hint(field, b.fields))
		}
	}
	return f.gather(a.name).process(label, a.setup).bind(b)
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

func functionHint(source string) string {
	name, _, _ := strings.Cut(strings.ToLower(source), "(")
	switch name = strings.TrimSpace(name); {
	case slices.Contains(functionNames, name):
		return ""
	case name == "mean" || name == "average":
		name = "avg"
	case name == "minimum" || name == "maximum":
		name = name[:3]
	}
	return spelling.Hint(name, functionNames)
}

func (r *reader) field(in flow, p pair) field {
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
		r.refuse(p.value, "%s must be one call of %s, as in sum(value.n)%s%s", what, strings.Join(functionNames[:fnEarliest], ", "), functionHint(source), commentHint(p.value))
	case f.function == fnCount:
		if parts[2] != "" && parts[2] != "*" {
			r.refuse(p.value, "%s: count takes no argument; to count some records, write 'sum(condition ? 1 : 0)'", what)
		}
	case parts[2] == "":
		r.refuse(p.value, "%s: %s needs an argument, as in %[2]s(value.n)", what, parts[1])
	default:
		if f.argument, err = newExpression(parts[2], in.bindings); err != nil {
			r.refuse(p.value, "%s: in the argument %q: %v", what, parts[2], err)
		}
	}
	return f
}
