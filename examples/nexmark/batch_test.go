package nexmark_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sort"
	"testing"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/internal/rig"
)

// batch computes each query's results from all the events at once, with none of its code.
var batch = map[string]func([]nexmark.Event) []any{"q3": batch3, "q5": batch5, "q7": batch7, "q8": batch8, "q11": batch11}

func batch3(events []nexmark.Event) (results []any) {
	for _, p := range events {
		if p.Person == nil || !slices.Contains([]string{"OR", "ID", "CA"}, p.Person.State) {
			continue
		}
		for _, a := range events {
			if a.Auction != nil && a.Auction.Seller == p.Person.ID && a.Auction.Category == 10 {
				results = append(results, nexmark.LocalItem{Seller: *p.Person, Auction: a.Auction.ID})
			}
		}
	}
	return results
}

// bidsByEnd returns the bids in each window of ten seconds, for windows slide ms apart.
func bidsByEnd(events []nexmark.Event, slide int64) map[int64][]nexmark.Bid {
	windows := map[int64][]nexmark.Bid{}
	for _, e := range events {
		for end := (e.Time/slide + 1) * slide; e.Bid != nil && end-10_000 <= e.Time; end += slide {
			windows[end] = append(windows[end], *e.Bid)
		}
	}
	return windows
}

func batch5(events []nexmark.Event) (results []any) {
	for end, bids := range bidsByEnd(events, 2000) {
		counts := map[int64]int64{}
		for _, b := range bids {
			counts[b.Auction]++
		}
		most := slices.Max(slices.Collect(maps.Values(counts)))
		maps.DeleteFunc(counts, func(_, n int64) bool { return n < most })
		results = append(results, nexmark.HotItems{End: end, Bids: most, Auctions: slices.Sorted(maps.Keys(counts))})
	}
	return results
}

func batch7(events []nexmark.Event) (results []any) {
	for end, bids := range bidsByEnd(events, 10_000) {
		sort.Slice(bids, func(i, j int) bool {
			a, b := bids[i], bids[j]
			return slices.Compare([]int64{-a.Price, a.Auction, a.Bidder}, []int64{-b.Price, b.Auction, b.Bidder}) < 0
		})
		highest := bids[0].Price
		results = append(results, nexmark.HighestBids{End: end, Bids: slices.DeleteFunc(bids, func(b nexmark.Bid) bool { return b.Price < highest })})
	}
	return results
}

func batch8(events []nexmark.Event) (results []any) {
	for _, p := range events {
		if p.Person != nil && slices.ContainsFunc(events, func(a nexmark.Event) bool {
			return a.Auction != nil && a.Auction.Seller == p.Person.ID && a.Time/10_000 == p.Time/10_000
		}) {
			results = append(results, nexmark.NewSeller{End: (p.Time/10_000 + 1) * 10_000, Person: p.Person.ID, Name: p.Person.Name})
		}
	}
	return results
}

func batch11(events []nexmark.Event) (results []any) {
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
				results = append(results, nexmark.Session{Bidder: bidder, Start: times[first], End: at + 10_000, Bids: int64(i + 1 - first)})
				first = i + 1
			}
		}
	}
	return results
}

// expected returns a query's results as JSON. Too few would make a test prove little.
func expected(t *testing.T, query string, events []nexmark.Event, atLeast int) (want []string) {
	t.Helper()
	for _, result := range batch[query](events) {
		text, err := json.Marshal(result)
		rig.Check(t, err)
		want = append(want, string(text))
	}
	if len(want) < atLeast {
		t.Fatalf("the input gives %s only %d results", query, len(want))
	}
	return want
}

// compare demands the same results, each as many times, in any order.
func compare(got, want []string) error {
	surplus := map[string]int{}
	for _, result := range got {
		surplus[result]++
	}
	for _, result := range want {
		surplus[result]--
	}
	var wrong []string
	for _, result := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[result]; n != 0 {
			wrong = append(wrong, fmt.Sprintf("\n%+d of %s", n, result))
		}
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%d results for the batch's %d, with %d differences: %s", len(got), len(want), len(wrong), wrong[:min(len(wrong), 10)])
	}
	return nil
}
