// Command batches gathers each partition's events into batches of three, in operator
// list state. As a task opens, it logs how many events wait in all partitions, which
// a union list lets it see.
package main

import (
	"fmt"
	"slices"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var (
	events  = topology.NewTopic("events", codec.String, codec.String)
	batches = topology.NewTopic("batches", codec.String, codec.JSON[[]string]())
)

const batchSize = 3

var report = func(partition int32, waiting int) {
	fmt.Printf("partition %d opens, with %d events waiting in all\n", partition, waiting)
}

func gather(s *topology.Scope[string, []string]) topology.Handler[string, string] {
	waiting := stores.NewOperatorList(s.State, "waiting", codec.String)
	sizes := stores.NewUnionList(s.State, "sizes", codec.JSON[int]())
	s.OnOpen(func() error {
		total := 0
		for size := range sizes.Union() {
			total += size
		}
		report(s.Partition(), total)
		return nil
	})
	return func(r topology.Record[string, string]) error {
		waiting.Add(r.Value)
		batch := slices.Collect(waiting.All())
		if len(batch) == batchSize {
			s.Emit(batch)
			waiting.Clear()
		}
		sizes.Replace(len(batch) % batchSize)
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("batches")
	topology.Process(topology.Source(t, events), "gather", gather).Sink(batches)
	return t
}

func main() { processor.Main(job()) }
