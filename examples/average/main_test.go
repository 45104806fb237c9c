package main

import (
	"slices"
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

func TestAverage(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, n := range []int64{1, 2, 6} {
			topologytest.Send(d, readings, "a", n)
		}
		if got := topologytest.Values(d, averages); !slices.Equal(got, []float64{1, 1.5, 3}) {
			t.Errorf("got %v", got)
		}
	})
}
