package main

import (
	"fmt"
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

func TestAbove(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, n := range []int64{9, 5, 6, 1} {
			topologytest.Send(d, readings, "a", n)
		}
		topologytest.Send(d, readings, "b", 7)
		if got := fmt.Sprint(topologytest.Values(d, lists), topologytest.Values(d, others)); got != "[[9] [9 6] [7]] [5 1]" {
			t.Errorf("got %s", got)
		}
	})
}
