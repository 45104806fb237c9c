package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/topology"
)

// windows reads which windows a step has.
func (r *reader) windows(n *yaml.Node, settings map[string]*yaml.Node) (windows topology.Windows) {
	positive := func(name string) time.Duration { return r.duration(settings[name], name, time.Millisecond) }
	tumbling, sliding, slide, session := positive("tumbling"), positive("sliding"), positive("slide"), positive("session")
	switch {
	case tumbling > 0 && sliding+slide+session == 0:
		windows = topology.Tumbling(tumbling)
	case sliding > 0 && slide > 0 && tumbling+session == 0:
		windows = topology.Sliding(sliding, slide)
	case session > 0 && tumbling+sliding+slide == 0:
		windows = topology.Sessions(session)
	case len(settings) == 0:
		return topology.Tumbling(time.Second)
	default:
		r.refuse(n, "a window needs one of tumbling, sliding with slide, and session")
		return topology.Tumbling(time.Second)
	}
	windows = windows.Offset(r.duration(settings["offset"], "offset", anySign)).
		AllowedLateness(r.duration(settings["allowed_lateness"], "allowed_lateness", 0)).EarlyEvery(positive("early"))
	if err := windows.Check(); err != nil {
		r.refuse(n, "%v", err)
	}
	return windows
}

func (r *reader) window(f flow, n *yaml.Node) flow {
	settings := r.settings(n, "window", []string{"name", "fields"}, "tumbling", "sliding", "slide", "session", "offset", "allowed_lateness", "early", "late")
	name, windows := r.name(settings), r.windows(n, settings)
	fields, names := r.fields(f, settings["fields"])
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "window_") }) {
		r.refuse(settings["fields"], "names that start with window_ are kept for the window itself")
	}
	names = append(names, "window_start", "window_end")
	if settings["early"] != nil || settings["allowed_lateness"] != nil {
		names = append(names, "window_timing")
	}

	if f = f.gather(name); !f.rekeyed {
		f.unclosed = name
	} else if f.unclosed != "" {
		r.refuse(n, "one quiet partition would keep window %q open, and this one waiting for it: put the step \"key_by: key\" before that one", f.unclosed)
	}
	results, late := topology.Window(f.parts[0].stream, name, windows, aggregator(fields))
	if settings["late"] != nil {
		late.Sink(r.namedOutput(settings["late"], "late", nil))
	}
	f.bindings = nil
	return f.with(topology.Process(results, name, func(s *topology.Scope[string, message]) topology.Handler[string, topology.Windowed[[]cell]] {
		var values []datum
		var buf []byte
		return func(r topology.Record[string, topology.Windowed[[]cell]]) (err error) {
			w := r.Value
			values = append(appendResults(values[:0], fields, w.Value), intDatum(w.Start.UnixMilli()), intDatum(w.End.UnixMilli()), textDatum(string(w.Timing)))
			if buf, err = appendObject(buf[:0], names, values); err == nil {
				s.Emit(message{json: borrow(buf)})
			}
			return err
		}
	}))
}

func aggregator(fields []field) topology.Aggregator[string, message, []cell] {
	arguments := make([]func(record) (datum, error), len(fields))
	for i := range fields {
		f := &fields[i]
		if f.function == fnFirst || f.function == fnLast {
			f.function += fnEarliest - fnFirst
		}
		if arguments[i] = func(record) (datum, error) { return datum{}, nil }; f.function != fnCount {
			arguments[i] = shared(f.argument)
		}
	}
	return topology.Aggregator[string, message, []cell]{
		Codec: &cellCodec{fields: fields},
		Add: func(cells []cell, r record) ([]cell, error) {
			if cells == nil {
				cells = make([]cell, len(fields))
			}
			for i := range fields {
				d, err := arguments[i](r)
				if err == nil {
					cells[i], err = fields[i].function.merge(cells[i], fields[i].function.single(d, r.Time))
				}
				if err != nil {
					return nil, fmt.Errorf("field %q: %w", fields[i].name, err)
				}
			}
			return cells, nil
		},
		Merge: func(earlier, later []cell) (_ []cell, err error) {
			for i := range fields {
				if earlier[i], err = fields[i].function.merge(earlier[i], later[i]); err != nil {
					return nil, fmt.Errorf("field %q: %w", fields[i].name, err)
				}
			}
			return earlier, nil
		},
	}
}

// single returns the cell of one value, which has yet to be checked.
func (f function) single(d datum, at time.Time) cell {
	if f == fnEarliest || f == fnLatest {
		return cell{2*at.UnixMilli() + 1, d} // which is never zero
	}
	return cell{1, d}
}

// merge combines two cells of a window. Of values with one time, b has the later.
func (f function) merge(a, b cell) (_ cell, err error) {
	switch {
	case b.count == 0:
	case f == fnEarliest || f == fnLatest:
		if a.count == 0 || f == fnEarliest && b.count < a.count || f == fnLatest && b.count >= a.count {
			a = b
		}
	default:
		a, err = f.fold(a, b.value)
		a.count += b.count - 1
	}
	return a, err
}
