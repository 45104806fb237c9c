package nexmark

import (
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// An Event is something that happened on the auction site. At most one of its pointers is
// set. One with none only tells the time, which can close the last windows of a finite input.
type Event struct {
	// Time, like every time in the results, is in milliseconds since 1970.
	Time    int64    `json:"time"`
	Person  *Person  `json:"person,omitempty"`
	Auction *Auction `json:"auction,omitempty"`
	Bid     *Bid     `json:"bid,omitempty"`
}

// A Person has joined the site.
type Person struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	City  string `json:"city"`
	State string `json:"state"`
}

// An Auction has been opened by a person, its seller.
type Auction struct {
	ID       int64 `json:"id"`
	Seller   int64 `json:"seller"`
	Category int64 `json:"category"`
}

// A Bid has been made by a person, its bidder.
type Bid struct {
	Auction int64 `json:"auction"`
	Bidder  int64 `json:"bidder"`
	Price   int64 `json:"price"`
}

// MaxDelay bounds how far an event's time is before that of an earlier event. Generated events
// stay under it: a bid that is just that late, and just a gap after its session's last, can
// find the session closed, and query 11 would then depend on the order of arrival.
const MaxDelay = time.Second

// Events describes the input topic. An event's key is its index, which is of no use to
// any query, so each has to re-key.
func Events(topic string) topology.Topic[int64, Event] {
	return topology.NewTopic(topic, codec.Int64, codec.JSON[Event]()).
		TimeFrom(func(r event) (time.Time, error) { return time.UnixMilli(r.Value.Time), nil }).
		OutOfOrder(MaxDelay)
}

type (
	event  = topology.Record[int64, Event]
	stream = topology.Stream[int64, Event]
)

func bids(events *stream) *topology.Stream[int64, Bid] {
	return topology.Map(
		events.Filter(func(r event) bool { return r.Value.Bid != nil }),
		func(r event) (Bid, error) { return *r.Value.Bid, nil },
	)
}

// bySeller brings each person and their auctions to one key. It drops other events.
func bySeller(events *stream) *stream {
	events = events.Filter(func(r event) bool { return r.Value.Person != nil || r.Value.Auction != nil })
	return topology.KeyBy(events, "by-seller", codec.Int64, codec.Struct[Event](), func(r event) (int64, error) {
		if r.Value.Person != nil {
			return r.Value.Person.ID, nil
		}
		return r.Value.Auction.Seller, nil
	})
}
