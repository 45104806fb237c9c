// Command baskets counts each customer's purchases of each item, in map state.
package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type count struct {
	Item  string `json:"item"`
	Count int64  `json:"count"`
}

var (
	purchases = topology.NewTopic("purchases", codec.String, codec.String)
	counts    = topology.NewTopic("item-counts", codec.String, codec.JSON[count]())
)

func countItems(s *topology.Scope[string, count]) topology.Handler[string, string] {
	items := stores.NewMap(s.State, "items", codec.String, codec.Int64)
	return func(r topology.Record[string, string]) error {
		n, _ := items.Get(r.Value)
		items.Put(r.Value, n+1)
		s.Emit(count{r.Value, n + 1})
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("baskets")
	topology.Process(topology.Source(t, purchases), "count", countItems).Sink(counts)
	return t
}

func main() { processor.Main(job()) }
