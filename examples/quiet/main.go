// Command quiet raises an alert when a device has sent nothing for a minute. A timer
// finds the silence, and state with a TTL counts a device's silences until it has
// had none for a day.
package main

import (
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type alert struct {
	Since    time.Time `json:"since"`
	Silences int64     `json:"silences"`
}

var (
	heartbeats = topology.NewTopic("heartbeats", codec.String, codec.Bytes)
	alerts     = topology.NewTopic("quiet-devices", codec.String, codec.JSON[alert]())
)

const patience = time.Minute

func watch(s *topology.Scope[string, alert]) topology.Handler[string, []byte] {
	lastSeen := stores.NewValue(s.State, "last-seen", codec.Struct[time.Time]())
	silences := stores.NewValue(s.State, "silences", codec.Int64, stores.TTL(24*time.Hour))
	timers := s.ProcessingTimers("deadlines", func(timer topology.Timer[string]) error {
		n, _ := silences.Get()
		silences.Set(n + 1)
		lastSeen.Clear()
		s.Emit(alert{timer.Time.Add(-patience).UTC(), n + 1})
		return nil
	})
	return func(topology.Record[string, []byte]) error {
		if last, ok := lastSeen.Get(); ok {
			timers.Delete(last.Add(patience))
		}
		lastSeen.Set(s.Now())
		timers.Set(s.Now().Add(patience))
		return nil
	}
}

func job() *topology.Topology {
	t := topology.New("quiet")
	topology.Process(topology.Source(t, heartbeats), "watch", watch).Sink(alerts)
	return t
}

func main() { processor.Main(job()) }
