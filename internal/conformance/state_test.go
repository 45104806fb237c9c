package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

type stateCase struct {
	Kind string
	TTL  *struct {
		MS                 int64
		Update, Visibility string
	}
	Steps []stateStep
}

type stateStep struct {
	Now     int64
	Key, Op string
	Value   int64
	Values  []int64
	MapKey  string `json:"map_key"`
	Entries map[string]int64
	Want    json.RawMessage `json:",omitempty"` // set for a read
}

func (c stateCase) refreshes() bool { return c.TTL != nil && c.TTL.Update == "on_read_and_write" }
func (c stateCase) hidesExpired() bool {
	return c.TTL != nil && c.TTL.Visibility == "never_return_expired"
}

func (c stateCase) options() (options []stores.Option) {
	if c.TTL == nil {
		return nil
	}
	if c.refreshes() {
		options = append(options, stores.RefreshOnRead())
	}
	if !c.hidesExpired() {
		options = append(options, stores.ReturnExpired())
	}
	return append(options, stores.TTL(time.Duration(c.TTL.MS)*time.Millisecond))
}

func optional(value int64, ok bool) *int64 {
	if !ok {
		return nil
	}
	return &value
}

func emit[T any](s *topology.Scope[string, json.RawMessage], answer T) {
	data, _ := json.Marshal(answer) // numbers, and lists and maps of them, always encode
	s.Emit(data)
}

// operations declares the case's state, and returns what each op does to it.
func (c stateCase) operations(s *topology.Scope[string, json.RawMessage]) map[string]func(stateStep) {
	switch c.Kind {
	case "value":
		v := stores.NewValue(s.State, "state", codec.Int64, c.options()...)
		return map[string]func(stateStep){
			"update": func(step stateStep) { v.Set(step.Value) },
			"value":  func(stateStep) { emit(s, optional(v.Get())) },
			"clear":  func(stateStep) { v.Clear() },
		}
	case "list":
		l := stores.NewList(s.State, "state", codec.Int64, c.options()...)
		return map[string]func(stateStep){
			"add":     func(step stateStep) { l.Add(step.Value) },
			"add_all": func(step stateStep) { l.Add(step.Values...) },
			"update":  func(step stateStep) { l.Replace(step.Values...) },
			"get":     func(stateStep) { emit(s, slices.AppendSeq([]int64{}, l.All())) },
			"clear":   func(stateStep) { l.Clear() },
		}
	case "map":
		m := stores.NewMap(s.State, "state", codec.String, codec.Int64, c.options()...)
		return map[string]func(stateStep){
			"put":      func(step stateStep) { m.Put(step.MapKey, step.Value) },
			"put_all":  func(step stateStep) { m.PutAll(maps.All(step.Entries)) },
			"remove":   func(step stateStep) { m.Remove(step.MapKey) },
			"get":      func(step stateStep) { emit(s, optional(m.Get(step.MapKey))) },
			"contains": func(step stateStep) { emit(s, m.Contains(step.MapKey)) },
			"is_empty": func(stateStep) { emit(s, m.IsEmpty()) },
			"entries":  func(stateStep) { emit(s, maps.Collect(m.All())) },
			"clear":    func(stateStep) { m.Clear() },
		}
	case "aggregating":
		type accumulator struct{ Sum, Count int64 }
		a := stores.NewAggregating(s.State, "state", codec.Struct[accumulator](),
			func(acc accumulator, n int64) accumulator { return accumulator{acc.Sum + n, acc.Count + 1} },
			func(acc accumulator) int64 { return acc.Sum*1000 + acc.Count }, c.options()...)
		return map[string]func(stateStep){
			"add":   func(step stateStep) { a.Add(step.Value) },
			"get":   func(stateStep) { emit(s, optional(a.Get())) },
			"clear": func(stateStep) { a.Clear() },
		}
	}
	r := stores.NewReducing(s.State, "state", codec.Int64, map[string]func(a, b int64) int64{
		"reducing_sum": func(a, b int64) int64 { return a + b },
		"reducing_max": func(a, b int64) int64 { return max(a, b) },
	}[c.Kind], c.options()...)
	return map[string]func(stateStep){
		"add":   func(step stateStep) { r.Add(step.Value) },
		"get":   func(stateStep) { emit(s, optional(r.Get())) },
		"clear": func(stateStep) { r.Clear() },
	}
}

// honourTTLInEmptiness makes the one change to Flink's answers. Flink counts a map's
// expired entries until they are cleaned up, even if they can never be returned, so
// its answer depends on when that happened. Weir does not count them.
func (c stateCase) honourTTLInEmptiness(t *testing.T) {
	written := map[string]map[string]int64{}
	for i, step := range c.Steps {
		if written[step.Key] == nil || step.Op == "clear" {
			written[step.Key] = map[string]int64{}
		}
		live := written[step.Key]
		maps.DeleteFunc(live, func(_ string, at int64) bool { return step.Now >= at+c.TTL.MS })
		for key := range live {
			if c.refreshes() && (step.Op == "entries" || (step.Op == "get" || step.Op == "contains") && key == step.MapKey) {
				live[key] = step.Now
			}
		}
		for key := range step.Entries {
			live[key] = step.Now
		}
		switch step.Op {
		case "put":
			live[step.MapKey] = step.Now
		case "remove":
			delete(live, step.MapKey)
		case "is_empty":
			if len(live) > 0 && string(step.Want) == "true" {
				t.Fatalf("step %d: Flink has no entry where this model has a live one", i)
			}
			c.Steps[i].Want = fmt.Append(nil, len(live) == 0)
		}
	}
}

func playState(t *testing.T, line []byte, options []topologytest.Option) {
	c := parse[stateCase](t, line)
	if c.Kind == "map" && c.hidesExpired() {
		c.honourTTLInEmptiness(t)
	}
	in := topology.NewTopic("in", codec.String, codec.JSON[stateStep]())
	out := topology.NewTopic("out", codec.String, codec.JSON[json.RawMessage]())
	job := func() *topology.Topology {
		job := topology.New("trace")
		topology.Process(topology.Source(job, in), "play", func(s *topology.Scope[string, json.RawMessage]) topology.Handler[string, stateStep] {
			operations := c.operations(s)
			return func(r topology.Record[string, stateStep]) error {
				operations[r.Value.Op](r.Value)
				return nil
			}
		}).Sink(out)
		return job
	}
	topologytest.Run(t, job, func(t *testing.T, d *topologytest.Driver) {
		var reads []int
		for i, step := range c.Steps {
			if step.Want != nil {
				reads = append(reads, i)
			}
			d.Advance(time.UnixMilli(step.Now).Sub(d.Now()))
			step.Want = nil
			topologytest.Send(d, in, step.Key, step)
		}
		answers := topologytest.Values(d, out)
		if letters := d.DeadLetters(); len(letters) > 0 || len(answers) != len(reads) {
			t.Fatalf("%d reads gave %d answers, and the dead letters %q", len(reads), len(answers), letters)
		}
		for n, i := range reads {
			// Encoding again puts the keys of an object in order.
			want := c.Steps[i].Want
			if want[0] == '{' {
				want, _ = json.Marshal(parse[map[string]int64](t, want))
			}
			if want, _ = json.Marshal(want); string(answers[n]) != string(want) {
				t.Fatalf("step %d, %s: got %s, want %s", i, c.Steps[i].Op, answers[n], want)
			}
		}
	}, append(options, topologytest.StartAt(time.UnixMilli(0)))...)
}
