// Package pipeline compiles the stock service's YAML into an ordinary topology.
package pipeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/caarlos0/env/v11"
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
	clock, timed := r.expression(source["time"], "time")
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
	in := topology.NewTopic(input, keyCodec{}, messageCodec{})
	if timed {
		in = in.TimeFrom(eventTime(clock))
	}
	stream := topology.Source(t, in)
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
	states   []string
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
		r.refuse(n, "%s: %v%s", what, err, commentHint(n))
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
		case "dedupe":
			s.setup = r.dedupe(body).setup
		default:
			r.refuse(pairs[0].key, "there is no step %q; the steps are filter, map, aggregate and dedupe", pairs[0].key.Value)
		}
		steps = append(steps, s)
	}
	return steps
}
