// Command weirjob is the benchmark's job, written with Weir's Go API.
package main

import (
	"os"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type order struct {
	ID int64 `json:"id"`
	N  int64 `json:"n"`
}

type totals struct{ Count, Sum int64 }

type result struct {
	ID    int64 `json:"id"`
	Count int64 `json:"count"`
	Sum   int64 `json:"sum"`
}

func countAndSum(s *topology.Scope[string, result]) topology.Handler[string, order] {
	state := stores.NewValue(s.State, "totals", codec.Struct[totals]())
	return func(r topology.Record[string, order]) error {
		t, _ := state.Get()
		t.Count++
		t.Sum += r.Value.N
		state.Set(t)
		s.Emit(result{r.Value.ID, t.Count, t.Sum})
		return nil
	}
}

func main() {
	in := topology.NewTopic(os.Getenv("BENCH_INPUT"), codec.String, codec.JSON[order]())
	out := topology.NewTopic(os.Getenv("BENCH_OUTPUT"), codec.String, codec.JSON[result]())
	t := topology.New("bench")
	topology.Process(topology.Source(t, in), "totals", countAndSum).Sink(out)
	processor.Main(t)
}
