package conformance

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

// act does a few things to the current key's state, all drawn from seed, and
// returns what it saw. It may then fail.
func act(h handles, seed int64, setsTimers bool) (seen string, err error) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	see := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); len(text) < 100 {
			seen += text + "; "
		} else {
			seen += fmt.Sprint(text[:50], " and more: ", crc32.ChecksumIEEE([]byte(text)), "; ")
		}
	}
	// Now and then, more than a page of the backend.
	count := func() int64 { return []int64{0, 1, 1, 1, 2, 3, 3, 5, 8, 600}[random.IntN(10)] }
	values := func() (values []int64) {
		for range count() {
			values = append(values, random.Int64N(1000))
		}
		return values
	}
	see("%v", h.clocks())
	for range 1 + random.IntN(5) {
		n, list, clock := random.Int64N(8), h.list, random.IntN(2)
		if random.IntN(5) == 0 {
			list = h.taskList
		}
		at := time.UnixMilli(h.clocks()[1] + random.Int64N(40) - 10)
		switch random.IntN(20) {
		case 0:
			h.value.Set(n)
		case 1:
			[]func(){h.value.Clear, list.Clear, h.dict.Clear}[random.IntN(3)]()
		case 2:
			value, ok := h.value.Get()
			see("value %d %v", value, ok)
		case 3, 4:
			list.Add(values()...)
		case 5:
			list.Replace(values()...)
		case 6, 7:
			see("list %v", slices.Collect(list.All()))
		case 8:
			for value := range list.All() {
				if list.Add(value); value%4 == 0 {
					break
				}
			}
		case 9, 10:
			for i := range count() {
				h.dict.Put((n+i*7)%701, i)
			}
		case 11:
			h.dict.Remove(n)
		case 12:
			value, ok := h.dict.Get(n)
			see("entry %d %v, empty %v", value, ok, h.dict.IsEmpty())
		case 13, 14:
			var entries [][2]int64
			for key, value := range h.dict.All() {
				entries = append(entries, [2]int64{key, value})
			}
			see("map %v", entries)
		case 15:
			for key, value := range h.dict.All() {
				h.dict.Put(key, value+1)
				h.dict.Remove(key + n)
			}
		case 16, 17, 18:
			for i := range count() % 300 * (1 + n/7*100) {
				if setsTimers {
					h.timers[clock].Set(at.Add(time.Duration(i) * time.Millisecond))
				}
			}
		default:
			h.timers[clock].Delete(at)
		}
	}
	if random.IntN(6) == 0 {
		return "", errors.New("on purpose")
	}
	return seen, nil
}

// Most timers do little, and none sets another, so that firing ends.
func actOnTimer(h handles, at int64) (string, error) {
	if at%8 != 0 {
		return fmt.Sprint("timer ", at), nil
	}
	return act(h, at, false)
}

const outOfOrder = 5

var (
	seeds = topology.NewTopic("seeds", codec.String, codec.Int64).OutOfOrder(outOfOrder * time.Millisecond)
	seen  = topology.NewTopic("seen", codec.String, codec.String)
)

func randomJob(m *model) *topology.Topology {
	var options []stores.Option
	if m.ttl > 0 {
		options = append(options, stores.TTL(time.Duration(m.ttl)*time.Millisecond))
	}
	if m.refresh {
		options = append(options, stores.RefreshOnRead())
	}
	job := topology.New("random")
	topology.Process(topology.Source(job, seeds), "act", func(s *topology.Scope[string, string]) topology.Handler[string, int64] {
		h := handles{
			value: stores.NewValue(s.State, "value", codec.Int64, options...), dict: stores.NewMap(s.State, "map", codec.Int64, codec.Int64, options...),
			list: stores.NewList(s.State, "list", codec.Int64, options...), taskList: stores.NewOperatorList(s.State, "task-list", codec.Int64),
			clocks: func() [2]int64 { return [2]int64{s.Watermark().UnixMilli(), s.Now().UnixMilli()} },
		}
		emit := func(text string, err error) error {
			s.Emit(text)
			return err
		}
		onTimer := func(timer topology.Timer[string]) error { return emit(actOnTimer(h, timer.Time.UnixMilli())) }
		h.timers[0], h.timers[1] = s.EventTimers("event", onTimer), s.ProcessingTimers("processing", onTimer)
		return func(r topology.Record[string, int64]) error { return emit(act(h, r.Value, true)) }
	}).Sink(seen)
	return job
}

// An input is a record, which comes some time after the one before.
type input struct {
	after, at, seed int64
	key             string
}

// play returns the outputs that the inputs must give, and the number of dead letters.
func (m *model) play(inputs []input) (outputs []string, failures int) {
	run := func(key string, do func(handles) (string, error)) bool {
		before := maps.Clone(m.cells)
		m.key = key
		text, err := do(m.handles())
		if err != nil {
			m.cells = before
			failures++
		} else {
			outputs = append(outputs, fmt.Sprintf("%q: %s", key, text))
		}
		return err == nil
	}
	fire := func(kind int) {
		for timer, ok := m.takeTimer(kind); ok; timer, ok = m.takeTimer(kind) {
			if timer.index%8 != 0 { // it cannot fail, so nothing need be copied
				outputs = append(outputs, fmt.Sprintf("%q: timer %d", timer.key, timer.index))
				continue
			}
			run(timer.key, func(h handles) (string, error) { return actOnTimer(h, timer.index) })
		}
	}
	for _, in := range inputs {
		m.now += in.after
		fire(1)
		if run(in.key, func(h handles) (string, error) { return act(h, in.seed, true) }) && in.at-outOfOrder-1 > m.watermark {
			m.watermark = in.at - outOfOrder - 1
			fire(0)
		}
		fire(1)
	}
	return outputs, failures
}

func TestRandomJobsEqualTheModel(t *testing.T) {
	const start = 1_000_000
	keys := []string{"", "a", "a\x00", "\xff\xff", "a long key that is much like another, 1", "a long key that is much like another, 2"}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			m := &model{cells: map[address]cell{}, now: start, watermark: math.MinInt64, refresh: seed%3 == 2}
			m.ttl = int64(min(1, seed%3)) * (10 + random.Int64N(100))
			var inputs []input
			for now := int64(start); len(inputs) < 150; {
				after := random.Int64N(6)
				now += after
				inputs = append(inputs, input{after, now - random.Int64N(15), random.Int64(), keys[random.IntN(len(keys))]})
			}
			want, failures := m.play(inputs)

			for name, options := range backends {
				t.Run(name, func(t *testing.T) {
					topologytest.Run(t, func() *topology.Topology { return randomJob(m) }, func(t *testing.T, d *topologytest.Driver) {
						for _, in := range inputs {
							d.Advance(time.Duration(in.after) * time.Millisecond)
							topologytest.SendRecord(d, seeds, topology.Record[string, int64]{Key: in.key, Value: in.seed, Time: time.UnixMilli(in.at)})
						}
						got := topologytest.Output(d, seen)
						for i, r := range got[:min(len(got), len(want))] {
							if line := fmt.Sprintf("%q: %s", r.Key, r.Value); line != want[i] {
								t.Fatalf("output %d:\n got %s\nwant %s", i, line, want[i])
							}
						}
						if letters := len(d.DeadLetters()); len(got) != len(want) || letters != failures {
							t.Fatalf("%d outputs and %d dead letters, not %d and %d", len(got), letters, len(want), failures)
						}
					}, append(options(t), topologytest.StartAt(time.UnixMilli(start)))...)
				})
			}
		})
	}
}
