package main

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/topology/topologytest"
)

func TestQuiet(t *testing.T) {
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		// silences is the count in the alert that the wait must raise, or 0 for none.
		beatAndWait := func(wait time.Duration, silences int64) {
			t.Helper()
			var want []alert
			if silences > 0 {
				want = []alert{{d.Now().UTC(), silences}}
			}
			topologytest.Send(d, heartbeats, "pump", nil)
			d.Advance(wait)
			if got := topologytest.Values(d, alerts); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		beatAndWait(59*time.Second, 0)
		beatAndWait(59*time.Second, 0)
		beatAndWait(time.Minute, 1)
		beatAndWait(time.Minute, 2)
		d.Advance(24 * time.Hour)
		beatAndWait(time.Minute, 1)
	})
}
