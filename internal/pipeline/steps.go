package pipeline

import (
	"fmt"
	"strings"
	"sync"
	"time"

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

func deciding(yes, no func(message)) func(*record, datum) error {
	return func(r *record, d datum) error {
		switch d {
		case jsonDatum("true"):
			yes(r.Value)
		case jsonDatum("false"):
			no(r.Value)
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
		if d = d.scalar(); err == nil && d.kind != text {
			var spelt []byte
			spelt, err = d.appendCanonical(nil)
			d.text = borrow(spelt)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", e.source, err)
		}
		return d.text, nil
	}
}

// eventTime returns a function that all tasks may call to read a record's time.
func eventTime(e expression) func(record) (time.Time, error) {
	eval := shared(e)
	return func(r record) (time.Time, error) {
		d, err := eval(r)
		switch d = d.scalar(); {
		case err != nil:
			return time.Time{}, err
		case d.kind == integer:
			return time.UnixMilli(int64(d.bits)), nil
		case d.kind == text:
			at, err := time.Parse(time.RFC3339, d.text)
			if err != nil {
				return at, fmt.Errorf("%s is not in RFC 3339, as in 2027-01-02T15:04:05Z: %w", e.source, err)
			}
			return at, nil
		}
		return time.Time{}, fmt.Errorf("%s must be whole milliseconds since 1970 or an RFC 3339 string, but is %s", e.source, d.describe())
	}
}
