package nexmark_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

var start = time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)

func generate(g nexmark.Generator, n int64) (events []nexmark.Event) {
	for i := range n {
		events = append(events, g.Event(i))
	}
	return events
}

// sparse returns few events that give each query results. It has few bids and fewer
// prices, so that there are ties.
func sparse() (events []nexmark.Event) {
	for i, e := range generate(nexmark.Generator{Seed: 1, Start: start, Rate: 50}, 2500) {
		if e.Bid != nil {
			e.Bid.Price %= 3
			e.Bid.Auction = int64(i % 7)
		}
		if e.Bid == nil || i%29 == 0 {
			events = append(events, e)
		}
	}
	return events
}

func job(t *testing.T, query string) *topology.Topology {
	job, err := nexmark.Job(query, "events", "results")
	rig.Check(t, err)
	return job
}

// results runs the events through to the end of their last window.
func results(t *testing.T, d *topologytest.Driver, events []nexmark.Event) []string {
	t.Helper()
	for i, e := range events {
		topologytest.Send(d, nexmark.Events("events"), int64(i), e)
	}
	d.AdvanceWatermark(start.Add(time.Hour))
	if letters := d.DeadLetters(); len(letters) > 0 {
		t.Fatalf("there are %d dead letters, the first because: %s", len(letters), letters[0].Cause)
	}
	return topologytest.Values(d, topology.NewTopic("results", codec.Int64, codec.String))
}

func TestQueriesWithFaults(t *testing.T) {
	events := sparse()
	for query := range nexmark.Queries {
		t.Run(query, func(t *testing.T) {
			want := expected(t, query, events, 5)
			topologytest.Run(t, func() *topology.Topology { return job(t, query) }, func(t *testing.T, d *topologytest.Driver) {
				rig.Check(t, compare(results(t, d, events), want))
			}, topologytest.Partitions(2), topologytest.Seeds(2))
		})
	}
}

func TestQueriesOnMoreEvents(t *testing.T) {
	events := generate(nexmark.Generator{Seed: 2, Start: start, Rate: 50}, 5000)
	for query := range nexmark.Queries {
		t.Run(query, func(t *testing.T) {
			d := topologytest.New(t, job(t, query), topologytest.Partitions(3))
			rig.Check(t, compare(results(t, d, events), expected(t, query, events, 5)))
		})
	}
}

func TestSparseEventsHaveTies(t *testing.T) {
	if !slices.ContainsFunc(expected(t, "q5", sparse(), 1), regexp.MustCompile(`\[\d+,`).MatchString) {
		t.Error("no auctions tie in q5")
	}
	if !slices.ContainsFunc(expected(t, "q7", sparse(), 1), regexp.MustCompile(`\},\{`).MatchString) {
		t.Error("no bids tie in q7")
	}
}

func TestComparisonFailsOnAChangedResult(t *testing.T) {
	events := sparse()
	got, want := results(t, topologytest.New(t, job(t, "q11")), events), expected(t, "q11", events, 5)
	rig.Check(t, compare(got, want))
	for change, changed := range map[string][]string{
		"another count": append([]string{strings.Replace(got[0], `"bids":`, `"bids":1`, 1)}, got[1:]...),
		"a loss":        got[1:],
		"a duplicate":   append([]string{got[0]}, got...),
	} {
		if compare(changed, want) == nil {
			t.Errorf("%s went unnoticed", change)
		}
	}
}

func TestUnknownQuery(t *testing.T) {
	if _, err := nexmark.Job("q4", "events", "results"); err == nil || !strings.Contains(err.Error(), "q11, q3") {
		t.Errorf("the error does not list the queries: %v", err)
	}
}
