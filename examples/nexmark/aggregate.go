package nexmark

import (
	"slices"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// countBids counts the bids of each key in each window.
func countBids(events *stream, key func(Bid) int64, windows topology.Windows) *topology.Stream[int64, topology.Windowed[int64]] {
	keyed := topology.KeyBy(bids(events), "bids", codec.Int64, codec.Struct[Bid](), func(r topology.Record[int64, Bid]) (int64, error) {
		return key(r.Value), nil
	})
	counts, _ := topology.Window(keyed, "counts", windows, topology.Aggregator[int64, Bid, int64]{
		Codec: codec.Int64,
		Add:   func(n int64, _ topology.Record[int64, Bid]) (int64, error) { return n + 1, nil },
		Merge: func(a, b int64) (int64, error) { return a + b, nil },
	})
	return counts
}

// A best is a score, and all the items that have it.
type best[T any] struct {
	Score int64
	Items []T
}

func keepBest[T any]() topology.Aggregator[int64, best[T], best[T]] {
	return topology.Aggregator[int64, best[T], best[T]]{
		Codec: codec.Struct[best[T]](),
		Add: func(acc best[T], r topology.Record[int64, best[T]]) (best[T], error) {
			switch {
			case len(acc.Items) == 0 || r.Value.Score > acc.Score:
				acc = best[T]{r.Value.Score, slices.Clone(r.Value.Items)} // a record's value may be shared
			case r.Value.Score == acc.Score:
				acc.Items = append(acc.Items, r.Value.Items...)
			}
			return acc, nil
		},
	}
}

// top finds the best of all keys in each tumbling window, with ties in no fixed order.
//
// One task has to make that choice, so the records first compete in shards, which share
// out the work. That task then sees at most one record from each shard for each window.
func top[T any](in *topology.Stream[int64, best[T]], size time.Duration) *topology.Stream[int64, topology.Windowed[best[T]]] {
	const shards = 64
	winners := topology.Map(bestOf(in, "shards", shards, size), func(r topology.Record[int64, topology.Windowed[best[T]]]) (best[T], error) {
		return r.Value.Value, nil
	})
	// A window's result has the time of its last millisecond, so it falls in the same window again.
	return bestOf(winners, "overall", 1, size)
}

// bestOf folds the keys into n, and finds the best of each.
func bestOf[T any](in *topology.Stream[int64, best[T]], name string, n int64, size time.Duration) *topology.Stream[int64, topology.Windowed[best[T]]] {
	keyed := topology.KeyBy(in, name, codec.Int64, codec.Struct[best[T]](), func(r topology.Record[int64, best[T]]) (int64, error) {
		return r.Key % n, nil
	})
	results, _ := topology.Window(keyed, name+".best", topology.Tumbling(size), keepBest[T]())
	return results
}
