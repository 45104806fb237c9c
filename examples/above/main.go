// Command above keeps each key's readings above 5 in list state, and emits the list
// as it grows. The other readings go to a side output.
package main

import (
	"slices"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var (
	readings = topology.NewTopic("readings", codec.String, codec.JSON[int64]())
	lists    = topology.NewTopic("high-readings", codec.String, codec.JSON[[]int64]())
	others   = topology.NewTopic("low-readings", codec.String, codec.JSON[int64]())
)

func job() *topology.Topology {
	t := topology.New("above")
	in := topology.Source(t, readings)
	low := topology.Side[int64](in)
	topology.Process(in, "above", func(s *topology.Scope[string, []int64]) topology.Handler[string, int64] {
		high := stores.NewList(s.State, "high", codec.Int64)
		emitLow := topology.EmitTo(s, low)
		return func(r topology.Record[string, int64]) error {
			if r.Value <= 5 {
				emitLow(r.Value)
				return nil
			}
			high.Add(r.Value)
			s.Emit(slices.Collect(high.All()))
			return nil
		}
	}).Sink(lists)
	low.Sink(others)
	return t
}

func main() { processor.Main(job()) }
