package main

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// This file holds the jobs that keep more than they answer with, so that their state is large.

type notedOrder struct {
	order
	Note string `json:"note"`
}

// keepNote also keeps each key's last note.
func keepNote(s *topology.Scope[string, result]) topology.Handler[string, notedOrder] {
	type noted struct {
		totals
		Note string
	}
	state := stores.NewValue(s.State, "totals", codec.Struct[noted]())
	return func(r topology.Record[string, notedOrder]) error {
		t, _ := state.Get()
		s.Emit(t.add(r.Value.order))
		t.Note = r.Value.Note
		state.Set(t)
		return nil
	}
}

// keepPadding also keeps size random bytes for each key, which each record replaces.
func keepPadding(size int) func(*topology.Scope[string, result]) topology.Handler[string, order] {
	type padded struct {
		totals
		Padding []byte
	}
	return func(s *topology.Scope[string, result]) topology.Handler[string, order] {
		state := stores.NewValue(s.State, "totals", codec.Struct[padded]())
		return func(r topology.Record[string, order]) error {
			t, _ := state.Get()
			s.Emit(t.add(r.Value))
			source := rand.NewPCG(uint64(r.Value.ID), 0)
			for t.Padding = t.Padding[:0]; len(t.Padding) < size; {
				t.Padding = binary.LittleEndian.AppendUint64(t.Padding, source.Uint64())
			}
			t.Padding = t.Padding[:size]
			state.Set(t)
			return nil
		}
	}
}
