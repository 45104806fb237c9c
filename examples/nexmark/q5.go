package nexmark

import (
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// HotItems is a result of query 5: the auctions, in ascending order, that had the most
// bids in the ten seconds before End. There is one every two seconds.
type HotItems struct {
	End      int64   `json:"end"`
	Bids     int64   `json:"bids"`
	Auctions []int64 `json:"auctions"`
}

func hotItems(events *stream, output string) {
	const size, slide = 10 * time.Second, 2 * time.Second
	each := ones(events, func(b Bid) int64 { return b.Auction })
	counts := total(topology.CombineBy(each, "bids", codec.Int64, codec.Int64, ownKey, slide, sum), topology.Sliding(size, slide))
	scores := topology.Map(counts, func(r topology.Record[int64, topology.Windowed[int64]]) (best[int64], error) {
		return best[int64]{r.Value.Value, []int64{r.Key}}, nil
	})
	// One sliding window ends in each slide, so that is how long its counts compete for.
	topology.Map(top(scores, slide), func(r topology.Record[int64, topology.Windowed[best[int64]]]) (HotItems, error) {
		w := r.Value
		return HotItems{w.End.UnixMilli(), w.Value.Score, slices.Sorted(slices.Values(w.Value.Items))}, nil
	}).Sink(topology.NewTopic(output, codec.Int64, codec.JSON[HotItems]()))
}
