package topologytest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

const ms = time.Millisecond

type stream = topology.Stream[string, string]

// concat shows which records a window has, and in what order.
var concat = topology.Aggregator[string, string, string]{
	Codec: codec.String,
	Add:   func(all string, r record) (string, error) { return all + r.Value, nil },
	Merge: func(a, b string) (string, error) { return a + b, nil },
}

func windowed(in *stream, name string, windows topology.Windows, agg topology.Aggregator[string, string, string]) *stream {
	results, _ := topology.Window(in, name, windows, agg)
	return topology.Map(results, func(r topology.Record[string, topology.Windowed[string]]) (string, error) {
		w := r.Value
		if w.Value == "ab" {
			return "", errors.New("on purpose")
		}
		return fmt.Sprint(w.Start.UnixMilli(), "-", w.End.UnixMilli(), " ", w.Value, " ", w.Timing), nil
	})
}

func building(build func(job *topology.Topology) *stream) func() *topology.Topology {
	return func() *topology.Topology {
		job := topology.New("job")
		build(job).Sink(out)
		return job
	}
}

func byValue(in *stream, name string) *stream {
	return topology.KeyBy(in, name, codec.String, codec.String, func(r record) (string, error) { return r.Value[:1], nil })
}

// With two partitions, these keys are in the first and the second.
const first, second = "a", "d"

func TestEarlyOnTimeAndLateResults(t *testing.T) {
	for name, c := range map[string]struct {
		windows topology.Windows
		want    [3]string
	}{
		"tumbling": {topology.Tumbling(10 * ms), [3]string{"10-20 xy early", "10-20 xyz on_time", "10-20 xyz! late"}},
		"session":  {topology.Sessions(5 * ms), [3]string{"11-17 xy early", "11-18 xyz on_time", "11-19 xyz! late"}},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, building(func(job *topology.Topology) *stream {
				return windowed(topology.Source(job, in), "w", c.windows.EarlyEvery(time.Second).AllowedLateness(50*ms), concat)
			}), func(t *testing.T, d *Driver) {
				sendAt(d, in, 11, "k", "x")
				sendAt(d, in, 12, "k", "y")
				d.Advance(time.Second)
				d.Advance(time.Second)
				expect(t, d, c.want[0])
				sendAt(d, in, 13, "k", "z")
				d.AdvanceWatermark(time.UnixMilli(30))
				sendAt(d, in, 14, "k", "!")
				d.Advance(time.Second)
				expect(t, d, c.want[1:]...)
				d.AdvanceWatermark(time.UnixMilli(100))
				sendAt(d, in, 14, "k", "?")
				expectDeadLetter(t, d, "it is late")
			})
		})
	}
}

func TestARecordInTimeNeverSplitsASession(t *testing.T) {
	d := New(t, building(func(job *topology.Topology) *stream {
		return windowed(byValue(topology.Source(job, in.OutOfOrder(ms)), "by-value"), "w", topology.Sessions(10*ms), concat)
	})())
	sendAt(d, in, 0, "k", "x")
	sendAt(d, in, 11, "k", "y")
	sendAt(d, in, 10, "k", "x")
	sendAt(d, in, 22, "k", "y")
	expect(t, d, "0-20 xx on_time")
}

func TestAWindowThatFailsLeavesTheOthersAlone(t *testing.T) {
	for _, span := range []int{3, 12} {
		Run(t, building(func(job *topology.Topology) *stream {
			return windowed(topology.Source(job, in), "w", topology.Sliding(time.Duration(span)*ms, ms), concat)
		}), func(t *testing.T, d *Driver) {
			sendAt(d, in, 100, "k", "a")
			sendAt(d, in, int64(100+span-1), "k", "b") // only one window has both
			d.AdvanceWatermark(time.UnixMilli(200))
			if letter := expectDeadLetter(t, d, "on purpose"); string(letter.Value) != fmt.Sprintf(`{"start":100,"end":%d,"value":"ab"}`, 100+span) {
				t.Errorf("the dead letter has %s", letter.Value)
			}
			if got := Values(d, out); len(got) != 2*span-2 {
				t.Errorf("the other windows are %q", got)
			}
			if left := AsList(KeyedState(d, "w", codec.String, "k"), codec.Bytes); len(left) > 0 {
				t.Errorf("%d entries are left", len(left))
			}
		})
	}
}

func TestASlidingWindowCostsTheSameAtAnyLength(t *testing.T) {
	for _, span := range []time.Duration{10, 1000} {
		var calls atomic.Int64
		agg := topology.Aggregator[string, string, string]{
			Codec: codec.String,
			Add:   func(string, record) (string, error) { calls.Add(1); return "", nil },
			Merge: func(string, string) (string, error) { calls.Add(1); return "", nil },
		}
		d := New(t, building(func(job *topology.Topology) *stream {
			return windowed(topology.Source(job, in), "w", topology.Sliding(span*ms, ms), agg)
		})())
		const records = 5000
		for at := range int64(records) {
			sendAt(d, in, 1000+at, "k", "")
		}
		if n := len(Values(d, out)); n != records-1 || calls.Load() > 5*records {
			t.Errorf("with a span of %d, %d windows took %d calls", span, n, calls.Load())
		}
	}
}

func TestWatermarksCrossAKeyBy(t *testing.T) {
	Run(t, building(func(job *topology.Topology) *stream {
		return windowed(byValue(byValue(topology.Source(job, in), "once"), "twice"), "w", topology.Tumbling(10*ms), concat)
	}), func(t *testing.T, d *Driver) {
		if d.partitionOf([]byte(first)) != 0 || d.partitionOf([]byte(second)) != 1 {
			t.Fatal("the keys share a partition")
		}
		sendAt(d, in, 1, first, "x1")
		sendAt(d, in, 25, first, "x2")
		sendAt(d, in, 2, second, "x3")
		expect(t, d)
		sendAt(d, in, 10, second, "x4")
		expect(t, d, "0-10 x1x3 on_time")

		// A quiet partition lets through only what the other had reached that long ago.
		d.Advance(9 * time.Second)
		sendAt(d, in, 35, first, "x5")
		d.Advance(time.Second)
		expect(t, d, "10-20 x4 on_time")
		d.Advance(time.Hour)
		expect(t, d, "20-30 x2 on_time")

		// However long it has been quiet, it is waited for again.
		sendAt(d, in, 90, first, "x6")
		d.Advance(9 * time.Second)
		sendAt(d, in, 36, second, "x7")
		d.Advance(10 * time.Second)
		expect(t, d, "30-40 x5x7 on_time")
	}, Partitions(2))
}

func TestATaskWithWindowsStillOpenIsNotPassedOver(t *testing.T) {
	Run(t, building(func(job *topology.Topology) *stream {
		inner := windowed(topology.Source(job, in), "inner", topology.Tumbling(10*ms), concat)
		return windowed(byValue(inner, "by-start"), "outer", topology.Tumbling(10*ms), concat)
	}), func(t *testing.T, d *Driver) {
		sendAt(d, in, 1, first, "x")
		sendAt(d, in, 2, second, "y")
		sendAt(d, in, 50, first, "z")
		d.Advance(time.Hour)
		expect(t, d)
		sendAt(d, in, 50, second, "z")
		expect(t, d, "0-10 0-10 x on_time0-10 y on_time on_time")
	}, Partitions(2))
}

func TestBranchAndRoute(t *testing.T) {
	other := text("other")
	d := New(t, building(func(job *topology.Topology) *stream {
		has := func(part string) func(record) bool {
			return func(r record) bool { return strings.Contains(r.Value, part) }
		}
		branches := topology.Source(job, in).Branch(has("1"), has("2"))
		branches[2].Route(func(r record) (string, error) { return r.Value, nil }, out, other)
		return branches[1]
	})())
	for _, value := range []string{"12", "2", "out", "other", "elsewhere"} {
		Send(d, in, "k", value)
	}
	expect(t, d, "2", "out")
	if got := Values(d, other); !slices.Equal(got, []string{"other"}) {
		t.Errorf("the other topic has %q", got)
	}
	expectDeadLetter(t, d, `"elsewhere" is not one of the topics`)
}
