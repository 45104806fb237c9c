package main

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type order struct {
	ID int64 `json:"id" avro:"id"`
	N  int64 `json:"n" avro:"n"`
}

type totals struct{ Count, Sum int64 }

type result struct {
	ID    int64 `json:"id" avro:"id"`
	Count int64 `json:"count" avro:"count"`
	Sum   int64 `json:"sum" avro:"sum"`
}

func (t *totals) add(o order) result {
	t.Count++
	t.Sum += o.N
	return result{o.ID, t.Count, t.Sum}
}

func countAndSum(s *topology.Scope[string, result]) topology.Handler[string, order] {
	state := stores.NewValue(s.State, "totals", codec.Packed[totals]())
	return func(r topology.Record[string, order]) error {
		t, _ := state.Get()
		s.Emit(t.add(r.Value))
		state.Set(t)
		return nil
	}
}
