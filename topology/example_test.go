package topology_test

import (
	"fmt"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A running total for each key, of the amounts that are not zero.
func ExampleProcess() {
	amounts := topology.NewTopic("amounts", codec.String, codec.JSON[int64]())
	totals := topology.NewTopic("totals", codec.String, codec.JSON[int64]())

	job := topology.New("totals")
	nonZero := topology.Source(job, amounts).Filter(func(r topology.Record[string, int64]) bool { return r.Value != 0 })
	topology.Process(nonZero, "add", func(s *topology.Scope[string, int64]) topology.Handler[string, int64] {
		total := stores.NewValue(s.State, "total", codec.Int64)
		return func(r topology.Record[string, int64]) error {
			sofar, _ := total.Get()
			total.Set(sofar + r.Value)
			s.Emit(sofar + r.Value)
			return nil
		}
	}).Sink(totals)

	// The processor does this as it starts.
	groups, err := job.Groups("app")
	fmt.Println(groups[0].Sources, groups[0].States[0].Name, groups[0].Sinks, err)
	// Output: [amounts] total [totals] <nil>
}
