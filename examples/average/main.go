// Command average emits each key's running average, from aggregating state.
package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var (
	readings = topology.NewTopic("readings", codec.String, codec.JSON[int64]())
	averages = topology.NewTopic("averages", codec.String, codec.JSON[float64]())
)

type tally struct{ Sum, Count int64 }

func (t tally) add(n int64) tally { return tally{t.Sum + n, t.Count + 1} }
func (t tally) mean() float64     { return float64(t.Sum) / float64(t.Count) }

func runningAverage(s *topology.Scope[string, float64]) topology.Handler[string, int64] {
	average := stores.NewAggregating(s.State, "average", codec.Struct[tally](), tally.add, tally.mean)
	return func(r topology.Record[string, int64]) error {
		average.Add(r.Value)
		mean, _ := average.Get()
		s.Emit(mean)
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("average")
	topology.Process(topology.Source(t, readings), "average", runningAverage).Sink(averages)
	return t
}

func main() { processor.Main(job()) }
