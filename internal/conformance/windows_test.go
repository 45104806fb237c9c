package conformance

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

const ms = time.Millisecond

type windowCase struct {
	Kind                     string
	Size, Slide, Gap, Offset time.Duration
	AllowedLateness          time.Duration `json:"allowed_lateness"`
	Steps                    []step
}

type tally struct{ Count, Sum int64 }

func (c windowCase) job() *topology.Topology {
	windows := map[string]topology.Windows{
		"tumbling": topology.Tumbling(c.Size * ms), "sliding": topology.Sliding(c.Size*ms, c.Slide*ms), "session": topology.Sessions(c.Gap * ms),
	}[c.Kind].Offset(c.Offset * ms).AllowedLateness(c.AllowedLateness * ms)
	job := topology.New("trace")
	results, late := topology.Window(topology.Source(job, numbers("in")), "windows", windows, topology.Aggregator[string, int64, tally]{
		Codec: codec.Struct[tally](),
		Add: func(t tally, r topology.Record[string, int64]) (tally, error) {
			return tally{t.Count + 1, t.Sum + r.Value}, nil
		},
		Merge: func(a, b tally) (tally, error) { return tally{a.Count + b.Count, a.Sum + b.Sum}, nil },
	})
	sinkStamped(topology.Map(results, func(r topology.Record[string, topology.Windowed[tally]]) (output, error) {
		w := r.Value
		return output{Start: w.Start.UnixMilli(), End: w.End.UnixMilli(), Count: w.Value.Count, Sum: w.Value.Sum}, nil
	}), "out")
	sinkLate(late, "in-late")
	return job
}

func playWindows(t *testing.T, line []byte, options []topologytest.Option) {
	parse[windowCase](t, line).play(t, options)
}

func (c windowCase) play(t *testing.T, options []topologytest.Option) {
	topologytest.Run(t, c.job, func(t *testing.T, d *topologytest.Driver) {
		watermark := int64(math.MinInt64)
		for i, step := range c.Steps {
			step.play(t, d, "in")
			watermark = step.check(t, d, i, watermark, ranked)
		}
		checkEmpty(t, d, c.Steps, "windows")
	}, eventTime(options)...)
}

// checkEmpty shows that the last watermark has left nothing behind.
func checkEmpty(t *testing.T, d *topologytest.Driver, steps []step, states ...string) {
	for _, step := range steps {
		for _, name := range states {
			if left := topologytest.AsList(topologytest.KeyedState(d, name, codec.String, step.Key), codec.Bytes); len(left) > 0 {
				t.Fatalf("state %q still has %d entries for key %q", name, len(left), step.Key)
			}
		}
	}
}

type joinCase struct {
	Lower, Upper   time.Duration
	LowerExclusive bool `json:"lower_exclusive"`
	UpperExclusive bool `json:"upper_exclusive"`
	Steps          []step
}

// job re-keys both sides, so their watermarks reach the join through its internal topics.
func (c joinCase) job() *topology.Topology {
	within := topology.Interval[int64, int64]{From: c.Lower * ms, To: c.Upper * ms, Left: codec.Int64, Right: codec.Int64}
	if c.LowerExclusive {
		within.From += ms
	}
	if c.UpperExclusive {
		within.To -= ms
	}
	job := topology.New("trace")
	pairs, lateLeft, lateRight := topology.IntervalJoin(topology.Source(job, numbers("left")), topology.Source(job, numbers("right")), "join", within,
		func(l, r topology.Record[string, int64]) (output, error) {
			return output{Left: l.Value, Right: r.Value}, nil
		})
	sinkStamped(pairs, "out")
	sinkLate(lateLeft, "left-late")
	sinkLate(lateRight, "right-late")
	return job
}

func playJoin(t *testing.T, line []byte, options []topologytest.Option) {
	c := parse[joinCase](t, line)
	topologytest.Run(t, c.job, func(t *testing.T, d *topologytest.Driver) {
		watermark := int64(math.MinInt64)
		for i, step := range c.Steps {
			step.play(t, d, step.Side)
			watermark = step.check(t, d, i, watermark, func(pairs []output) []output {
				return slices.SortedFunc(slices.Values(pairs), func(a, b output) int { return cmp.Or(cmp.Compare(a.Left, b.Left), cmp.Compare(a.Right, b.Right)) })
			})
		}
		checkEmpty(t, d, c.Steps, "join.left", "join.right")
	}, eventTime(options)...)
}
