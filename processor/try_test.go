package processor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/pipeline"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/topology"
)

func compiled(t *testing.T, yaml string) *topology.Topology {
	t.Helper()
	job, err := pipeline.Compile("the test", []byte(yaml))
	rig.Check(t, err)
	return job
}

// offline runs a command that needs no broker, with the least memory.
func offline(t *testing.T, job *topology.Topology, input string, args ...string) (out, errs string, err error) {
	t.Helper()
	call, err := parseCommand(args)
	rig.Check(t, err)
	config, err := offlineConfig(func(string) string { return "" }, job)
	config.MemoryLimit = minMemory
	rig.Check(t, err, prepare(job, &config))
	var stdout, stderr bytes.Buffer
	call.Config, call.job, call.in, call.out, call.errs = &config, job, strings.NewReader(input), &stdout, &stderr
	err = call.run(t.Context(), call)
	return stdout.String(), stderr.String(), err
}

func tried(t *testing.T, job *topology.Topology, input string, args ...string) string {
	t.Helper()
	out, errs, err := offline(t, job, input, append([]string{"try"}, args...)...)
	if err != nil {
		t.Fatal(err, errs)
	}
	return out
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

const minutes = `
source: {topic: in, time: value.ts, out_of_order: 5s}
steps: [key_by: value.shop, window: {name: w, tumbling: 1m, fields: {sum: sum(value.n)}}]
sink: {topic: out}`

func TestTryReadsFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `{"shop":"Zoë","n":1,"ts":1000}` + "\n" + `{"shop":"Zoë","n":2,"ts":2000}` + "\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	rig.Check(t, err)
	for _, input := range []string{clean, strings.TrimSpace(clean), "\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \t\r\n\r\n "), wide} {
		same(t, tried(t, compiled(t, minutes), input), `{"topic":"out","key":"Zoë","value":{"sum":3,"window_start":0,"window_end":60000},"time":59999}`)
	}
}

func TestTryReportsBadLinesByNumberAndGoesOn(t *testing.T) {
	out, errs, err := offline(t, compiled(t, minutes), `{"shop":"a","n":1,"ts":70000}

{"shop":
{"shop":"a","n":"x","ts":70001}
{"shop":"a","n":2,"ts":1}
{"shop":"a","n":4,"ts":70002}`, "try")
	same(t, out, `{"topic":"out","key":"a","value":{"sum":5,"window_start":60000,"window_end":120000},"time":119999}`)
	for _, want := range []string{"line 3: decoding the value", "line 4: w: ", "line 5: w: it is late"} {
		if !strings.Contains(errs, want) {
			t.Errorf("%q is not in %s", want, errs)
		}
	}
	same(t, fmt.Sprint(err), "failures: 3")
	_, _, err = offline(t, compiled(t, minutes), "\n"+strings.Repeat("x", maxLineBytes+1), "try")
	same(t, fmt.Sprint(err), "standard input: line 2 is over 64 MiB")
}

// Its state is many times the cache.
func TestTryEqualsAModel(t *testing.T) {
	type window struct {
		Shop  string
		Start int64
	}
	want, got, random := map[window]int64{}, map[window]int64{}, rand.New(rand.NewPCG(1, 2))
	var input strings.Builder
	for i := range int64(30_000) {
		shop, n, ts := fmt.Sprintf("%0900d", random.IntN(20_000)), random.Int64N(100), 4*i+random.Int64N(5000)
		want[window{shop, ts / 60_000 * 60_000}] += n
		fmt.Fprintf(&input, `{"shop":%q,"n":%d,"ts":%d}`+"\n", shop, n, ts)
	}
	for line := range strings.Lines(tried(t, compiled(t, minutes), input.String())) {
		var output struct {
			Key   string
			Value struct {
				Sum   int64
				Start int64 `json:"window_start"`
			}
		}
		rig.Check(t, json.Unmarshal([]byte(line), &output))
		got[window{output.Key, output.Value.Start}] += output.Value.Sum
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("its %d windows are not the model's %d", len(got), len(want))
	}
}

func TestTryJoinsEnvelopesAndFiles(t *testing.T) {
	job := compiled(t, `
source: {topic: orders}
steps:
  - lookup: {name: rate, topic: rates, key: value, left: true}
  - table: {name: customer, topic: customers, left: true}
  - join: {name: paid, source: {topic: payments}, from: 0s, to: 1m}
  - map: '[rate, customer, paid]'
sink: {topic: out}`)
	const rows = `{"topic":"customers","key":"a","ts":1,"payload":"\"DE\""}` + "\n"
	const streams = `{"topic":"rates","key":"EUR","ts":1,"payload":"2"}
{"topic":"orders","partition":3,"key":"a","ts":1000,"headers":["h","v"],"payload":"\"EUR\""}
{"topic":"payments","key":"a","ts":2000,"headers":{"h":"v"},"payload":{"cents": 5}}
{"topic":"payments","key":"a","ts":200000,"payload":"6"}`
	const want = `{"topic":"out","key":"a","value":[2,"DE",{"cents":5}],"time":2000,"headers":[{"key":"h","value":"v"}]}`
	same(t, tried(t, job, rows+streams, "--kcat"), want)
	path := filepath.Join(t.TempDir(), "rows")
	rig.Check(t, os.WriteFile(path, []byte(rows), 0o600))
	same(t, tried(t, job, streams, "-", "customers="+path, "--kcat"), want)

	_, errs, _ := offline(t, job, `{"topic":"order","payload":"1"}`+"\n"+`{"id":1}`, "try", "--kcat", "--json")
	if !strings.Contains(errs, "did you mean orders?") || !strings.Contains(errs, `"line":2,"error":"it is not an envelope`) {
		t.Error(errs)
	}
}

func TestTryEndsThoughATimerSetsItselfAgain(t *testing.T) {
	job := topology.New("job")
	topology.Process(topology.Source(job, topology.NewTopic("in", codec.Int32, codec.Int64)), "beat", func(s *topology.Scope[int32, int64]) topology.Handler[int32, int64] {
		var timers topology.Timers
		timers = s.EventTimers("beats", func(timer topology.Timer[int32]) error {
			s.Emit(timer.Time.UnixMilli())
			timers.Set(timer.Time.Add(time.Second))
			return nil
		})
		return func(r topology.Record[int32, int64]) error {
			timers.Set(r.Time.Add(time.Duration(r.Value) * time.Millisecond))
			return nil
		}
	}).Sink(topology.NewTopic("out", codec.Int32, codec.Int64))
	same(t, tried(t, job, `{"ts":10,"payload":"5"}`, "--kcat", "--key", "7"), `{"topic":"out","key":7,"value":15,"time":15}`)
}

func FuzzEnvelope(f *testing.F) {
	f.Add(`{"topic":"t","ts":1,"headers":["a",null],"key":"\u00e9","payload":"{}"}`)
	f.Add(`{"headers":{"a":"b"},"payload":null}`)
	f.Add(`{"headers":null,"payload":""}`)
	f.Add(`[{"payload":1}]`)
	f.Fuzz(func(t *testing.T, line string) {
		var r kgo.Record
		var fields map[string]json.RawMessage
		if parseEnvelope([]byte(line), &r) == nil && (json.Unmarshal([]byte(line), &fields) != nil || (r.Value == nil) != (string(fields["payload"]) == "null")) {
			t.Errorf("the value of %s is %q", line, r.Value)
		}
	})
}

func TestDescribe(t *testing.T) {
	out, _, err := offline(t, compiled(t, minutes), "", "describe")
	rig.Check(t, err)
	for _, want := range []string{"state w.timers: event-timers", "must exist in input keys: string, values: json out output", "app-w-rekey re-keying", "app-dlq"} {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			t.Errorf("%q is not in\n%s", want, out)
		}
	}
	job := topology.New("job")
	topic := func(name string) topology.Topic[string, string] {
		return topology.NewTopic(name, codec.String, codec.String)
	}
	topology.Process(topology.Source(job, topic("in")), "a\"]\n<b>", func(*topology.Scope[string, string]) topology.Handler[string, string] {
		return func(topology.Record[string, string]) error { return nil }
	}).Sink(topic("end"))
	out, _, err = offline(t, job, "", "describe", "--mermaid")
	rig.Check(t, err)
	same(t, out, `flowchart TD
  g0["a#34;#93;#10;#60;b#62;"]
  t0(["in"])
  t0 --> g0
  t1(["end"])
  g0 --> t1`)
}

func TestTryFindsEveryFileBeforeItReadsAny(t *testing.T) {
	out, _, err := offline(t, compiled(t, "{source: {topic: in}, sink: {topic: out}}"), "1\n", "try", "in=-", "in=missing.jsonl")
	if !errors.As(err, new(usageError)) || out != "" {
		t.Errorf("%v, after %q", err, out)
	}
}

func TestTryChecksOnlyTheSettingsThatItUses(t *testing.T) {
	variables := map[string]string{"WEIR_MEMORY_LIMIT": "lots", "WEIR_COMMIT_INTERVAL": "soon"}
	_, err := offlineConfig(func(name string) string { return variables[name] }, nil)
	if got := fmt.Sprint(err); !strings.Contains(got, "WEIR_MEMORY_LIMIT") || strings.Contains(got, "WEIR_COMMIT_INTERVAL") {
		t.Error(got)
	}
}
