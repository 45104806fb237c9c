package nexmark

import (
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

func sum(a, b int64) (int64, error) { return a + b, nil }

// ones gives each bid a key of its own choosing, and a count of one.
func ones(events *stream, key func(Bid) int64) *topology.Stream[int64, int64] {
	keyed := topology.WithKey(bids(events), codec.Int64, func(r topology.Record[int64, Bid]) (int64, error) { return key(r.Value), nil })
	return topology.Map(keyed, func(topology.Record[int64, Bid]) (int64, error) { return 1, nil })
}

func ownKey(r topology.Record[int64, int64]) (int64, error) { return r.Key, nil }

// total adds up the counts of each key in each window.
func total(counts *topology.Stream[int64, int64], windows topology.Windows) *topology.Stream[int64, topology.Windowed[int64]] {
	totals, _ := topology.Window(counts, "counts", windows, topology.Aggregator[int64, int64, int64]{
		Codec: codec.Int64,
		Add:   func(n int64, r topology.Record[int64, int64]) (int64, error) { return sum(n, r.Value) },
		Merge: sum,
	})
	return totals
}

// A best is a score, and all the items that have it.
type best[T any] struct {
	Score int64
	Items []T
}

func better[T any](a, b best[T]) best[T] {
	switch {
	case len(a.Items) == 0 || b.Score > a.Score:
		a = best[T]{b.Score, slices.Clone(b.Items)} // a record's value may be shared
	case b.Score == a.Score:
		a.Items = append(a.Items, b.Items...)
	}
	return a
}

// contenders drops each record that its task has seen bettered in the same window. What it
// remembers need not be state: forgetting it only lets more through.
func contenders[T any](size time.Duration) func(*topology.Scope[int64, best[T]]) topology.Handler[int64, best[T]] {
	return func(s *topology.Scope[int64, best[T]]) topology.Handler[int64, best[T]] {
		type lead struct{ window, score int64 }
		var leads [16]lead
		return func(r topology.Record[int64, best[T]]) error {
			window := r.Time.UnixMilli() / size.Milliseconds()
			if l := &leads[uint64(window)%uint64(len(leads))]; l.window != window || r.Value.Score >= l.score {
				s.Emit(r.Value)
				*l = lead{window, r.Value.Score}
			}
			return nil
		}
	}
}

// top finds the best of all keys in each tumbling window, with ties in no fixed order.
//
// One task has to make that choice, but it sees only the best that each other has in each commit.
func top[T any](in *topology.Stream[int64, best[T]], size time.Duration) *topology.Stream[int64, topology.Windowed[best[T]]] {
	type record = topology.Record[int64, best[T]]
	values := codec.Struct[best[T]]()
	all := topology.CombineBy(topology.Process(in, "contenders", contenders[T](size)), "overall", codec.Int64, values, func(record) (int64, error) { return 0, nil }, size,
		func(a, b best[T]) (best[T], error) { return better(a, b), nil })
	results, _ := topology.Window(all, "best", topology.Tumbling(size), topology.Aggregator[int64, best[T], best[T]]{
		Codec: values,
		Add:   func(acc best[T], r record) (best[T], error) { return better(acc, r.Value), nil },
	})
	return results
}
