package pipeline

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

func TestTextAndRaw(t *testing.T) {
	const through = "steps: [filter: value != nil, key_by: value, dedupe: {name: seen}]\n"
	newJob(t).expect("source: {topic: in, format: raw}\n"+through+"sink: {topic: out, format: raw}",
		"\xff\x00\x1e\"", "\xff\x00\x1e\"", "\xff\x00\x1e\"", "-", "", "", "tombstone", "-")
	newJob(t).expect("source: {topic: in, format: text}\n"+through+"sink: {topic: out, format: text}",
		" é\"<\n", " é\"<\n", "null", "null", "", "", "\xff", "error: format: raw")
	newJob(t).expect("source: {topic: in, format: text}\nsteps: [map: 'split(value, \",\")']\nsink: {topic: out, format: text}", "a,b", `["a","b"]`)
	newJob(t).expect("source: {topic: in}\nsink: {topic: out, format: raw}", `"YQ=="`, "a", `1`, "error: base64", "tombstone", "tombstone")
}

func FuzzTextAndRaw(f *testing.F) {
	f.Add([]byte("\x00\\\"\u2028😀\ufffd"))
	f.Add([]byte("\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, c := range []codec.Codec[message]{textCodec{}, rawCodec{}} {
			var m message
			if c.Decode(data, &m) != nil || data == nil {
				continue
			}
			if got, err := c.Encode(nil, &m); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%s: %q became %q: %v", c.Format(), data, got, err)
			}
		}
	})
}

// startRegistry returns it with a function that registers an Avro schema and makes a record of it.
func startRegistry(t *testing.T) (*srfake.Registry, func(subject, schema, value string) []byte) {
	server := srfake.New()
	t.Cleanup(server.Close)
	t.Setenv("WEIR_SCHEMA_REGISTRY_URL", server.URL())
	return server, func(subject, schema, value string) []byte {
		id, _, err := server.RegisterSchema(subject, sr.Schema{Schema: schema})
		if err != nil {
			t.Fatal(err)
		}
		return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value...)
	}
}

const (
	shopKey   = `{"type":"record","name":"K","fields":[{"name":"id","type":"long"}]}`
	regionKey = `{"type":"record","name":"K","fields":[{"name":"region","type":"string","default":""},{"name":"id","type":"long"}]}`
)

func TestKeysKeepTheirStateAcrossSchemas(t *testing.T) {
	server, avro := startRegistry(t)
	job := compile(t, fmt.Sprintf(`
source: {topic: in, format: avro, key_format: avro, key_schema: %[1]s}
steps:
  - lookup: {name: rate, topic: rates, key: value, format: text, key_format: avro, key_schema: long}
  - table: {name: shop, topic: shops, format: avro, key_format: avro, key_schema: %[1]s}
  - aggregate: {name: totals, fields: {sum: sum(value)}}
  - map: '{"text": shop + rate + string(totals.sum)}'
sink:
  topic: out
  format: protobuf
  schema: syntax = "proto3"; message M { string text = 1; }
  key_format: avro
  key_schema: %[1]s`, shopKey))
	old, current := avro("in-key", shopKey, "\x0e"), avro("in-key", regionKey, "\x02x\x0e")
	d := topologytest.New(t, job, topologytest.Partitions(4))
	d.SendRaw("shops", current, avro("shops-value", `"string"`, "\x02s"), d.Now(), nil)
	d.SendRaw("rates", avro("rates-key", `"int"`, "\x02"), []byte("r"), d.Now(), nil)
	d.SendRaw("in", old, avro("in-value", `"int"`, "\x02"), d.Now(), nil)
	d.Restart()
	d.SendRaw("in", current, avro("in-value", `"long"`, "\x02"), d.Now(), nil)

	written, _ := server.GetSchema("out-value", 1)
	key, _ := server.GetSchema("out-key", 1)
	var got, want string
	for _, r := range topologytest.Output(d, topology.NewTopic("out", codec.String, codec.String)) {
		got += r.Key + r.Value
	}
	for _, text := range []string{"sr1", "sr2"} {
		want += fmt.Sprintf("\x00\x00\x00\x00%c\x0e\x00\x00\x00\x00%c\x00\n\x03%s", key.ID, written.ID, text)
	}
	if got != want {
		t.Errorf("got %q, want %q; dead letters: %v", got, want, d.DeadLetters())
	}
	if server.SubjectExists("shops-key") {
		t.Error("a table has registered a schema")
	}
}

func TestFormatsOfRoutesAndLateTopics(t *testing.T) {
	server, _ := startRegistry(t)
	dir := t.TempDir()
	t.Setenv("WEIR_PIPELINE_FILE", filepath.Join(dir, "pipeline.yaml"))
	if err := os.WriteFile(filepath.Join(dir, "n.avsc"), []byte("\ufeff\"long\"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	d := topologytest.New(t, compile(t, `
source: {topic: in, time: value}
steps:
  - window: {name: w, tumbling: 1s, fields: {n: count()}, late: {topic: late, format: avro, schema_file: n.avsc, key_format: avro, key_schema: long}}
  - map: value.window_start
sink: {route: 'value == 0 ? "a" : "b"', topics: [a, {topic: b, format: text}], format: json-schema, schema: {type: integer}, subject: numbers}`))
	for _, value := range []string{"1", "1001", "2001", "2"} {
		d.SendRaw("in", []byte("7"), []byte(value), time.Now(), nil)
	}
	for topic, want := range map[string]string{"a": "7 \x00\x00\x00\x00\x010", "b": "7 1000", "late": "\x00\x00\x00\x00\x02\x0e \x00\x00\x00\x00\x02\x04"} {
		if got := topologytest.Output(d, topology.NewTopic(topic, codec.String, codec.String)); len(got) != 1 || got[0].Key+" "+got[0].Value != want {
			t.Errorf("%s: got %+v, want %q; dead letters: %v", topic, got, want, d.DeadLetters())
		}
	}
	if !server.SubjectExists("numbers") {
		t.Error("the subject was not used")
	}
}

func TestDetachedFormats(t *testing.T) {
	job := compile(t, "source: {topic: in, format: protobuf, key_format: avro, key_schema: long}\nsink: {topic: out, format: avro, schema: "+regionKey+"}")
	groups, err := job.Groups("app")
	if err != nil {
		t.Fatal(err)
	}
	in, out := groups[0].Ports[0], groups[0].Ports[1]
	in.Value.Remote.Detach()
	key, keyErr := in.Key.Parse("7")
	value, err := in.Value.Parse(`{"id": 1}`)
	if err != nil || keyErr != nil {
		t.Fatal(err, keyErr)
	}
	d := topologytest.New(t, job)
	d.SendRaw("in", key, value, d.Now(), nil)
	r := topologytest.Output(d, topology.NewTopic("out", codec.String, codec.Bytes))[0]
	if shown, err := out.Value.Show(r.Value); r.Key != "7" || string(shown) != `{"region":"","id":1}` {
		t.Errorf("got %q and %s: %v", r.Key, shown, err)
	}
}

func TestSchemasInYAML(t *testing.T) {
	for written, want := range map[string]string{
		`[null, string]`: `["null","string"]`,
		`{name: a, type: [null, {type: array, items: [null, int]}], default: null}`: `{"default":null,"name":"a","type":["null",{"items":["null","int"],"type":"array"}]}`,
		`{default: {type: null, day: 2027-01-02}, enum: [null]}`:                    `{"default":{"day":"2027-01-02","type":null},"enum":[null]}`,
		`{properties: {404: {type: null}}}`:                                         `{"properties":{"404":{"type":"null"}}}`,
	} {
		var n yaml.Node
		if err := yaml.Unmarshal([]byte(written), &n); err != nil {
			t.Fatal(err)
		}
		if got, _, err := schemaText(map[string]*yaml.Node{"schema": n.Content[0]}, ""); got != want {
			t.Errorf("%s: got %s, want %s: %v", written, got, want, err)
		}
	}
}

func TestMistakesInFormats(t *testing.T) {
	for source, want := range map[string]string{
		"format: arvo":                   `no format "arvo"`,
		"schema: long":                   "schema needs one of these as the format",
		"format: avro, schema: lnog":     "the job's avro schema",
		"format: avro, schema: ''":       "schema is empty",
		"format: avro, schema_file: no":  "no such file",
		"format: protobuf, message: M":   "must be given here",
		"key_format: avro":               "give their topic a key_schema",
		"key_format: avro, murmur2: yes": "leave it out",
	} {
		_, err := Compile("test", []byte("source: {topic: in, "+source+"}\nsteps: [dedupe: {name: d}]\nsink: {topic: out}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}
