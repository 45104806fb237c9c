package main

import (
	"slices"
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

func TestRising(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, price := range []int64{-5, 3, 3, 1, 7} {
			topologytest.Send(d, prices, "a", price)
		}
		topologytest.Send(d, prices, "b", 2)
		if got := topologytest.Values(d, highs); !slices.Equal(got, []int64{-5, 3, 7, 2}) {
			t.Errorf("got %v", got)
		}
	})
}
