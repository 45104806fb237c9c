package main

import (
	"slices"
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

func TestMaximum(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, n := range []int64{-4, -9, 2, 1} {
			topologytest.Send(d, readings, "a", n)
		}
		if got := topologytest.Values(d, maxima); !slices.Equal(got, []int64{-4, -4, 2, 2}) {
			t.Errorf("got %v", got)
		}
	})
}
