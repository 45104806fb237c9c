package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

type (
	numbers = topology.Stream[string, int64]
	number  = topology.Record[string, int64]
)

func remainder(of int64) func(number) (string, error) {
	return func(r number) (string, error) { return strconv.FormatInt(r.Value%of, 10), nil }
}

// window sums the numbers by their remainder.
func window(in *numbers) {
	rekeyed := topology.KeyBy(in, "sevenths", codec.String, codec.Int64, remainder(7))
	sums, _ := topology.Window(rekeyed, "sums", topology.Sliding(2*time.Second, 200*time.Millisecond), topology.Aggregator[string, int64, int64]{
		Codec: codec.Int64,
		Add:   func(sum int64, r number) (int64, error) { return sum + r.Value, nil },
		Merge: func(a, b int64) (int64, error) { return a + b, nil },
	})
	topology.Map(sums, func(r topology.Record[string, topology.Windowed[int64]]) (string, error) {
		return fmt.Sprint(r.Value.Start.UnixMilli(), r.Value.Value), nil
	}).Sink(topic("windows", codec.String))
}

// join pairs odd and even numbers that are close in time, and gives each pair a table's label.
func join(t *topology.Topology, in *numbers) {
	sides := topology.WithKey(in, codec.String, remainder(11)).Branch(func(r number) bool { return r.Value%2 == 1 })
	within := topology.Interval[int64, int64]{From: -10 * time.Millisecond, To: 20 * time.Millisecond, Left: codec.Int64, Right: codec.Int64}
	pairs, _, _ := topology.IntervalJoin(sides[0], sides[1], "pairs", within, func(odd, even number) (string, error) {
		return fmt.Sprint(odd.Time.UnixMilli(), even.Time.UnixMilli()), nil
	})
	labels := topology.NewTable(t, topic("labels", codec.String))
	topology.JoinTable(pairs, labels, "labels", codec.String, func(r topology.Record[string, string], label string) (string, error) {
		return r.Value + " " + label, nil
	}).Sink(topic("pairs", codec.String))
}
