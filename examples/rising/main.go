// Command rising emits a key's price whenever it passes that key's highest so far.
package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var (
	prices = topology.NewTopic("prices", codec.String, codec.JSON[int64]())
	highs  = topology.NewTopic("highs", codec.String, codec.JSON[int64]())
)

func rising(s *topology.Scope[string, int64]) topology.Handler[string, int64] {
	high := stores.NewValue(s.State, "high", codec.Int64)
	return func(r topology.Record[string, int64]) error {
		if old, ok := high.Get(); !ok || r.Value > old {
			high.Set(r.Value)
			s.Emit(r.Value)
		}
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("price-highs")
	topology.Process(topology.Source(t, prices), "rising", rising).Sink(highs)
	return t
}

func main() { processor.Main(job()) }
