// Package nexmark has five queries of the Nexmark benchmark, about an auction site, as
// examples of re-keying, windows and joins, and a generator of their input.
package nexmark

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/topology"
)

// Queries has each query by its name. One reads a stream of [Events], and writes JSON to
// the output topic. They share the names of states and topics, so each needs a job of its own.
var Queries = map[string]func(events *topology.Stream[int64, Event], output string){
	"q3":  localItems,
	"q5":  hotItems,
	"q7":  highestBids,
	"q8":  newSellers,
	"q11": userSessions,
}

// Job returns the job "nexmark-<query>", which runs one of [Queries] between two topics.
func Job(query, input, output string) (*topology.Topology, error) {
	build, ok := Queries[query]
	if !ok {
		return nil, fmt.Errorf("there is no query %q: choose one of %s", query, strings.Join(slices.Sorted(maps.Keys(Queries)), ", "))
	}
	t := topology.New("nexmark-" + query)
	build(topology.Source(t, Events(input)), output)
	return t, nil
}
