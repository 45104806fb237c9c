package processor

import (
	"bytes"
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/pipeline"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

// dumpedGroups has a pipeline's states, and others of the Go API.
func dumpedGroups(t testing.TB) []*topology.Group {
	job, err := pipeline.Compile("test", []byte(`
source: {topic: in}
steps:
  - aggregate: {name: totals, fields: {count: count(), sum: sum(value.n), mean: avg(value.n), last: last(value)}}
  - aggregate: {name: means, fields: {mean: avg(value.n)}}
  - window: {name: w, tumbling: 1s, fields: {n: count()}}
sink: {topic: out}`))
	if err != nil {
		t.Fatal(err)
	}
	type mean struct{ Sum, N float64 }
	topology.Process(topology.Source(job, topology.NewTopic("other", codec.Int64, codec.String)), "typed", func(s *topology.Scope[int64, string]) topology.Handler[int64, string] {
		stores.NewList(s.State, "list", codec.Bytes)
		stores.NewMap(s.State, "map", codec.String, codec.Nullable(codec.String))
		stores.NewOperatorList(s.State, "own", codec.Int32)
		stores.NewAggregating(s.State, "mean", codec.Struct[mean](), func(m mean, _ int) mean { return m }, func(m mean) float64 { return m.Sum / m.N })
		return func(topology.Record[int64, string]) error { return nil }
	})
	groups, err := job.Groups("app")
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

func readSeed(groups []*topology.Group, text string) (*seed, error) {
	s := newSeed(groups, &sorter{backend: memory.NewBudget(math.MaxInt64).Open(), limit: 100})
	return s, s.read(context.Background(), strings.NewReader(text), &meter{next: time.Now().Add(time.Hour)})
}

var goodLines = []string{
	`{"state":"totals","key":"é","value":{"count":3,"sum":16,"mean":5.333333333333333,"last":{"a":[1]}},"written":5,"task":0}`,
	`{"state":"w.timers","key":"","time":-1,"written":5,"task":0}`,
	`{"state":"list","key":9007199254740993,"value":"/w==","written":5,"task":0}`,
	`{"state":"map","key":1,"map_key":"a","value":"\"5\"","written":5,"task":0}`,
	`{"state":"own","value":7,"written":5,"task":0}`,
	`{"state":"mean","key":1,"value":{"Sum":1.5,"N":2},"written":5,"task":0}`,
	`{"state":"totals","key":"�","raw_key":"` + checksumOf([]byte(`"�"`)) + `:/w==","value":{"count":0,"sum":null,"mean":null,"last":null},"written":5,"task":0}`,
}

var badLines = map[string]string{
	`[1]`:                         "not a JSON object",
	`{"state":"totals"`:           "not one whole line",
	`{"state":"own","value":1}{}`: "goes on after",
	`{"key":"a"}`:                 `no "state"`,
	`{"end":{}}`:                  "first line is missing",
	`{"dump":{"version":2}}`:      "later release",
	"{\"state\":\"\xe9\"}":        "not UTF-8",

	`{"state":"total","key":"a","value":{}}`:                    `no state "total"`,
	`{"state":"totals","key":"a","vaule":{}}`:                   `"vaule"`,
	`{"state":"totals","value":{}}`:                             `needs a "key"`,
	`{"state":"totals","key":null,"value":{}}`:                  "cannot be null",
	`{"state":"totals","key":"a","value":{"count":1.5}}`:        "whole number",
	`{"state":"totals","key":"a","value":{"sum":"1"}}`:          "needs a number",
	`{"state":"means","key":"a","value":{"mean":2}}`:            "count() field",
	`{"state":"mean","key":1,"value":{"Summ":1}}`:               `"Summ"`,
	`{"state":"own","key":1,"value":1}`:                         `takes no "key"`,
	`{"state":"own","value":null}`:                              "cannot be null",
	`{"state":"own","value":1,"written":99999999999999}`:        "not a time in the past",
	`{"state":"own","value":2,"raw_value":"83dcefb7:AAAAAQ=="}`: "has been edited",
	`{"state":"w.timers","key":"a"}`:                            `needs a "time"`,
	`{"state":"w","key":"a","map_key":{"start":0},"value":{}}`:  "only raw bytes",
}

func TestALineIsDumpedAsItWasImported(t *testing.T) {
	groups := dumpedGroups(t)
	for _, text := range goodLines {
		s, err := readSeed(groups, text)
		line, _ := parseLine([]byte(text))
		var again []byte
		if err == nil {
			err = s.each(line.State, func(stored seedEntry) error {
				v := &s.states[line.State].View
				e, err := v.Kind.Split(stored.key, stored.value)
				again = appendEntry(again, v, e, stored.task)
				return err
			})
		}
		if err != nil || string(again) != text+"\n" {
			t.Errorf("%s gave %s, %v", text, again, err)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	groups := dumpedGroups(t)
	for text, says := range badLines {
		if _, err := readSeed(groups, "\r\n"+text); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func FuzzSeed(f *testing.F) {
	groups := dumpedGroups(f)
	f.Add(`{"dump":{"version":1,"tasks":{"in":1},"states":{"totals":{"source":"in","kind":"value"}}}}
{"position":{"source":"in","task":0,"stored":{"version":1}}}
{"in_flight":{"topic":"t","key":"","value":"EAA="}}
` + goodLines[0] + "\n" + `{"end":{"at_rest":true}}`)
	for _, text := range goodLines {
		f.Add(text)
	}
	for text := range badLines {
		f.Add(text)
	}
	f.Fuzz(func(_ *testing.T, text string) { _, _ = readSeed(groups, text) })
}

// Whatever a changelog holds, even what no codec can read, comes back from its line.
func FuzzEntry(f *testing.F) {
	var views []stores.View
	for _, g := range dumpedGroups(f) {
		views = append(views, g.Views...)
	}
	for state := range uint8(len(views)) {
		f.Add(state, []byte("\x00\x00\x00\x00\x00\x00\x00\x00\xff"), []byte("\x04mean\x04\x02\x01\x06"))
		f.Add(state, []byte("\x01k0123456789abcdef"), []byte{})
	}
	f.Fuzz(func(t *testing.T, state uint8, key, payload []byte) {
		v := &views[int(state)%len(views)]
		if v.Kind.Timers() {
			payload = nil
		}
		value := stores.Entry{Value: payload}.AppendValue(nil)
		was, err := v.Kind.Split(key, value)
		if err != nil {
			return
		}
		text := bytes.TrimSpace(appendEntry(nil, v, was, 0))
		line, err := parseLine(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		is, err := line.entry(v)
		if is.Sequence = was.Sequence; err != nil || !bytes.Equal(v.Kind.AppendKey(nil, is), key) || !bytes.Equal(is.AppendValue(nil), value) {
			t.Fatalf("%s gave %+v, %v", text, is, err)
		}
	})
}
