package conformance

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

type timerCase struct {
	OnTimer []struct {
		Key   string
		Timer int64
		Do    []timerOp
	} `json:"on_timer"`
	Steps []struct {
		Watermark    *int64
		WatermarkOut *int64 `json:"watermark_out"`
		Key          string
		TS           int64
		Do           []timerOp
		Want         []timerOutput
	}
}

type timerOp struct {
	Op    string
	Timer int64
}

type timerOutput struct {
	Key       string
	Timer     *int64
	Watermark int64
	TS        int64
}

var (
	timerInput   = topology.NewTopic("in", codec.String, codec.JSON[[]timerOp]())
	timerOutputs = topology.NewTopic("out", codec.String, codec.JSON[timerOutput]())
)

func (c timerCase) job() *topology.Topology {
	job := topology.New("trace")
	played := topology.Process(topology.Source(job, timerInput), "play", func(s *topology.Scope[string, timerOutput]) topology.Handler[string, []timerOp] {
		var timers topology.Timers
		apply := func(ops []timerOp) {
			for _, op := range ops {
				map[string]func(time.Time){"register": timers.Set, "delete": timers.Delete}[op.Op](time.UnixMilli(op.Timer))
			}
		}
		used := stores.NewMap(s.State, "used", codec.Int64, codec.String) // a rule runs only once
		timers = s.EventTimers("timers", func(timer topology.Timer[string]) error {
			at := timer.Time.UnixMilli()
			s.Emit(timerOutput{Key: timer.Key, Timer: &at, Watermark: s.Watermark().UnixMilli()})
			for _, rule := range c.OnTimer {
				if rule.Key == timer.Key && rule.Timer == at && !used.Contains(at) {
					used.Put(at, "")
					apply(rule.Do)
				}
			}
			return nil
		})
		return func(r topology.Record[string, []timerOp]) error {
			s.Emit(timerOutput{Key: r.Key, Watermark: s.Watermark().UnixMilli()})
			apply(r.Value)
			return nil
		}
	})
	// Kafka has no times before 1970, so each output's time goes into its value.
	topology.Process(played, "stamp", func(s *topology.Scope[string, timerOutput]) topology.Handler[string, timerOutput] {
		return func(r topology.Record[string, timerOutput]) error {
			r.Value.TS = r.Time.UnixMilli()
			s.EmitWith(r.Value, s.Now(), nil)
			return nil
		}
	}).Sink(timerOutputs)
	return job
}

// ranked puts one step's outputs in the traces' order, which is free of the order
// of different keys at one time.
func ranked(outputs []timerOutput) string {
	type item struct {
		rank int64
		timerOutput
	}
	var items []item
	rank := int64(math.MinInt64)
	for _, o := range outputs {
		rank = max(rank, o.TS)
		items = append(items, item{rank, o})
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Key, b.Key)) })
	data, _ := json.Marshal(items) // strings and integers always encode
	return string(data)
}

func playTimers(t *testing.T, line []byte, options []topologytest.Option) {
	c := parse[timerCase](t, line)
	topologytest.Run(t, c.job, func(t *testing.T, d *topologytest.Driver) {
		watermark := int64(math.MinInt64)
		for i, step := range c.Steps {
			if step.Watermark != nil {
				d.AdvanceWatermark(time.UnixMilli(*step.Watermark))
			} else {
				topologytest.SendRecord(d, timerInput, topology.Record[string, []timerOp]{Key: step.Key, Value: step.Do, Time: time.UnixMilli(step.TS)})
			}
			if step.WatermarkOut != nil {
				watermark = *step.WatermarkOut
			}
			if got, want := ranked(topologytest.Values(d, timerOutputs)), ranked(step.Want); got != want || d.Watermark().UnixMilli() != watermark {
				t.Fatalf("step %d:\n got %s, watermark %d\nwant %s, watermark %d", i, got, d.Watermark().UnixMilli(), want, watermark)
			}
		}
		if letters := d.DeadLetters(); len(letters) > 0 {
			t.Errorf("dead letters: %q", letters)
		}
	}, append(options, topologytest.ManualWatermark(), topologytest.StartAt(time.UnixMilli(1<<42)))...)
}
