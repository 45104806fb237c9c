// Command ledger is the fault tests' job in the Go API. It keeps a count and a sum
// for each key, as their pipeline does, and misbehaves when a record says so.
package main

import (
	"errors"
	"os"
	"strings"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type entry struct {
	ID int64  `json:"id"`
	N  int64  `json:"n"`
	Do string `json:"do"`
}

type totals struct {
	ID      int64  `json:"id"`
	Count   int64  `json:"count"`
	Sum     int64  `json:"sum"`
	Padding string `json:"padding,omitempty"`
}

func ledger(s *topology.Scope[string, totals]) topology.Handler[string, entry] {
	state := stores.NewValue(s.State, "totals", codec.Struct[totals]())
	return func(r topology.Record[string, entry]) error {
		t, _ := state.Get()
		t = totals{ID: r.Value.ID, Count: t.Count + 1, Sum: t.Sum + r.Value.N}
		state.Set(t)
		s.Emit(t)
		switch r.Value.Do {
		case "clear":
			state.Clear()
		case "fail":
			return errors.New("told to fail")
		case "panic":
			panic("told to panic")
		case "emit too much":
			s.Emit(totals{Padding: strings.Repeat("x", 100_000)})
		case "store too much":
			state.Set(totals{Padding: strings.Repeat("x", 2<<20)})
		}
		return nil
	}
}

func main() {
	t := topology.New("ledger")
	var sources []*topology.Stream[string, entry]
	for topic := range strings.SplitSeq(os.Getenv("INPUTS"), ",") {
		sources = append(sources, topology.Source(t, topology.NewTopic(topic, codec.String, codec.JSON[entry]())))
	}
	topology.Process(topology.Merge(sources[0], sources[1:]...), "ledger", ledger).
		Sink(topology.NewTopic(os.Getenv("OUTPUT"), codec.String, codec.JSON[totals]()))
	processor.Main(t)
}
