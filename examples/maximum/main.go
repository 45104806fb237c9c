// Command maximum emits each key's running maximum, from reducing state.
package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var (
	readings = topology.NewTopic("readings", codec.String, codec.JSON[int64]())
	maxima   = topology.NewTopic("maxima", codec.String, codec.JSON[int64]())
)

func runningMaximum(s *topology.Scope[string, int64]) topology.Handler[string, int64] {
	maximum := stores.NewReducing(s.State, "maximum", codec.Int64, func(a, b int64) int64 { return max(a, b) })
	return func(r topology.Record[string, int64]) error {
		s.Emit(maximum.Add(r.Value))
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("maximum")
	topology.Process(topology.Source(t, readings), "maximum", runningMaximum).Sink(maxima)
	return t
}

func main() { processor.Main(job()) }
