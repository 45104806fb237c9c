package conformance

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

// A step of a case in event time is a watermark or a record, with what follows from it.
type step struct {
	Watermark    *int64
	WatermarkOut *int64 `json:"watermark_out"`
	Side, Key    string
	TS, Value    int64
	Late         bool
	Want         []output
}

// An output has the fields of every kind of case.
type output struct {
	Key                    string
	TS                     int64
	Timer                  *int64
	Watermark              int64
	Start, End, Count, Sum int64
	Left, Right, Value     int64
}

func outputs(name string) topology.Topic[string, output] {
	return topology.NewTopic(name, codec.String, codec.JSON[output]())
}

// sinkStamped puts each output's key and time into its value, since Kafka has no times before 1970.
func sinkStamped(in *topology.Stream[string, output], topic string) {
	topology.Process(in, "stamp", func(s *topology.Scope[string, output]) topology.Handler[string, output] {
		return func(r topology.Record[string, output]) error {
			r.Value.Key, r.Value.TS = r.Key, r.Time.UnixMilli()
			s.EmitWith(r.Value, s.Now(), nil)
			return nil
		}
	}).Sink(outputs(topic))
}

func sinkLate(late *topology.Stream[string, int64], topic string) {
	sinkStamped(topology.Map(late, func(r topology.Record[string, int64]) (output, error) { return output{Value: r.Value}, nil }), topic)
}

func eventTime(options []topologytest.Option) []topologytest.Option {
	return append(options, topologytest.ManualWatermark(), topologytest.StartAt(time.UnixMilli(1<<42)))
}

func numbers(name string) topology.Topic[string, int64] {
	return topology.NewTopic(name, codec.String, codec.Int64)
}

// play does the step on a topic, and checks what goes to its late stream.
func (s step) play(t *testing.T, d *topologytest.Driver, topic string) {
	t.Helper()
	if s.Watermark != nil {
		d.AdvanceWatermark(time.UnixMilli(*s.Watermark), topic)
	} else {
		topologytest.SendRecord(d, numbers(topic), topology.Record[string, int64]{Key: s.Key, Value: s.Value, Time: time.UnixMilli(s.TS)})
	}
	var want []output
	if s.Late {
		want = []output{{Key: s.Key, TS: s.TS, Value: s.Value}}
	}
	if got := topologytest.Values(d, outputs(topic+"-late")); !slices.Equal(got, want) {
		t.Fatalf("at %+v, the late records are %+v", s, got)
	}
}

// check compares what the step has caused, and returns the watermark after it.
func (s step) check(t *testing.T, d *topologytest.Driver, i int, watermark int64, order func([]output) []output) int64 {
	t.Helper()
	if s.WatermarkOut != nil {
		watermark = *s.WatermarkOut
	}
	text := func(outputs []output) string {
		data, _ := json.Marshal(append([]output{}, order(outputs)...)) // strings and integers always encode
		return string(data)
	}
	if got, want := text(topologytest.Values(d, outputs("out"))), text(s.Want); got != want || d.Watermark().UnixMilli() != watermark {
		t.Fatalf("step %d:\n got %s, watermark %d\nwant %s, watermark %d", i, got, d.Watermark().UnixMilli(), want, watermark)
	}
	if letters := d.DeadLetters(); len(letters) > 0 {
		t.Fatalf("step %d has dead letters: %q", i, letters)
	}
	return watermark
}

// ranked puts one step's outputs in the traces' order, which is free of the order
// of different keys at one time.
func ranked(outputs []output) (ordered []output) {
	type item struct {
		rank int64
		output
	}
	var items []item
	rank := int64(math.MinInt64)
	for _, o := range outputs {
		rank = max(rank, o.TS)
		items = append(items, item{rank, o})
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Key, b.Key)) })
	for _, it := range items {
		ordered = append(ordered, it.output)
	}
	return ordered
}
