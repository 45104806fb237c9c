package main

import (
	"fmt"
	"maps"
	"testing"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology/topologytest"
)

func TestBaskets(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, item := range []string{"tea", "milk", "tea"} {
			topologytest.Send(d, purchases, "ann", item)
		}
		topologytest.Send(d, purchases, "bo", "tea")
		if got := fmt.Sprint(topologytest.Values(d, counts)); got != "[{tea 1} {milk 1} {tea 2} {tea 1}]" {
			t.Errorf("got %s", got)
		}
		basket := topologytest.AsMap(topologytest.KeyedState(d, "items", codec.String, "ann"), codec.String, codec.Int64)
		if !maps.Equal(basket, map[string]int64{"tea": 2, "milk": 1}) {
			t.Errorf("the state is %v", basket)
		}
	})
}
