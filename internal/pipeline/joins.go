package pipeline

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/topology"
)

// Each join passes its record on unchanged, and binds what it has found under its name.

func joined(r record, found message) (message, error) {
	return message{r.Value.json, append(slices.Clip(r.Value.bound), jsonDatum(found.json))}, nil
}

func leftJoined(r record, found *message) (message, error) {
	if found == nil {
		return joined(r, message{})
	}
	return joined(r, *found)
}

func (r *reader) join(f flow, n *yaml.Node) flow {
	settings := r.settings(n, "join", []string{"name", "source", "from", "to"}, "steps", "late")
	name := r.name(settings)
	f.rekeyed = true
	left, right := f.gather(name+".left"), r.requireKeyShapes(r.flowOf(settings), n).unbind().gather(name+".right")
	within := topology.Interval[message, message]{
		From: r.duration(settings["from"], "from", anySign), To: r.duration(settings["to"], "to", anySign), Left: left.codec(), Right: right.codec(),
	}
	if within.From > within.To && settings["to"] != nil {
		r.refuse(settings["to"], "to is before from, so no records would pair")
	}
	pairs, lateLeft, lateRight := topology.IntervalJoin(left.parts[0].stream, right.parts[0].stream, name, within,
		func(left, right record) (message, error) { return joined(left, right.Value) })
	if settings["late"] != nil {
		late := r.namedOutput(settings["late"], "late", nil)
		lateLeft.Sink(late)
		lateRight.Sink(late)
	}
	return left.with(pairs).bind(binding{name: name})
}

func (r *reader) table(f flow, n *yaml.Node) flow {
	settings := r.settings(n, "table", []string{"name", "topic"}, withFormats("time", "murmur2", "left")...)
	name, table := r.name(settings), topology.NewTable(r.job, r.input(settings))
	r.requireKeySchema(settings)
	f = f.gather(name + ".stream")
	f.rekeyed = true
	in := f.parts[0].stream
	if r.flag(settings["left"], "left") {
		f = f.with(topology.LeftJoinTable(in, table, name, f.codec(), leftJoined))
	} else {
		f = f.with(topology.JoinTable(in, table, name, f.codec(), joined))
	}
	return f.bind(binding{name: name})
}

func (r *reader) lookup(f flow, n *yaml.Node) flow {
	settings := r.settings(n, "lookup", []string{"name", "topic", "key"}, withFormats("left")...)
	r.requireKeySchema(settings)
	name, table, left := r.name(settings), r.topic(settings, false), r.flag(settings["left"], "left")
	key, _ := r.expression(f, settings["key"], "key")
	parts := 0
	return f.each(func(p part) part {
		name := numbered(name, parts)
		if parts++; left {
			p.stream = topology.LeftLookup(p.stream, table, name, textOf(key), leftJoined)
		} else {
			p.stream = topology.Lookup(p.stream, table, name, textOf(key), joined)
		}
		return p
	}).bind(binding{name: name})
}
