package pipeline

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

// A job is a series of pipelines deployed on the same state.
type job struct {
	t      *testing.T
	driver *topologytest.Driver
}

func newJob(t *testing.T) *job { return &job{t: t} }

func withSteps(steps string) string {
	return "source: {topic: in}\nsink: {topic: out}\nsteps:\n" + steps
}

func compile(t *testing.T, yaml string) *topology.Topology {
	t.Helper()
	compiled, err := Compile("test", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// send gives, for a value under the key "k", its output, "-" if there is none, or
// its error.
func (j *job) send(value string) string {
	data := []byte(value)
	if value == "tombstone" {
		data = nil
	}
	j.driver.SendRaw("in", []byte("k"), data, time.UnixMilli(1234), []topology.Header{{Key: "h", Value: []byte("old")}, {Key: "h", Value: []byte("new")}})
	if letters := j.driver.DeadLetters(); len(letters) > 0 {
		return "error: " + letters[0].Cause
	}
	switch outputs := topologytest.Values(j.driver, topology.NewTopic("out", codec.String, codec.Bytes)); {
	case len(outputs) == 0:
		return "-"
	case outputs[0] == nil:
		return "tombstone"
	default:
		return string(bytes.Join(outputs, []byte(" and ")))
	}
}

// expect takes pairs of a value and its result. An error need only contain the text given.
func (j *job) expect(yaml string, pairs ...string) {
	j.t.Helper()
	if j.driver == nil {
		j.driver = topologytest.New(j.t, compile(j.t, yaml), topologytest.StartAt(time.UnixMilli(1767225600000)))
	} else {
		j.driver.Deploy(compile(j.t, yaml))
	}
	for pair := range slices.Chunk(pairs, 2) {
		got := j.send(pair[0])
		if part, failed := strings.CutPrefix(pair[1], "error: "); got != pair[1] && (!failed || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
			j.t.Errorf("%s\non %.100s\n got %.200s\nwant %s", yaml, pair[0], got, pair[1])
		}
	}
}

func TestExpressions(t *testing.T) {
	const value = ` {"n":9007199254740993, "big":123456789012345678901, "f":1.10, "s":"\u00e9\"", "o":{"a.b":[1,{"x":2}],"no":null}, "t":true} `
	for source, want := range map[string]string{
		`value`: strings.TrimSpace(value),
		`{"z": value.n, a: {"f": value.f}, "missing": value.nope}`:                                                       `{"z":9007199254740993,"a":{"f":1.10},"missing":null}`,
		`[value.big, value.n + 2, value.n * -1, 7 / 2, 7 % 2]`:                                                           `[123456789012345678901,9007199254740995,-9007199254740993,3.5,1]`,
		`[value.o?.no, value.nope?.x.y, value?.n, value.o == nil, value.o.no == nil, value.big != nil, value?.o != nil]`: `[null,null,9007199254740993,false,true,true,true]`,
		`value.n?.x`: `error: value.n is a number, so it has no field "x"`,

		`value.f * 2`:                                               `2.2`,
		`upper(value.s) + key`:                                      `"É\"k"`,
		`value.o["a.b"][1].x`:                                       `2`,
		`value.o["a.b"]`:                                            `[1,{"x":2}]`,
		`value.nope?.x ?? "default"`:                                `"default"`,
		`value.o.no != nil && value.o.no.x`:                         `false`,
		`value.t ? headers.h : headers.x`:                           `"new"`,
		`[headers, headers.x, time]`:                                `[{"h":"new"},null,1234]`,
		`{(key): len(value)}`:                                       `{"k":6}`,
		`let twice = 2 * time; twice - 1`:                           `2467`,
		`sum(map(1..3, # * time))`:                                  `7404`,
		`value.nope`:                                                `null`,
		`[0 < time < 2000, 0 < value.f < 2, value.t ?: 3]`:          `[true,true,true]`,
		`[keys(value.o), values({b: 1, a: time}), toPairs({b: 1})]`: `[["a.b","no"],[1234,1],[["b",1]]]`,
		`[round(value.n), round(value.f), -value.f, abs(-2), int("7"), sum([]), sum([1, 2], # * 0.5)]`: `[9007199254740993,1,-1.1,2,7,0,1.5]`,
		`sum([9223372036854775807, 1])`: `error: does not fit`,
		`-(-9223372036854775807 - 1)`:   `error: does not fit`,
		`abs(-9223372036854775807 - 1)`: `error: does not fit`,
		`int(1e30)`:                     `error: does not fit`,
		`value.nope.x`:                  `error: map at line 4: value.nope is null or missing, so it has no field "x"`,
		`value.n * value.n`:             `error: does not fit in a 64-bit integer`,
		`9223372036854775807 + time`:    `error: does not fit`,
		`-9223372036854775807 - time`:   `error: does not fit`,
		`value.big + 1`:                 `error: invalid operation`,
		`time / 0`:                      `error: not a finite number`,
		`map(1..time * time, # + 1)`:    `error: costs more than`,
	} {
		newJob(t).expect(withSteps("- map: '"+source+"'"), value, want)
	}
}

func TestFilter(t *testing.T) {
	newJob(t).expect(withSteps("- filter: value.n != 0\n- filter: value.ok"),
		`{"n":1,"ok":true}`, `{"n":1,"ok":true}`,
		`{"n":0,"ok":true}`, `-`,
		`{"n":1,"ok":false}`, `-`,
		`{"n":1,"ok":"true"}`, `error: filter at line 5: the result must be true or false, but is a string`,
		`tombstone`, `error: value is null or missing`)
}

func TestValues(t *testing.T) {
	newJob(t).expect(withSteps(`- map: 'value == nil ? nil : value'`),
		`tombstone`, `tombstone`,
		`null`, `null`,
		"\ufeff 5\r\n", `5`,
		``, `error: it is empty`,
		`{"a":1}}`, `error: not valid JSON`,
		`NaN`, `error: not valid JSON`,
		"\"\xe9\"", `error: not UTF-8`,
		`"`+strings.Repeat(`\"[`, 1000)+`"`, `"`+strings.Repeat(`\"[`, 1000)+`"`,
		strings.Repeat("[", 8<<20), `error: nests more than 200 levels`)
}

func aggregating(settings string) string {
	return withSteps("- aggregate: {name: a, " + settings + "}\n- map: a")
}

func TestAggregateFunctions(t *testing.T) {
	newJob(t).expect(aggregating("fields: {n: count(), sum: sum(value.x), min: min(value.x), max: max(value.x), avg: avg(value.x), first: first(value.s), last: last(value.s)}"),
		`{"x":4,"s":"one"}`, `{"n":1,"sum":4,"min":4,"max":4,"avg":4,"first":"one","last":"one"}`,
		`{"x":-1,"s":[2]}`, `{"n":2,"sum":3,"min":-1,"max":4,"avg":1.5,"first":"one","last":[2]}`,
		`{"x":"5"}`, `error: aggregate at line 4: field "sum": sum needs a number, but the value is a string`,
		`{}`, `error: null or missing`,
		`{"x":4.5}`, `{"n":3,"sum":7.5,"min":-1,"max":4.5,"avg":2.5,"first":"one","last":null}`)
}

func TestWholeNumbersStayExact(t *testing.T) {
	newJob(t).expect(aggregating("fields: {sum: sum(value)}"),
		`9223372036854775806`, `{"sum":9223372036854775806}`,
		`2`, `error: does not fit in a 64-bit integer`,
		`9223372036854775808`, `error: a number that does not fit in 64 bits`,
		`1`, `{"sum":9223372036854775807}`)
	newJob(t).expect(aggregating("fields: {max: max(value)}"),
		`9007199254740992.0`, `{"max":9007199254740992}`,
		`9007199254740993`, `{"max":9007199254740993}`,
		`"a"`, `error: a string cannot be compared with a number`)
}

func TestOnlyChanged(t *testing.T) {
	newJob(t).expect(aggregating("only_changed: [max, s], fields: {n: count(), max: max(value.x), s: last(value.s)}"),
		`{"x":0}`, `{"n":1,"max":0,"s":null}`,
		`{"x":0.0}`, `-`,
		`{"x":-1}`, `-`,
		`{"x":2}`, `{"n":4,"max":2,"s":null}`,
		`{"x":1,"s":"é"}`, `{"n":5,"max":2,"s":"é"}`,
		`{"x":1,"s":"\u00e9"}`, `-`)
}

func TestLaterStepsSeeEveryAggregate(t *testing.T) {
	newJob(t).expect(withSteps(`
- aggregate: {name: a, fields: {n: count(), sum: sum(value)}}
- map: value * 10
- aggregate: {name: b, fields: {sum: sum(a.sum + value)}}
- map: '[value, a.sum, b.sum]'`), `1`, `[10,1,11]`, `2`, `[20,3,34]`)
}

func TestAggregateSurvivesChangedFields(t *testing.T) {
	j := newJob(t)
	j.expect(aggregating("fields: {n: count(), gone: last(value), sum: sum(value)}"), `5`, `{"n":1,"gone":5,"sum":5}`)
	j.expect(aggregating("fields: {sum: sum(value), new: min(value), n: count()}"), `7`, `{"sum":12,"new":7,"n":2}`)
}

func TestChangedMeaningIsRefusedAtStart(t *testing.T) {
	for want, deployments := range map[string][]string{
		`its field "x" as sum, but the job declares max`: {aggregating("fields: {x: sum(value)}"), aggregating("fields: {y: count()}"), aggregating("fields: {x: max(value)}")},
		`"JSON of value.a to string"`:                    {withSteps("- dedupe: {name: d, by: value.a}"), withSteps(`- dedupe: {name: d, by: ' value["a"] '}`), withSteps("- dedupe: {name: d, by: value.b}")},
	} {
		position, _ := task.ParsePosition(nil)
		for i, yaml := range deployments {
			groups, err := compile(t, yaml).Groups("app")
			if err == nil {
				_, err = position.TakeOver(groups[0], nil, 0)
			}
			if (err != nil) != (i == 2) || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s\ngot %v", yaml, err)
			}
		}
	}
}

func TestAggregateExpires(t *testing.T) {
	j, yaml := newJob(t), aggregating("ttl: 1D 12h, fields: {n: count()}")
	j.expect(yaml, `1`, `{"n":1}`)
	j.driver.Advance(36*time.Hour - time.Millisecond)
	j.expect(yaml, `1`, `{"n":2}`)
	j.driver.Advance(36 * time.Hour)
	j.expect(yaml, `1`, `{"n":1}`)
}

func TestDedupe(t *testing.T) {
	newJob(t).expect(withSteps("- dedupe: {name: seen}"), `1`, `1`, `2`, `-`)

	j, yaml := newJob(t), withSteps("- dedupe: {name: seen, by: value.id, ttl: 1h}\n- map: value.id")
	j.expect(yaml,
		`{"id":1}`, `1`, `{"id":1.0}`, `-`, `{"id":"1"}`, `"1"`, `{"id":"\u0031"}`, `-`,
		`{"id":9007199254740992}`, `9007199254740992`, `{"id":9007199254740993}`, `9007199254740993`,
		`{"id":{"a":1,"b":2}}`, `{"a":1,"b":2}`, `{"id":{ "b":2, "a":1 }}`, `-`,
		`{}`, `error: by: it is null or missing`)
	// A repeat does not make the first last longer.
	j.driver.Advance(59 * time.Minute)
	j.expect(yaml, `{"id":1}`, `-`)
	j.driver.Advance(time.Minute)
	j.expect(yaml, `{"id":1}`, `1`)
}

func TestSourceTime(t *testing.T) {
	newJob(t).expect("source: {topic: in, time: value}\nsteps: [map: time]\nsink: {topic: out}",
		`1767225600123`, `1767225600123`,
		`"2026-01-01T01:00:00.123+01:00"`, `1767225600123`,
		`"01/02/2026"`, `error: either its day or its month`,
		`1.5`, `error: whole milliseconds`)
}

func TestPipelineAsPeopleSaveIt(t *testing.T) {
	const clean = "source:\n  topic: in\nsteps:\n  - filter: value != 'é'\n  - aggregate:\n      name: a\n      fields:\n        n: count()\n  - map: a.n\nsink:\n  topic: out\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, yaml := range []string{
		clean, utf16, "\ufeff" + strings.ReplaceAll(clean, "\n", "  \r\n\r\n"), "---\n" + clean + "---\n",
		strings.NewReplacer("source", "Source", "filter", "FILTER", "count()", "COUNT( * )").Replace(clean),
	} {
		newJob(t).expect(yaml, `"é"`, `-`, `"e"`, `1`)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for yaml, want := range map[string]string{
		"":                                     "the pipeline is empty",
		"source: {topic: a}":                   `line 1: the pipeline needs "sink"`,
		"source: a\nsink: {}":                  "line 1: source must have entries",
		"source:\n\ttopic: a":                  "line 2: found character",
		"a: 1\n---\nb: 2":                      "line 2: a second YAML document",
		"sink: {topic: 'a b'}":                 `line 1: "a b" cannot name a topic`,
		"sink: {topic: a}\nsink: b":            `line 2: the pipeline has "sink" twice`,
		"source: {topic: a}\nsink: {topic: a}": "line 2: the sink is the source",
		strings.Repeat("#", maxBytes+1):        "1 MiB at most",

		withSteps("- windows: 5"):                                     `line 4: there is no step "windows"`,
		withSteps("- filter: true\n  map: value"):                     "line 5: a step has one name",
		withSteps("  - map: value\n  - map: value\n - map: value"):    "line 6: did not find expected",
		withSteps("- map: value\n- filter: \"a\" == key"):             "line 5: did not find expected",
		withSteps("- map: value\n- map: *nowhere"):                    "line 5: unknown anchor",
		withSteps("# caf\xe9"):                                        "line 4: it is not UTF-8",
		withSteps("- map: map(value, # * 2)"):                         "for a comment",
		aggregating("fields: {n: sum(value.a) / count()}"):            `line 4: field "n" must be one call`,
		aggregating("ttl: 1M, fields: {n: count()}"):                  `line 4: ttl: "1M" is not`,
		aggregating("ttl: 60, fields: {n: count()}"):                  `line 4: ttl: "60" is not`,
		withSteps("- dedupe: {name: a}\n- dedupe: {name: a}"):         `line 5: the name "a" is taken`,
		withSteps("- filter:"):                                        "line 4: filter is empty",
		withSteps("- filter: value.n >"):                              "line 4: filter: unexpected token",
		withSteps("- filter: valeu.n > 1"):                            "line 4: filter: unknown name valeu (did you mean value?); this step sees key, value",
		withSteps("- filter: 1 + 1"):                                  "line 4: filter: the result must be true or false",
		withSteps("- filter: ! value.ok"):                             "line 4: filter starts with !",
		withSteps("- filter: !value.ok"):                              "line 4: filter starts with !",
		withSteps("- filter: &x ! value.ok"):                          "line 4: filter starts with !",
		withSteps("- map: {id: value.id}"):                            "line 4: map must be text",
		withSteps("- map: value.a ? 1 : 2"):                           "line 4: mapping values are not allowed",
		withSteps("- map: '{a: 1, a: 2}'"):                            `line 4: map: the field "a" is given twice`,
		withSteps("- map: now()"):                                     "line 4: map: unknown name now",
		withSteps("- map: key.id"):                                    `line 4: map: key has no field "id"`,
		withSteps("- map: let value = 1; value"):                      "line 4: map: let value hides",
		aggregating("fields: {n: count()}") + ".m":                    `line 5: map: a has no field "m"; it has n`,
		aggregating("fields: {n: median(value)}"):                     `line 4: field "n" must be one call of count, sum`,
		aggregating("fields: {n: count(value)}"):                      "line 4: field \"n\": count takes no argument",
		aggregating("fields: {n: sum()}"):                             "line 4: field \"n\": sum needs an argument",
		aggregating("fields: {n: sum(a.n)}"):                          "unknown name a",
		aggregating("fields: {n: count()}, tll: 1h"):                  `line 4: aggregate has no setting "tll"`,
		aggregating("fields: {n: count()}, only_changed: m"):          `"m" is not one of n`,
		withSteps("- aggregate: {name: value, fields: {n: count()}}"): `line 4: the name "value" is taken`,
		withSteps("- aggregate: {name: a-b, fields: {n: count()}}"):   `line 4: expressions may use the name "a-b"`,
	} {
		if _, err := Compile("file", []byte(yaml)); err == nil || !strings.HasPrefix(err.Error(), "file: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\n got %v\nwant %s", yaml, err, want)
		}
	}

	_, err := Compile("file", []byte("sink: {topc: out}\nsteps:\n- map: (\nsource: {topic: in}"))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 3 || !strings.Contains(lines[2], "line 3") {
		t.Errorf("three mistakes gave:\n%v", err)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(aggregating("only_changed: n, fields: {n: sum(value.a + 1)}"))
	f.Add("source: &a {topic: in, time: value.ts}\nsteps: [filter: key in ['a'], map: '{a: value?.b}']\nsink: *a")
	f.Fuzz(func(t *testing.T, yaml string) {
		if compiled, err := Compile("file", []byte(yaml)); err == nil {
			if _, err := compiled.Groups("app"); err != nil {
				t.Errorf("it compiled, but cannot start: %v", err)
			}
		}
	})
}

func FuzzCells(f *testing.F) {
	fields := []field{{name: "a", function: fnLast}, {name: "b", function: fnLast}}
	c := &cellCodec{fields, make([]cell, 2)}
	for _, cells := range [][]cell{{{1, intDatum(-5)}, {300, textDatum("")}}, {{2, floatDatum(0.5)}, {1, jsonDatum("[1]")}}} {
		data, _ := c.Encode(nil, &cells)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var cells []cell
		if c.Decode(data, &cells) != nil {
			return
		}
		first := fmt.Sprint(cells)
		data, _ = c.Encode(nil, &cells)
		if err := c.Decode(data, &cells); err != nil || fmt.Sprint(cells) != first {
			t.Errorf("%s came back as %v, %v", first, cells, err)
		}
	})
}
