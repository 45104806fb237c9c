package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/topology"
)

// A reader goes through a pipeline from its source to its sink, and builds the job as it goes.
// That is thrown away if there were mistakes.
type reader struct {
	*document
	job            *topology.Topology
	states, inputs []string
	outputs        []*yaml.Node
	steps          int
	registry       *registry.Client // nil until a topic needs it
}

type topic = topology.Topic[string, message]

func (r *reader) topic(settings map[string]*yaml.Node, sink bool) topic {
	name, ok := r.text(settings["topic"], "topic")
	if err := topology.CheckTopicName(name); ok && err != nil {
		r.refuse(settings["topic"], "%v", err)
	}
	return topology.NewTopic(name, r.keyCodec(settings, name, sink), r.valueCodec(settings, name, sink))
}

func (r *reader) output(settings map[string]*yaml.Node) topic {
	if n := settings["topic"]; n != nil {
		r.outputs = append(r.outputs, resolve(n))
	}
	return r.topic(settings, true)
}

// namedOutput reads a topic that is given by its name, with the formats in usual, or with
// settings of its own.
func (r *reader) namedOutput(n *yaml.Node, what string, usual map[string]*yaml.Node) topic {
	if resolve(n).Kind == yaml.MappingNode {
		return r.output(r.settings(n, what, []string{"topic"}, withFormats()...))
	}
	settings := map[string]*yaml.Node{"topic": n}
	maps.Copy(settings, usual)
	return r.output(settings)
}

// input reads the settings of a topic that is shared out between tasks.
func (r *reader) input(settings map[string]*yaml.Node) topic {
	in := r.topic(settings, false)
	if in.Name() != "" && slices.Contains(r.inputs, in.Name()) {
		r.refuse(settings["topic"], "topic %q is read twice: read it once, and use branch", in.Name())
	}
	r.inputs = append(r.inputs, in.Name())
	if clock, ok := r.expression(flow{}, settings["time"], "time"); ok {
		in = in.TimeFrom(eventTime(clock))
	}
	if r.flag(settings["murmur2"], "murmur2") {
		if in = in.Murmur2(); hasRegistryKeys(settings) {
			r.refuse(settings["murmur2"], "murmur2 places a key by its bytes, which change with its schema's ID: leave it out")
		}
	}
	if n := settings["idle_after"]; n != nil && strings.EqualFold(strings.TrimSpace(resolve(n).Value), "never") {
		in = in.IdleAfter(topology.Never)
	} else if n != nil {
		idle := r.duration(n, "idle_after", 0)
		if in = in.IdleAfter(idle); idle > time.Hour {
			r.refuse(n, "idle_after must be an hour at most, or never")
		}
	}
	return in.OutOfOrder(r.duration(settings["out_of_order"], "out_of_order", 0))
}

func (r *reader) expression(f flow, n *yaml.Node, what string) (expression, bool) {
	source, ok := r.text(n, what)
	if !ok {
		return expression{}, false
	}
	e, err := newExpression(source, f.bindings)
	if err != nil {
		r.refuse(n, "%s: %v%s", what, err, commentHint(n))
	}
	return e, err == nil
}

func (r *reader) test(f flow, n *yaml.Node, what string) expression {
	e, ok := r.expression(f, n, what)
	if ok && e.typ != reflect.Bool && e.typ != reflect.Interface {
		r.refuse(n, "%s: the result must be true or false, but its type is %s", what, e.typ)
	}
	return e
}

// flowOf reads a source and the steps after it.
func (r *reader) flowOf(settings map[string]*yaml.Node) flow {
	source := r.settings(settings["source"], "source", []string{"topic"}, withFormats("time", "out_of_order", "idle_after", "murmur2")...)
	first := part{stream: topology.Source(r.job, r.input(source)), keyedBy: ownKey}
	if hasRegistryKeys(source) {
		// One key has other bytes, and so another partition, under each schema ID.
		first.keyedBy, first.moved = r.keyShape(source), true
	}
	return r.follow(flow{parts: []part{first}}, settings["steps"])
}

func routes(sink *yaml.Node) bool {
	for i := 0; i < len(sink.Content); i += 2 {
		if key := strings.ToLower(sink.Content[i].Value); key == "route" || key == "topics" {
			return true
		}
	}
	return false
}

func (r *reader) sink(f flow, n *yaml.Node) {
	if n = resolve(n); n != nil && routes(n) {
		settings := r.settings(n, "a sink that routes", []string{"route", "topics"}, withFormats()...)
		route, _ := r.expression(f, settings["route"], "route")
		var topics []topic
		for _, item := range list(settings["topics"]) {
			topics = append(topics, r.namedOutput(item, "a topic", settings))
		}
		for _, p := range f.parts {
			p.Route(textOf(route), topics...)
		}
		return
	}
	out := r.output(r.settings(n, "sink", []string{"topic"}, withFormats()...))
	for _, p := range f.parts {
		p.Sink(out)
	}
}

const stepNames = "filter, map, key_by, aggregate, dedupe, window, join, table, lookup, merge and branch"

// follow reads a list of steps.
func (r *reader) follow(f flow, n *yaml.Node) flow {
	for _, item := range list(n) {
		// This also ends a step that has itself for an alias.
		if r.steps++; r.steps == maxSteps+1 {
			r.refuse(n, "a pipeline may have %d steps at most", maxSteps)
		}
		if r.steps > maxSteps {
			return f
		}
		pairs := r.pairs(item, "a step")
		if len(pairs) > 1 {
			r.refuse(pairs[1].key, "a step has one name, but %q follows %q: start it with a dash, or indent it further", pairs[1].key.Value, pairs[0].key.Value)
		}
		if len(pairs) == 1 {
			f = r.step(f, pairs[0])
		}
	}
	return f
}

func (r *reader) step(f flow, p pair) flow {
	kind, body := strings.ToLower(p.key.Value), p.value
	label := fmt.Sprintf("%s at line %d", kind, p.key.Line)
	if slices.Contains([]string{"aggregate", "dedupe", "window", "join", "table"}, kind) {
		r.requireKeyShapes(f, p.key)
	}
	switch kind {
	case "filter":
		return f.process(label, evaluating(r.test(f, body, kind), filtering))
	case "map":
		e, _ := r.expression(f, body, kind)
		return f.process(label, evaluating(e, mapping))
	case "key_by":
		e, _ := r.expression(f, body, kind)
		return f.keyBy(e)
	case "aggregate":
		return r.aggregate(f, body, label)
	case "dedupe":
		return r.dedupe(f, body, label)
	case "window":
		return r.window(f, body)
	case "join":
		return r.join(f, body)
	case "table":
		return r.table(f, body)
	case "lookup":
		return r.lookup(f, body)
	case "merge":
		other := r.flowOf(r.settings(body, kind, []string{"source"}, "steps"))
		return flow{parts: slices.Concat(f.unbind().parts, other.unbind().parts), unclosed: cmp.Or(f.unclosed, other.unclosed)}
	case "branch":
		settings := r.settings(body, kind, []string{"when", "sink"}, "steps")
		when, taken := r.test(f, settings["when"], "when"), f
		taken.parts = nil
		f = f.each(func(p part) part {
			side := topology.Side[message](p.stream)
			taken.parts = append(taken.parts, part{side, p.keyedBy, p.moved})
			p.stream = topology.Process(p.stream, label, evaluating(when, sorting(side)))
			return p
		})
		r.sink(r.follow(taken, settings["steps"]), settings["sink"])
	default:
		r.refuse(p.key, "there is no step %q%s; the steps are %s", p.key.Value, stepHint(kind), stepNames)
	}
	return f
}
