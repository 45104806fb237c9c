// Package batch computes the results of Nexmark's queries from all the events at once, with none
// of their code, as a model to check them against.
package batch

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/weir/weir/examples/nexmark"
)

// A Result is an output record, whose value is JSON.
type Result struct {
	Key   int64
	Value string
}

// Queries has the model of each of [nexmark.Queries]. Results come in no fixed order.
var Queries = map[string]func([]nexmark.Event) []Result{"q3": q3, "q5": q5, "q7": q7, "q8": q8, "q11": q11}

func result[T any](key int64, value T) Result {
	text, _ := json.Marshal(value) // strings and integers always encode
	return Result{key, string(text)}
}

// sales visits each auction whose seller is among the events.
func sales(events []nexmark.Event, visit func(person, auction nexmark.Event)) {
	people := map[int64]nexmark.Event{}
	for _, e := range events {
		if e.Person != nil {
			people[e.Person.ID] = e
		}
	}
	for _, e := range events {
		if e.Auction == nil {
			continue
		}
		if seller, ok := people[e.Auction.Seller]; ok {
			visit(seller, e)
		}
	}
}

func q3(events []nexmark.Event) (results []Result) {
	sales(events, func(p, a nexmark.Event) {
		if a.Auction.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.Person.State) {
			results = append(results, result(p.Person.ID, nexmark.LocalItem{Seller: *p.Person, Auction: a.Auction.ID}))
		}
	})
	return results
}

// bidsByEnd returns the bids in each window of ten seconds, for windows slide ms apart.
func bidsByEnd(events []nexmark.Event, slide int64) map[int64][]*nexmark.Bid {
	windows := map[int64][]*nexmark.Bid{}
	for _, e := range events {
		for end := (e.Time/slide + 1) * slide; e.Bid != nil && end-10_000 <= e.Time; end += slide {
			windows[end] = append(windows[end], e.Bid)
		}
	}
	return windows
}

func q5(events []nexmark.Event) (results []Result) {
	for end, bids := range bidsByEnd(events, 2000) {
		counts := map[int64]int64{}
		for _, b := range bids {
			counts[b.Auction]++
		}
		most := slices.Max(slices.Collect(maps.Values(counts)))
		maps.DeleteFunc(counts, func(_, n int64) bool { return n < most })
		results = append(results, result(0, nexmark.HotItems{End: end, Bids: most, Auctions: slices.Sorted(maps.Keys(counts))}))
	}
	return results
}

func q7(events []nexmark.Event) (results []Result) {
	for end, bids := range bidsByEnd(events, 10_000) {
		highest := slices.MaxFunc(bids, func(a, b *nexmark.Bid) int { return cmp.Compare(a.Price, b.Price) }).Price
		var tied []nexmark.Bid
		for _, b := range bids {
			if b.Price == highest {
				tied = append(tied, *b)
			}
		}
		slices.SortFunc(tied, func(a, b nexmark.Bid) int {
			return slices.Compare([]int64{a.Auction, a.Bidder}, []int64{b.Auction, b.Bidder})
		})
		results = append(results, result(0, nexmark.HighestBids{End: end, Bids: tied}))
	}
	return results
}

func q8(events []nexmark.Event) []Result {
	sellers := map[int64]Result{}
	sales(events, func(p, a nexmark.Event) {
		if id := p.Person.ID; a.Time/10_000 == p.Time/10_000 {
			sellers[id] = result(id, nexmark.NewSeller{End: (p.Time/10_000 + 1) * 10_000, Person: id, Name: p.Person.Name})
		}
	})
	return slices.Collect(maps.Values(sellers))
}

func q11(events []nexmark.Event) (results []Result) {
	byBidder := map[int64][]int64{}
	for _, e := range events {
		if e.Bid != nil {
			byBidder[e.Bid.Bidder] = append(byBidder[e.Bid.Bidder], e.Time)
		}
	}
	for bidder, times := range byBidder {
		slices.Sort(times)
		first := 0
		for i, at := range times {
			if i == len(times)-1 || times[i+1]-at > 10_000 {
				session := nexmark.Session{Bidder: bidder, Start: times[first], End: at + 10_000, Bids: int64(i + 1 - first)}
				results, first = append(results, result(bidder, session)), i+1
			}
		}
	}
	return results
}
