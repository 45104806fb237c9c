package topologytest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

// Each input makes several records, so some are merged wherever the commits fall.
func TestCombineByGivesTheWindowsOfKeyBy(t *testing.T) {
	type number = topology.Record[string, int64]
	in, out := topology.NewTopic("in", codec.String, codec.Int64).OutOfOrder(50*ms), topology.NewTopic("out", codec.String, codec.String)
	merges := 0
	build := func(combine bool) func() *topology.Topology {
		return func() *topology.Topology {
			job := topology.New("job")
			source := topology.Source(job, in)
			parts := topology.FlatMap(source, func(r number) ([]int64, error) { return []int64{r.Value, r.Value * 7, 3, 0}, nil })
			// This fails a record after it has been merged.
			topology.Map(source, func(r number) (int64, error) {
				return 0, map[bool]error{true: errors.New("on purpose")}[r.Value%5 == 0]
			})
			key, add := func(r number) (string, error) { return fmt.Sprint(r.Value % 3), nil }, func(a, b int64) (int64, error) { return a + b, nil }
			var keyed *topology.Stream[string, int64]
			if combine {
				keyed = topology.CombineBy(parts, "by", codec.String, codec.JSON[int64](), key, 20*ms, func(a, b int64) (int64, error) { merges++; return add(a, b) })
			} else {
				keyed = topology.KeyBy(parts, "by", codec.String, codec.JSON[int64](), key)
			}
			sums, _ := topology.Window(keyed, "sums", topology.Sliding(60*ms, 20*ms), topology.Aggregator[string, int64, int64]{
				Codec: codec.Int64, Merge: add, Add: func(sum int64, r number) (int64, error) { return add(sum, r.Value) },
			})
			topology.Map(sums, func(r topology.Record[string, topology.Windowed[int64]]) (string, error) {
				return fmt.Sprint(r.Key, " ", r.Value.End.UnixMilli(), " ", r.Value.Value), nil
			}).Sink(out)
			return job
		}
	}
	results := func(d *Driver) []string {
		random := rand.New(rand.NewPCG(1, 2))
		for i := range int64(150) {
			SendRecord(d, in, number{Key: fmt.Sprint(i), Value: random.Int64N(1000), Time: time.UnixMilli(2*i + random.Int64N(50))})
		}
		d.AdvanceWatermark(time.UnixMilli(10_000))
		return slices.Sorted(slices.Values(Values(d, out)))
	}
	want := results(New(t, build(false)(), Partitions(2)))
	Run(t, build(true), func(t *testing.T, d *Driver) {
		if got := results(d); !slices.Equal(got, want) || len(want) < 40 || merges < 100 {
			t.Errorf("after %d merges, got\n%v\nwant\n%v", merges, got, want)
		}
	}, Partitions(2), Seeds(3))
}
