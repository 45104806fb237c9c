package conformance

import (
	"math"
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
		step
		Do []timerOp
	}
}

type timerOp struct {
	Op    string
	Timer int64
}

var timerInput = topology.NewTopic("in", codec.String, codec.JSON[[]timerOp]())

func (c timerCase) job() *topology.Topology {
	job := topology.New("trace")
	played := topology.Process(topology.Source(job, timerInput), "play", func(s *topology.Scope[string, output]) topology.Handler[string, []timerOp] {
		var timers topology.Timers
		apply := func(ops []timerOp) {
			for _, op := range ops {
				map[string]func(time.Time){"register": timers.Set, "delete": timers.Delete}[op.Op](time.UnixMilli(op.Timer))
			}
		}
		used := stores.NewMap(s.State, "used", codec.Int64, codec.String) // a rule runs only once
		timers = s.EventTimers("timers", func(timer topology.Timer[string]) error {
			at := timer.Time.UnixMilli()
			s.Emit(output{Key: timer.Key, Timer: &at, Watermark: s.Watermark().UnixMilli()})
			for _, rule := range c.OnTimer {
				if rule.Key == timer.Key && rule.Timer == at && !used.Contains(at) {
					used.Put(at, "")
					apply(rule.Do)
				}
			}
			return nil
		})
		return func(r topology.Record[string, []timerOp]) error {
			s.Emit(output{Key: r.Key, Watermark: s.Watermark().UnixMilli()})
			apply(r.Value)
			return nil
		}
	})
	sinkStamped(played, "out")
	return job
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
			watermark = step.check(t, d, i, watermark, ranked)
		}
	}, eventTime(options)...)
}
