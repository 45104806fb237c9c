package nexmark

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// HighestBids is a result of query 7: the bids with the highest price in the ten seconds
// before End, by auction and then by bidder.
type HighestBids struct {
	End  int64 `json:"end"`
	Bids []Bid `json:"bids"`
}

func highestBids(events *stream, output string) {
	scores := topology.Map(bids(events), func(r topology.Record[int64, Bid]) (best[Bid], error) {
		return best[Bid]{r.Value.Price, []Bid{r.Value}}, nil
	})
	topology.Map(top(scores, 10*time.Second), func(r topology.Record[int64, topology.Windowed[best[Bid]]]) (HighestBids, error) {
		tied := slices.SortedFunc(slices.Values(r.Value.Value.Items), func(a, b Bid) int {
			return cmp.Or(cmp.Compare(a.Auction, b.Auction), cmp.Compare(a.Bidder, b.Bidder))
		})
		return HighestBids{r.Value.End.UnixMilli(), tied}, nil
	}).Sink(topology.NewTopic(output, codec.Int64, codec.JSON[HighestBids]()))
}
