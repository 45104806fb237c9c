package nexmark

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A LocalItem is a result of query 3: an auction in category 10 whose seller is in Oregon,
// Idaho or California.
type LocalItem struct {
	Seller  Person `json:"seller"`
	Auction int64  `json:"auction"`
}

func localItems(events *stream, output string) {
	wanted := events.Filter(func(r event) bool {
		if p := r.Value.Person; p != nil {
			return p.State == "OR" || p.State == "ID" || p.State == "CA"
		}
		return r.Value.Auction != nil && r.Value.Auction.Category == 10
	})
	topology.Process(bySeller(wanted), "join", joinSellers).
		Sink(topology.NewTopic(output, codec.Int64, codec.JSON[LocalItem]()))
}

// joinSellers holds an auction until its seller comes, however long that takes. The query
// sets no bound, so the state only grows; [stores.TTL] would give it one.
func joinSellers(s *topology.Scope[int64, LocalItem]) topology.Handler[int64, Event] {
	seller := stores.NewValue(s.State, "seller", codec.Struct[Person]())
	waiting := stores.NewList(s.State, "waiting", codec.Int64)
	return func(r event) error {
		if p := r.Value.Person; p != nil {
			seller.Set(*p)
			for auction := range waiting.All() {
				s.Emit(LocalItem{*p, auction})
			}
			waiting.Clear()
		} else if p, ok := seller.Get(); ok {
			s.Emit(LocalItem{p, r.Value.Auction.ID})
		} else {
			waiting.Add(r.Value.Auction.ID)
		}
		return nil
	}
}
