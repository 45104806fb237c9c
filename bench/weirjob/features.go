package main

import (
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// This file holds the jobs that each use one feature of state. The harness's models define them.

type identity struct {
	ID int64 `json:"id"`
}

func dedupe(s *topology.Scope[string, identity]) topology.Handler[string, identity] {
	seen := stores.NewMap(s.State, "seen", codec.Int64, codec.String, stores.TTL(time.Hour))
	return func(r topology.Record[string, identity]) error {
		if !seen.Contains(r.Value.ID) {
			seen.Put(r.Value.ID, "")
			s.Emit(r.Value)
		}
		return nil
	}
}

func appendToList(s *topology.Scope[string, result]) topology.Handler[string, order] {
	list := stores.NewList(s.State, "list", codec.Int64)
	return func(r topology.Record[string, order]) error {
		if r.Value.N >= 5 {
			list.Add(r.Value.N)
			return nil
		}
		var t totals
		for n := range list.All() {
			t.add(order{N: n})
		}
		list.Clear()
		s.Emit(t.add(r.Value))
		return nil
	}
}

type counted struct {
	ID    int64 `json:"id"`
	Count int64 `json:"count"`
}

func countInMap(s *topology.Scope[string, counted]) topology.Handler[string, order] {
	counts := stores.NewMap(s.State, "counts", codec.Int64, codec.Int64)
	return func(r topology.Record[string, order]) error {
		count, _ := counts.Get(r.Value.N)
		counts.Put(r.Value.N, count+1)
		s.Emit(counted{r.Value.ID, count + 1})
		return nil
	}
}

type timedOrder struct {
	ID int64 `json:"id"`
	TS int64 `json:"ts"`
}

func orderTime(r topology.Record[string, timedOrder]) (time.Time, error) {
	return time.UnixMilli(r.Value.TS), nil
}

type fired struct {
	Due int64 `json:"due"`
}

func setTimers(s *topology.Scope[string, fired]) topology.Handler[string, timedOrder] {
	timers := s.EventTimers("due", func(t topology.Timer[string]) error {
		s.Emit(fired{t.Time.UnixMilli()})
		return nil
	})
	return func(r topology.Record[string, timedOrder]) error {
		if r.Value.ID >= 0 {
			timers.Set(r.Time.Add(time.Minute))
		}
		return nil
	}
}
