package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/topology"
)

type stream = topology.Stream[string, message]

// A flow is the records at one point of a pipeline. Streams that are merged or given new keys
// stay in their own tasks until a step with state needs each key in one place.
type flow struct {
	parts    []part
	bindings []binding
	// rekeyed is set once its watermark is that of every partition. unclosed is the name of a window
	// from before then, which a quiet partition would keep open.
	rekeyed  bool
	unclosed string
}

type part struct {
	*stream
	// keyedBy is where its keys came from. moved is set until it has been re-keyed by them.
	keyedBy string
	moved   bool
}

const ownKey = "key"

func (f flow) each(change func(part) part) flow {
	parts := make([]part, len(f.parts))
	for i, p := range f.parts {
		parts[i] = change(p)
	}
	f.parts = parts
	return f
}

func (f flow) process(label string, setup func(*topology.Scope[string, message]) topology.Handler[string, message]) flow {
	return f.each(func(p part) part { return part{topology.Process(p.stream, label, setup), p.keyedBy, p.moved} })
}

func (f flow) keyBy(e expression) flow {
	return f.each(func(p part) part { return part{topology.WithKey(p.stream, keyCodec{}, textOf(e)), e.canonical, true} })
}

func (f flow) bind(b binding) flow {
	f.bindings = append(slices.Clip(f.bindings), b)
	return f
}

// unbind leaves the steps after it nothing but the record itself.
func (f flow) unbind() flow {
	if len(f.bindings) == 0 {
		return f
	}
	f.bindings = nil
	return f.each(func(p part) part {
		p.stream = topology.Map(p.stream, func(r record) (message, error) { return message{json: r.Value.json}, nil })
		return p
	})
}

// gather returns the flow as one stream with each key in one task, through internal topics
// of the given name if it is not so already.
func (f flow) gather(name string) flow {
	if len(f.parts) == 1 && !f.parts[0].moved {
		return f
	}
	var streams []*stream
	for i, p := range f.parts {
		streams = append(streams, topology.KeyBy(p.stream, numbered(name, i), keyCodec{}, carriedCodec{f.bindings, p.keyedBy}, func(r record) (string, error) {
			if r.NullKey {
				return "", errors.New("the key is null, and a step with state needs one")
			}
			return r.Key, nil
		}))
	}
	f.rekeyed = true
	return f.with(topology.Merge(streams[0], streams[1:]...))
}

// numbered returns the name of what a step has for one of a flow's parts.
func numbered(name string, part int) string {
	if part == 0 {
		return name
	}
	return fmt.Sprint(name, ".", part+1)
}

// with returns the flow with one stream, whose keys are in place, for its parts.
func (f flow) with(s *stream) flow {
	f.parts = []part{{s, f.parts[0].keyedBy, false}}
	return f
}

// codec is for a flow that has been gathered.
func (f flow) codec() carriedCodec { return carriedCodec{f.bindings, f.parts[0].keyedBy} }
