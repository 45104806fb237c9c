package pipeline

import (
	"fmt"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A dedupe is the step that passes on only the first record with each key or, if
// by is given, with each key and result of by.
type dedupe struct {
	name    string
	by      expression
	options []stores.Option
}

// An idCodec has by in its format, so that a job which identifies records in
// another way cannot take over the IDs that are stored.
type idCodec struct {
	keyCodec
	by string
}

func (c idCodec) Format() string { return "JSON of " + c.by }

func (idCodec) Show(data []byte) ([]byte, error) { return data, nil }

func (d dedupe) setup(s *topology.Scope[string, message]) topology.Handler[string, message] {
	if d.by.source == "" {
		seen := stores.NewValue(s.State, d.name, codec.String, d.options...)
		return func(r record) error {
			if _, ok := seen.Get(); !ok {
				seen.Set("")
				s.Emit(r.Value)
			}
			return nil
		}
	}
	seen := stores.NewMap(s.State, d.name, idCodec{by: d.by.canonical}, codec.String, d.options...)
	var buf []byte
	return evaluating(d.by, func(*topology.Scope[string, message]) func(*record, datum) error {
		return func(r *record, id datum) (err error) {
			if buf, err = id.appendCanonical(buf[:0]); err != nil {
				return fmt.Errorf("by: %w", err)
			}
			if !seen.Contains(borrow(buf)) {
				seen.Put(borrow(buf), "")
				s.Emit(r.Value)
			}
			return nil
		}
	})(s)
}
