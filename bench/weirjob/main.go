// Command weirjob is the benchmark's job, written with Weir's Go API.
package main

import (
	"log"
	"os"
	"strconv"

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

func (t *totals) add(o order) result {
	t.Count++
	t.Sum += o.N
	return result{o.ID, t.Count, t.Sum}
}

func countAndSum(s *topology.Scope[string, result]) topology.Handler[string, order] {
	state := stores.NewValue(s.State, "totals", codec.Struct[totals]())
	return func(r topology.Record[string, order]) error {
		t, _ := state.Get()
		s.Emit(t.add(r.Value))
		state.Set(t)
		return nil
	}
}

func main() {
	padding, err := strconv.Atoi(os.Getenv("BENCH_PADDING"))
	switch {
	case err != nil:
		log.Fatalf("BENCH_PADDING: %v", err)
	case padding > 0:
		serve(keepPadding(padding))
	case os.Getenv("BENCH_KEEP_NOTE") == "true":
		serve(keepNote)
	default:
		serve(countAndSum)
	}
}

func serve[Order any](job func(*topology.Scope[string, result]) topology.Handler[string, Order]) {
	in := topology.NewTopic(os.Getenv("BENCH_INPUT"), codec.String, codec.JSON[Order]())
	out := topology.NewTopic(os.Getenv("BENCH_OUTPUT"), codec.String, codec.JSON[result]())
	t := topology.New("bench")
	topology.Process(topology.Source(t, in), "totals", job).Sink(out)
	processor.Main(t)
}
