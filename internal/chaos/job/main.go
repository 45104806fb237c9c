// Command job is the fault run's job. Each record changes every kind of state, and
// its output shows all that its key then holds.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type tally struct{ Sum, Count int64 }

func topic[V any](suffix string, values codec.Codec[V]) topology.Topic[string, V] {
	return topology.NewTopic(os.Getenv("WEIR_APP_ID")+"-"+suffix, codec.String, values)
}

// A record's ID is its time, and its value is a number.
func mix(s *topology.Scope[string, string]) topology.Handler[string, int64] {
	day := stores.TTL(24 * time.Hour)
	last := stores.NewValue(s.State, "last", codec.Int64, day)
	list := stores.NewList(s.State, "list", codec.Int64, day, stores.RefreshOnRead())
	counts := stores.NewMap(s.State, "map", codec.Int64, codec.Int64)
	sum := stores.NewReducing(s.State, "sum", codec.Int64, func(a, b int64) int64 { return a + b })
	mean := stores.NewAggregating(s.State, "mean", codec.Struct[tally](),
		func(t tally, n int64) tally { return tally{t.Sum + n, t.Count + 1} }, func(t tally) int64 { return t.Sum / t.Count })
	batch := stores.NewUnionList(s.State, "batch", codec.Int64)
	rules := topology.OnBroadcast(s, topic("rules", codec.Int64), "rules", codec.String, codec.Int64,
		func(r topology.Record[string, int64], rules *stores.Map[string, int64]) error {
			old, _ := rules.Get("total")
			rules.Put("total", old+r.Value)
			return nil
		})
	timers := s.EventTimers("timers", func(timer topology.Timer[string]) error {
		s.Emit(fmt.Sprint("timer ", timer.Time.UnixMilli(), slices.Collect(list.All())))
		list.Clear()
		return nil
	})
	s.OnOpen(func() error {
		union := slices.Collect(batch.Union())
		for id := range batch.All() {
			if !slices.Contains(union, id) {
				return errors.New("the union lacks an element of the task's own")
			}
		}
		return nil
	})

	return func(r topology.Record[string, int64]) error {
		id, n := r.Time.UnixMilli(), r.Value
		previous, _ := last.Get()
		last.Set(id)
		list.Add(n)
		count, _ := counts.Get(n % 5)
		counts.Put(n%5, count+1)
		counts.Remove(n % 13)
		mean.Add(n)
		average, _ := mean.Get()
		if batch.Add(id); n%10 == 0 {
			batch.Replace(id)
		}
		timers.Delete(time.UnixMilli(previous + 500))
		timers.Set(time.UnixMilli(id + 500))
		rule, _ := rules.Get("total")
		s.Emit(fmt.Sprint(id, previous, slices.Collect(list.All()), maps.Collect(counts.All()), sum.Add(n), average, len(slices.Collect(batch.All())), rule))
		if n%97 == 0 {
			return errors.New("on purpose")
		}
		return nil
	}
}

// echo gives back each record's ID a moment later by the wall clock, and says so if
// it ever reads something that has expired.
func echo(s *topology.Scope[string, int64]) topology.Handler[string, int64] {
	const ttl = time.Second
	waiting := stores.NewList(s.State, "waiting", codec.Int64)
	written := stores.NewValue(s.State, "written", codec.Int64, stores.TTL(ttl))
	timers := s.ProcessingTimers("echoes", func(topology.Timer[string]) error {
		for id := range waiting.All() {
			s.Emit(id)
		}
		waiting.Clear()
		return nil
	})
	return func(r topology.Record[string, int64]) error {
		if at, ok := written.Get(); ok && s.Now().Sub(time.UnixMilli(at)) >= ttl {
			s.Emit(-1)
		}
		written.Set(s.Now().UnixMilli())
		waiting.Add(r.Time.UnixMilli())
		timers.Set(s.Now().Add(300 * time.Millisecond))
		return nil
	}
}

func main() {
	t := topology.New("chaos")
	in := topology.Source(t, topic("in", codec.Int64).OutOfOrder(700*time.Millisecond))
	topology.Process(in, "echo", echo).Sink(topic("echoes", codec.Int64))
	topology.Process(in, "mix", mix).Sink(topic("out", codec.String))
	window(in)
	join(t, in)
	processor.Main(t)
}
