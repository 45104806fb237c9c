package main

import (
	"fmt"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology/topologytest"
)

func TestBatches(t *testing.T) {
	reported := map[int32]int{}
	report = func(partition int32, waiting int) { reported[partition] = waiting }
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		// Of two partitions, the keys a, b and c are in the first, and d in the second.
		for _, key := range "adbcda" {
			topologytest.Send(d, events, string(key), string(key))
		}
		d.Restart()
		left := topologytest.AsList(d.OperatorState("waiting", 1), codec.String)
		if got := fmt.Sprint(topologytest.Values(d, batches), left, reported); got != "[[a b c]] [d d] map[0:3 1:3]" {
			t.Errorf("got %s", got)
		}
	}, topologytest.Partitions(2))
}
