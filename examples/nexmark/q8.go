package nexmark

import (
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// A NewSeller is a result of query 8: a person who both joined and opened an auction in
// the ten seconds before End.
type NewSeller struct {
	End    int64  `json:"end"`
	Person int64  `json:"person"`
	Name   string `json:"name"`
}

// activity is what a person did in one window.
type activity struct {
	Name         string
	Joined, Sold bool
}

func newSellers(events *stream, output string) {
	windows, _ := topology.Window(bySeller(events), "activity", topology.Tumbling(10*time.Second), topology.Aggregator[int64, Event, activity]{
		Codec: codec.Struct[activity](),
		Add: func(a activity, r event) (activity, error) {
			if p := r.Value.Person; p != nil {
				a.Name, a.Joined = p.Name, true
			} else {
				a.Sold = true
			}
			return a, nil
		},
	})
	topology.FlatMap(windows, func(r topology.Record[int64, topology.Windowed[activity]]) ([]NewSeller, error) {
		if a := r.Value.Value; a.Joined && a.Sold {
			return []NewSeller{{r.Value.End.UnixMilli(), r.Key, a.Name}}, nil
		}
		return nil, nil
	}).Sink(topology.NewTopic(output, codec.Int64, codec.JSON[NewSeller]()))
}
