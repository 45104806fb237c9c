package main

import (
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

func TestRules(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		for _, c := range []struct {
			limit   *int64
			flagged int
		}{{new(int64(100)), 6}, {new(int64(150)), 0}, {new(int64(10)), 6}, {nil, 0}} {
			topologytest.Send(d, limits, "EUR", c.limit)
			for _, account := range "abcdef" {
				topologytest.Send(d, payments, string(account), payment{"EUR", 150})
				topologytest.Send(d, payments, string(account), payment{"GBP", 150})
			}
			if got := topologytest.Values(d, flagged); len(got) != c.flagged {
				t.Errorf("flagged %v", got)
			}
		}
	}, topologytest.Partitions(3))
}
