package topology_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type stream = topology.Stream[string, string]

func text(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, codec.String, codec.String)
}

func declaring[T any](in *stream, name string, c codec.Codec[T], options ...stores.Option) *stream {
	return topology.Process(in, "operator", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
		stores.NewValue(s.State, name, c, options...)
		return func(topology.Record[string, string]) error { return nil }
	})
}

func TestMergedSourcesFormOneGroup(t *testing.T) {
	job := topology.New("job")
	z, alone, b, a := topology.Source(job, text("z")), topology.Source(job, text("alone")), topology.Source(job, text("b")), topology.Source(job, text("a"))
	declaring(topology.Merge(topology.Merge(a, b), z), "shared", codec.Int64).Sink(text("out"))
	alone.Sink(text("out"))
	groups, err := job.Groups("app")
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, g := range groups {
		fmt.Fprintln(&got, g.Name(), g.Sources, len(g.States), g.Sinks)
	}
	if want := "z [z b a] 1 [out]\nalone [alone] 0 [out]\n"; got.String() != want {
		t.Errorf("got\n%s", &got)
	}
}

func TestMistakes(t *testing.T) {
	type hidden struct{ sum int64 } //nolint:unused // the mistake
	for want, build := range map[string]func(*topology.Topology, *stream){
		`"in" is a source twice`:      func(job *topology.Topology, _ *stream) { topology.Source(job, text("in")) },
		`"a b" cannot name a topic`:   func(_ *topology.Topology, in *stream) { in.Sink(text("a b")) },
		`"../x" cannot name a state`:  func(_ *topology.Topology, in *stream) { declaring(in, "../x", codec.Int64) },
		`hidden.sum is unexported`:    func(_ *topology.Topology, in *stream) { declaring(in, "s", codec.Struct[hidden]()) },
		`state "s" is declared twice`: func(_ *topology.Topology, in *stream) { declaring(declaring(in, "s", codec.Int64), "s", codec.Int64) },
		`state "t" is declared twice`: func(job *topology.Topology, in *stream) {
			declaring(in, "t", codec.Int64)
			declaring(topology.Source(job, text("other")), "t", codec.Int64)
		},
		"but no TTL": func(_ *topology.Topology, in *stream) { declaring(in, "s", codec.Int64, stores.RefreshOnRead()) },
		"leads back to the operator": func(_ *topology.Topology, in *stream) {
			side := topology.Side[string](in)
			topology.Process(topology.Merge(in, side), "loop", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
				topology.EmitTo(s, side)
				return nil
			})
		},
		"give that stream a KeyBy too": func(_ *topology.Topology, in *stream) {
			topology.Merge(in, topology.KeyBy(in, "k", codec.String, codec.String, nil))
		},
		"use KeyBy": func(_ *topology.Topology, in *stream) {
			declaring(topology.WithKey(in, codec.String, nil), "s", codec.Int64)
		},
		"a Merge": func(_ *topology.Topology, in *stream) {
			topology.Window(in, "w", topology.Sessions(time.Second), topology.Aggregator[string, string, string]{Codec: codec.String})
		},
		"needs a codec": func(_ *topology.Topology, in *stream) { in.Sink(topology.Topic[string, string]{}) },
		"different topologies": func(_ *topology.Topology, in *stream) {
			topology.Merge(in, topology.Source(topology.New("x"), text("x")))
		},
		"outside a handler": func(_ *topology.Topology, in *stream) {
			topology.Process(in, "early", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
				stores.NewValue(s.State, "s", codec.Int64).Get()
				return nil
			})
		},
	} {
		job := topology.New("job")
		build(job, topology.Source(job, text("in")))
		if _, err := job.Groups("app"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
