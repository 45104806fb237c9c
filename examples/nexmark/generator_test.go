package nexmark_test

import (
	"reflect"
	"testing"

	"github.com/weir/weir/examples/nexmark"
)

func TestGenerator(t *testing.T) {
	g := nexmark.Generator{Seed: 1, Start: start, Rate: 1000}
	events := generate(g, 5000)
	var people, auctions, bids, hot, early, latest, delay int64
	for _, e := range events {
		latest = max(latest, e.Time)
		delay = max(delay, latest-e.Time)
		switch {
		case e.Person != nil:
			people++
		case e.Auction != nil:
			if auctions++; e.Auction.Seller >= people {
				early++
			}
		default:
			if bids++; e.Bid.Bidder == 0 {
				hot++
			}
		}
	}
	if people != 100 || auctions != 300 || bids != 4600 {
		t.Errorf("the mix is %d:%d:%d", people, auctions, bids)
	}
	if hot < bids/2 || early == 0 {
		t.Errorf("%d bids are the hot bidder's, and %d auctions come before their sellers", hot, early)
	}
	if bound := nexmark.MaxDelay.Milliseconds(); delay >= bound || delay < bound/2 {
		t.Errorf("events are up to %d ms out of order", delay)
	}
	if !reflect.DeepEqual(g.Event(1234), events[1234]) {
		t.Error("an event depends on more than its index")
	}
	if g.Seed++; reflect.DeepEqual(g.Event(1234), events[1234]) {
		t.Error("an event does not depend on the seed")
	}
}

func BenchmarkGenerator(b *testing.B) {
	g := nexmark.Generator{Seed: 1, Start: start, Rate: 10_000}
	for i := int64(0); b.Loop(); i++ {
		g.Event(i)
	}
}
