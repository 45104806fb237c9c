package pipeline

import (
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/topology"
)

// A step is a process function with a name for its errors.
type step struct {
	name  string
	setup func(*topology.Scope[string, message]) topology.Handler[string, message]
}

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

func filtering(s *topology.Scope[string, message]) func(*record, datum) error {
	return func(r *record, d datum) error {
		switch d {
		case jsonDatum("true"):
			s.Emit(r.Value)
		case jsonDatum("false"):
		default:
			return fmt.Errorf("the result must be true or false, but is %s", d.describe())
		}
		return nil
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

// eventTime returns a function that all tasks may call to read a record's time.
func eventTime(e expression) func(record) (time.Time, error) {
	type reader struct {
		eval    evaluator
		current record
	}
	readers := sync.Pool{New: func() any { return &reader{eval: e.evaluator()} }}
	return func(r record) (time.Time, error) {
		reader := readers.Get().(*reader)
		defer readers.Put(reader)
		reader.current = r
		d, err := reader.eval(&reader.current)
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
