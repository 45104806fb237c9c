package nexmark

import (
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// A Session is a result of query 11: a run of one person's bids, each up to ten seconds
// after the one before. It ends ten seconds after the last.
type Session struct {
	Bidder int64 `json:"bidder"`
	Start  int64 `json:"start"`
	End    int64 `json:"end"`
	Bids   int64 `json:"bids"`
}

func userSessions(events *stream, output string) {
	each := ones(events, func(b Bid) int64 { return b.Bidder })
	counts := total(topology.KeyBy(each, "bids", codec.Int64, codec.Int64, ownKey), topology.Sessions(10*time.Second))
	topology.Map(counts, func(r topology.Record[int64, topology.Windowed[int64]]) (Session, error) {
		w := r.Value
		return Session{r.Key, w.Start.UnixMilli(), w.End.UnixMilli(), w.Value}, nil
	}).Sink(topology.NewTopic(output, codec.Int64, codec.JSON[Session]()))
}
