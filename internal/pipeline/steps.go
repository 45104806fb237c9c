package pipeline

import (
	"fmt"
	"strings"
	"sync"

	"github.com/weir/weir/topology"
)

// evaluating returns a setup function whose handler passes each record, with the
// result of e, to then.
func evaluating(e expression, then func(*topology.Scope[string, message]) func(*record, datum) error) func(*topology.Scope[string, message]) topology.Handler[string, message] {
	return func(s *topology.Scope[string, message]) topology.Handler[string, message] {
		eval, handle, current := e.evaluator(), then(s), new(record)
		return func(r record) error {
			*current = r
			d, err := eval(current)
			if err != nil {
				return err
			}
			return handle(current, d)
		}
	}
}

func deciding(passed, failed func(message)) func(*record, datum) error {
	return func(r *record, d datum) error {
		switch {
		case d.isTrue():
			passed(r.Value)
		case d.isBool():
			failed(r.Value)
		default:
			return fmt.Errorf("the result must be true or false, but is %s", d.describe())
		}
		return nil
	}
}

func filtering(s *topology.Scope[string, message]) func(*record, datum) error {
	return deciding(s.Emit, func(message) {})
}

// sorting sends what passes a test to side, and the rest on.
func sorting(side *stream) func(*topology.Scope[string, message]) func(*record, datum) error {
	return func(s *topology.Scope[string, message]) func(*record, datum) error {
		return deciding(topology.EmitTo(s, side), s.Emit)
	}
}

func mapping(s *topology.Scope[string, message]) func(*record, datum) error {
	var buf []byte
	return func(r *record, d datum) (err error) {
		out := message{bound: r.Value.bound}
		switch {
		case d.kind == encoded:
			out.json = d.text
		case d.kind == null && r.Value.json == "":
			// A tombstone stays one. A missing field must not make one, which would delete.
		default:
			if buf, err = d.appendJSON(buf[:0]); err != nil {
				return err
			}
			out.json = borrow(buf)
		}
		s.Emit(out)
		return nil
	}
}

// shared returns a function that all tasks may call to evaluate e.
func shared(e expression) func(record) (datum, error) {
	type reader struct {
		eval    evaluator
		current record
	}
	readers := sync.Pool{New: func() any { return &reader{eval: e.evaluator()} }}
	return func(r record) (datum, error) {
		reader := readers.Get().(*reader)
		defer readers.Put(reader)
		reader.current = r
		d, err := reader.eval(&reader.current)
		reader.current = record{}
		// Only an object can be in the evaluator's own buffer.
		if d.kind == encoded && d.text[0] == '{' {
			d.text = strings.Clone(d.text)
		}
		return d, err
	}
}

// textOf returns a function that gives e as a key or a name: a string as it is, and anything
// else as JSON.
func textOf(e expression) func(record) (string, error) {
	eval := shared(e)
	return func(r record) (string, error) {
		d, err := eval(r)
		var key string
		if err == nil {
			key, err = d.asKey()
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", e.source, err)
		}
		return key, nil
	}
}
