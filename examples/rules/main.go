// Command rules flags payments over their currency's limit. The limits are in
// broadcast state, and change while it runs; a tombstone removes one.
package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type payment struct {
	Currency string `json:"currency"`
	Cents    int64  `json:"cents"`
}

var (
	payments = topology.NewTopic("payments", codec.String, codec.JSON[payment]())
	limits   = topology.NewTopic("limits", codec.String, codec.Nullable(codec.JSON[int64]()))
	flagged  = topology.NewTopic("flagged", codec.String, codec.JSON[payment]())
)

func setLimit(r topology.Record[string, *int64], limits *stores.Map[string, int64]) error {
	if r.Value == nil {
		limits.Remove(r.Key)
	} else {
		limits.Put(r.Key, *r.Value)
	}
	return nil
}

func check(s *topology.Scope[string, payment]) topology.Handler[string, payment] {
	current := topology.OnBroadcast(s, limits, "limits", codec.String, codec.Int64, setLimit)
	return func(r topology.Record[string, payment]) error {
		if limit, ok := current.Get(r.Value.Currency); ok && r.Value.Cents > limit {
			s.Emit(r.Value)
		}
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("rules")
	topology.Process(topology.Source(t, payments), "check", check).Sink(flagged)
	return t
}

func main() { processor.Main(job()) }
