// Command keeper is the fault tests' job for lists, maps, timers and operator state.
// Each record tells it what to do, and it answers in text.
package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type order struct {
	Do string `json:"do"`
	N  int64  `json:"n"`
}

func keeper(s *topology.Scope[string, string]) topology.Handler[string, order] {
	list := stores.NewList(s.State, "list", codec.Int64)
	counts := stores.NewMap(s.State, "map", codec.Int64, codec.Int64)
	union := stores.NewUnionList(s.State, "union", codec.Int64)
	rules := topology.OnBroadcast(s, topology.NewTopic(os.Getenv("RULES"), codec.String, codec.JSON[int64]()), "rules", codec.String, codec.Int64,
		func(r topology.Record[string, int64], rules *stores.Map[string, int64]) error {
			// Adding, rather than replacing, shows a record that is applied twice.
			old, _ := rules.Get(r.Key)
			rules.Put(r.Key, old+r.Value)
			return nil
		})
	fire := func(timer topology.Timer[string]) error {
		s.EmitWith(fmt.Sprint("fired ", timer.Time.UnixMilli()), s.Now(), nil)
		list.Clear()
		return nil
	}
	event, wall := s.EventTimers("event", fire), s.ProcessingTimers("wall", fire)

	return func(r topology.Record[string, order]) error {
		switch n := r.Value.N; r.Value.Do {
		case "add":
			list.Add(n)
			counts.Put(n, n)
		case "read":
			var elements, inOrder, entries int64
			for element := range list.All() {
				if elements++; element == elements {
					inOrder++
				}
			}
			for key, value := range counts.All() {
				entries += value / key
			}
			s.Emit(fmt.Sprint(elements, " elements, ", inOrder, " in order, ", entries, " entries"))
		case "wake":
			list.Add(n)
			wall.Set(time.UnixMilli(n))
		case "alarm":
			event.Set(time.UnixMilli(n))
		case "many alarms":
			for i := range int64(1000) {
				event.Set(time.UnixMilli(n + i))
			}
		case "share":
			union.Replace(n)
		case "collect":
			union.Add(n)
		case "union":
			s.Emit(fmt.Sprint(slices.Sorted(union.Union())))
		case "rule":
			rule, _ := rules.Get("r")
			s.Emit(fmt.Sprint("rule ", rule))
		}
		return nil
	}
}

func main() {
	t := topology.New("keeper")
	in := topology.NewTopic(os.Getenv("INPUTS"), codec.String, codec.JSON[order]()).
		TimeFrom(func(r topology.Record[string, order]) (time.Time, error) {
			// Only a tick moves the watermark.
			if r.Value.Do == "tick" {
				return time.UnixMilli(r.Value.N), nil
			}
			return time.UnixMilli(0), nil
		})
	topology.Process(topology.Source(t, in), "keeper", keeper).Sink(topology.NewTopic(os.Getenv("OUTPUT"), codec.String, codec.String))
	processor.Main(t)
}
