package registry

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/weir/weir/codec"
)

const (
	avroOrder = `{"id":-9007199254740993,"name":"é\"\n","paid":true,"weight":0.1,"ratio":1e+300,"note":null,"state":"SENT",` +
		`"at":1798859045678,"seen":"2027-01-02T03:04:05.678901Z","day":"1969-12-31","price":-12345678901234567890123.40,"tax":-0.005,` +
		`"blob":"AP8=","tags":{"a":-1},"parts":[{"n":1,"next":{"n":1099511627776,"next":null}},{"n":"x","next":null}]}`
	protoOrder = `{"id":-9007199254740993,"big_count":18446744073709551615,"name":"é\"\n","maybe":0,"state":"SENT","ratios":[0.1,2],` +
		`"tags":{"a":1},"at":"2027-01-02T03:04:05.678Z","boxed":9007199254740993,"blob":"AP8=","next":null,"account":7}`
)

func TestBytesAreConfluents(t *testing.T) {
	for _, c := range []struct {
		name                string
		format              Format
		file, message, json string
	}{
		{"avro", FormatAvro, "order.avsc", "", avroOrder},
		{"protobuf", FormatProtobuf, "order.proto", "Shop.Order", protoOrder},
		{"protobuf-first", FormatProtobuf, "order.proto", "", `{"text":"x","extra":null}`},
		{"json-schema", FormatJSONSchema, "order.schema.json", "", `{"id":9007199254740993,"name":"x"}`},
	} {
		f, text := newFixture(t), testdata(t, c.file)
		want := slices.Concat(header(1), golden(t, c.name))
		// The first registers its schema, which the second finds.
		for _, own := range []string{text, ""} {
			got, err := Text(f.client, c.format, Schema{Text: own, Subject: "s", Sink: true, Message: c.message}).Parse(c.json)
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: %v\n got %x\nwant %x", c.name, err, got, want)
			}
			expect(t, read(Text(f.client, c.format, Schema{Text: own, Message: c.message}), want), c.json)
		}
	}
}

func record(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }

func TestAvroValues(t *testing.T) {
	const (
		decimal = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
		micros  = `{"type":"long","logicalType":"timestamp-micros"}`
		millis  = `{"type":"long","logicalType":"timestamp-millis"}`
	)
	enum := func(rest string) string { return `{"type":"enum","name":"E","symbols":` + rest + `}` }
	n := record(`{"name":"n","type":"int"}`)
	for _, c := range [][4]string{ // the writer, any other reader, a value and what it becomes
		{`"int"`, "", `2147483648`, "dead letter: does not fit in int"},
		{`"long"`, "", `1.5`, "dead letter: round it"},
		{`"long"`, "", `2e3`, `2000`},
		{`"long"`, "", `1e999999999`, "dead letter: digits"},
		{`"long"`, "", `"1"`, "dead letter: it is a string, but the schema has long"},
		{`"float"`, "", `1e300`, "dead letter: does not fit"},
		{`"double"`, "", `"NaN"`, `"NaN"`},
		{`["float","double","long"]`, "", `9007199254740993`, `9007199254740993`},
		{`["float","double"]`, "", `0.123456789012`, `0.123456789012`},
		{`["null","string"]`, "", `1`, "dead letter: one of [null string]"},
		{decimal, "", `1.28`, `1.28`},
		{decimal, "", `"-1.28"`, `-1.28`},
		{decimal, "", `0`, `0.00`},
		{decimal, "", `1.285`, "dead letter: round it"},
		{decimal, "", `1000`, "dead letter: does not fit"},
		{micros, "", `1500`, `"1970-01-01T00:00:01.500000Z"`},
		{millis, "", `"1970-01-01T01:00:01.5+01:00"`, `1500`},
		{millis, "", `"1970-01-01T00:00:01.0005Z"`, "dead letter: round it"},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "", `"00112233-4455-6677-8899-aabbccddeeff"`, `"00112233-4455-6677-8899-aabbccddeeff"`},
		{n, "", ` { "n" : 1 , "n" : 2 } `, `{"n":1}`},
		{n, "", `{"n":1,"m":2}`, `dead letter: has no field "m"`},
		{n, "", `{}`, `dead letter: field "n": it is missing`},
		{`[` + n + `,{"type":"map","values":"int"}]`, "", `{"m":2}`, `{"m":2}`},
		{record(`{"name":"a","type":"string","default":"x"},{"name":"b","type":["int","null"]}`), "", `{}`, `{"a":"x","b":null}`},

		{n, record(`{"name":"m","aliases":["n"],"type":["null","double"]},{"name":"d","type":` + decimal + `,"default":"\u0001"}`), `{"n":1}`, `{"m":1,"d":0.01}`},
		{n, record(`{"name":"r","type":{"type":"array","items":"R"},"default":[]},{"name":"e","type":` + enum(`["A"]`) + `,"default":"A"},{"name":"f","type":"E","default":"A"}`), `{"n":1}`, `{"r":[],"e":"A","f":"A"}`},
		{
			record(`{"name":"a","type":"long"},{"name":"b","type":["null","bytes"]},{"name":"n","type":"int"},{"name":"c","type":{"type":"array","items":"string"}},{"name":"d","type":"string"}`),
			n, `{"a":-300,"b":"YWJj","n":7,"c":["x"],"d":"\""}`, `{"n":7}`,
		},
		{n, record(`{"name":"m","type":"int"}`), `{"n":1}`, "dead letter: no default"},
		{n, strings.Replace(n, `"R"`, `"S"`, 1), `{"n":1}`, "dead letter: record R cannot be read as record S"},
		{`"long"`, `"int"`, `1`, "dead letter: cannot be read as"},
		{`"string"`, `"bytes"`, `"a"`, `"YQ=="`},
		{`"string"`, decimal, `"1"`, "dead letter: cannot be read as"},
		{decimal, `"string"`, `0.49`, "dead letter: cannot be read as"},
		{`["null","int"]`, `"long"`, `1`, `1`},
		{`["null","int"]`, `"long"`, `null`, "dead letter: null cannot be read as long"},
		{enum(`["A","B"]`), enum(`["C","A"],"default":"C"`), `"B"`, `"C"`},
		{enum(`["A","B"]`), enum(`["A"]`), `"B"`, "dead letter: neither the symbol B"},
		{micros, millis, `1`, "dead letter: unit or scale"},
		{`["null",` + micros + `]`, `["null",` + millis + `]`, `null`, "dead letter: unit or scale"},
		{decimal, strings.Replace(decimal, `:2`, `:3`, 1), `1`, "dead letter: unit or scale"},
	} {
		writer := mustParse(t, FormatAvro, c[0], "")
		reader := writer
		if c[1] != "" {
			reader = mustParse(t, FormatAvro, c[1], "")
		}
		expect(t, transcode(writer, reader, c[2]), c[3])
	}
}

func TestProtobufValues(t *testing.T) {
	parse := func(messages string) schema { return mustParse(t, FormatProtobuf, `syntax = "proto3"; `+messages, "") }
	old := parse(`message M { int32 n = 1; string gone = 2; }`)
	expect(t, transcode(old, old, `{}`), `{"n":0,"gone":""}`)
	expect(t, transcode(old, old, `{"m":1}`), `dead letter: unknown field`)
	expect(t, transcode(old, parse(`message M { int64 m = 1; bool added = 3; }`), `{"n":-1,"gone":"x"}`), `{"m":-1,"added":false}`)
	expect(t, transcode(old, parse(`message M { sint32 n = 1; }`), `{}`), `dead letter: is written as optional int32, but read as optional sint32`)
	expect(t, transcode(old, parse(`message N { int32 n = 1; }`), `{}`), `dead letter: no message N`)
	expect(t, transcode(parse(`message N {} message M {}`), old, `{}`), `dead letter: it is a N, not a M`)

	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(old.(*protoSchema).file))
	check(t, err)
	expect(t, transcode(mustParse(t, FormatProtobuf, base64.StdEncoding.EncodeToString(descriptor), ""), old, `{"n":1}`), `{"n":1,"gone":""}`)
}

func TestReferences(t *testing.T) {
	for format, c := range map[Format][3]string{ // a name, its schema, and one that refers to it
		FormatAvro: {"x.In", `{"type":"record","name":"x.In","fields":[{"name":"n","type":"int"}]}`,
			record(`{"name":"in","type":"x.In"}`)},
		FormatProtobuf: {"x/in.proto", `syntax = "proto3"; message In { int32 n = 1; }`,
			`syntax = "proto3"; import "x/in.proto"; message R { In in = 1; }`},
		FormatJSONSchema: {"in.json", `{"properties":{"n":{"type":"integer"}}}`,
			`{"$id":"urn:r","properties":{"in":{"$ref":"http://127.0.0.1:1/in.json"}}}`},
	} {
		f := newFixture(t)
		f.add("in", format, c[1])
		f.add("out", format, c[2], sr.SchemaReference{Name: c[0], Subject: "in", Version: 1})
		sink := Text(f.client, format, Schema{Subject: "out", Sink: true})
		data, err := sink.Parse(`{"in":{"n":1}}`)
		check(t, err)
		expect(t, read(Text(f.client, format, Schema{}), data), `{"in":{"n":1}}`)
		_, err = sink.Parse(`{"in":{"n":true}}`)
		expect(t, outcome("", err), "dead letter: ")
	}
}

func TestSchemasFetchNothingThemselves(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	file, err := filepath.Abs("testdata/order.schema.json")
	check(t, err)
	for text, format := range map[string]Format{
		fmt.Sprintf(`{"$ref":%q}`, server.URL):                             FormatJSONSchema,
		fmt.Sprintf(`{"$schema":%q}`, server.URL):                          FormatJSONSchema,
		fmt.Sprintf(`{"$ref":"file://%s"}`, file):                          FormatJSONSchema,
		`syntax = "proto3"; import "testdata/order.proto"; message Own {}`: FormatProtobuf,
	} {
		expect(t, outcome("", Text(Detached(), format, Schema{Text: text}).Err()), "stop: not among the schema's references")
	}
}

// roundTrip checks that a value comes back from a sink, and from state with no registry.
func roundTrip[T any](t *testing.T, sink, source, kept *Codec[T], v T, equal func(a, b T) bool, shown string) []byte {
	t.Helper()
	check(t, codec.CheckLossless(kept))
	expect(t, outcome("", codec.CheckLossless(sink)), "dead letter: without Sink")
	local, err := kept.Encode(nil, &v)
	check(t, err)
	wire, err := sink.Parse(shown)
	check(t, err)
	for c, data := range map[*Codec[T]][]byte{source: wire, kept: local} {
		text, err := c.Show(data)
		expect(t, outcome(string(text), err), shown)
		var got T
		if check(t, c.Decode(data, &got)); !equal(got, v) {
			t.Errorf("got %+v, want %+v", got, v)
		}
	}
	return wire
}

type payment struct {
	ID    int64     `avro:"id"`
	At    time.Time `avro:"at"`
	Price *big.Rat  `avro:"price"`
	Note  *string   `avro:"note"`
}

const paymentFields = `{"name":"id","type":"long"},{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},` +
	`{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},{"name":"note","type":["null","string"]}`

func TestAvroTypes(t *testing.T) {
	f, s := newFixture(t), Schema{Text: record(paymentFields)}
	v := payment{1 << 60, time.UnixMicro(1).UTC(), big.NewRat(-3, 2), new("x")}
	kept := Avro[payment](New(Config{}), s)
	wire := roundTrip(t, Avro[payment](f.client, Schema{Text: s.Text, Subject: "s", Sink: true}), Avro[payment](f.client, s), kept, v,
		func(a, b payment) bool {
			return fmt.Sprint(a.ID, a.At, a.Price, *a.Note) == fmt.Sprint(b.ID, b.At, b.Price, *b.Note)
		},
		`{"id":1152921504606846976,"at":"1970-01-01T00:00:00.000001Z","price":-1.50,"note":"x"}`)

	// A later job reads both the topic and its state.
	type later struct {
		Number   int64  `avro:"number"`
		Currency string `avro:"currency"`
	}
	next := Avro[later](f.client, Schema{Text: record(`{"name":"number","aliases":["id"],"type":"long"},{"name":"currency","type":"string","default":"EUR"}`)})
	local, err := kept.Encode(nil, &v)
	check(t, err)
	for _, data := range [][]byte{wire, local} {
		text, err := next.Show(data)
		expect(t, outcome(string(text), err), `{"number":1152921504606846976,"currency":"EUR"}`)
	}

	type part struct {
		ID int64 `avro:"id"`
	}
	expect(t, outcome("", Avro[part](f.client, s).CheckLossless()), "dead letter: needs all of its schema's fields")
	expect(t, outcome("", Avro[part](f.client, Schema{Text: s.Text, Subject: "s", Sink: true}).Err()), "stop: needs all of its schema's fields")
}

func TestEqualKeysHaveEqualBytes(t *testing.T) {
	c := Avro[map[string]int](Detached(), Schema{Text: `{"type":"map","values":"long"}`})
	for range 20 {
		data, err := c.Encode(nil, &map[string]int{"c": 1 << 60, "a": 2, "b": 3})
		expect(t, outcome(string(data), err), localMark+`{"a":2,"b":3,"c":1152921504606846976}`)
	}
}

func TestProtobufTypes(t *testing.T) {
	const text = `syntax = "proto3"; package google.protobuf; message Unused {} message EnumValue { string name = 1; int32 number = 2; }`
	f := newFixture(t)
	wire := roundTrip(t, Protobuf[*typepb.EnumValue](f.client, Schema{Text: text, Subject: "s", Sink: true}),
		Protobuf[*typepb.EnumValue](f.client, Schema{}), Protobuf[*typepb.EnumValue](New(Config{}), Schema{}),
		&typepb.EnumValue{Name: "x"}, func(a, b *typepb.EnumValue) bool { return proto.Equal(a, b) }, `{"name":"x","number":0,"options":[]}`)
	expect(t, read(Text(f.client, FormatProtobuf, Schema{}), wire), `{"name":"x","number":0}`)
	_, err := Protobuf[*typepb.Option](f.client, Schema{Subject: "s"}).Show(wire)
	expect(t, outcome("", err), "dead letter: no message google.protobuf.Option")
}

func TestJSONSchemaTypes(t *testing.T) {
	type order struct {
		ID int64 `json:"id"`
	}
	f := newFixture(t)
	sink := JSONSchema[order](f.client, Schema{Text: testdata(t, "order.schema.json"), Subject: "s", Sink: true})
	source := JSONSchema[order](f.client, Schema{})
	roundTrip(t, sink, source, JSONSchema[order](New(Config{}), Schema{}), order{1<<53 + 1}, func(a, b order) bool { return a == b }, `{"id":9007199254740993}`)
	_, err := sink.Encode(nil, &order{-1})
	expect(t, outcome("", err), "dead letter: minimum")
	for text, want := range map[string]string{`{}`: "missing property", `{"id":1,"id":-1}`: "twice", `{"id":1e99999999}`: "digits"} {
		expect(t, outcome("", source.Decode(append(header(1), text...), new(order))), "dead letter: "+want)
	}
}

func TestAvroUnionsOfRecords(t *testing.T) {
	event := func(name string) string {
		return `{"type":"record","name":"` + name + `","fields":[{"name":"cents","type":"long"}]}`
	}
	for _, c := range [][3]string{
		{event("bank.Deposit"), event("bank.Withdrawal"), "bank.Withdrawal"},
		{event("in.Payment"), event("out.Payment"), "out.Payment"},
		{`{"type":"map","values":"long"}`, event("Fee"), "Fee"},
	} {
		text, second := "["+c[0]+","+c[1]+"]", []byte{2, 14}
		writer, reader := mustParse(t, FormatAvro, text, ""), mustParse(t, FormatAvro, text, "")
		read, err := reader.reading(writer)
		check(t, err)
		shown, err := read(nil, second)
		check(t, err)
		if got, err := writer.fromJSON(nil, string(shown), true); !bytes.Equal(got, second) {
			t.Errorf("%s: %x became %s, and then %x: %v", text, second, shown, got, err)
		}
		expect(t, string(shown), `{"@type":"`+c[2]+`","cents":7}`)
	}

	union := mustParse(t, FormatAvro, "["+event("Deposit")+","+event("Withdrawal")+","+record(`{"name":"n","type":"int"}`)+"]", "")
	expect(t, transcode(union, union, `{"cents":7}`), `dead letter: fits both record Deposit and record Withdrawal`)
	expect(t, transcode(union, union, `{"cents":7,"@type":"Fee"}`), `dead letter: @type`)
	expect(t, transcode(union, union, `{"n":7}`), `{"@type":"R","n":7}`)
	alone := mustParse(t, FormatAvro, event("Withdrawal"), "")
	expect(t, transcode(alone, union, `{"@type":"Withdrawal","cents":7}`), `{"@type":"Withdrawal","cents":7}`)
	expect(t, transcode(alone, alone, `{"@type":"Deposit","cents":7}`), `dead letter: @type`)
}

func TestProtobufImportsThatAreBuiltIn(t *testing.T) {
	s := mustParse(t, FormatProtobuf, `syntax = "proto3";
		import "google/type/money.proto"; import "google/type/interval.proto"; import "google/protobuf/timestamp.proto";
		import "confluent/meta.proto"; import "confluent/type/decimal.proto";
		message M {
			google.type.Money price = 1;
			google.type.Interval valid = 2;
			google.protobuf.Timestamp at = 3;
			confluent.type.Decimal tax = 4 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}], tags: ["PII"]}];
		}`, "")
	const value = `{"price":{"currency_code":"EUR","units":9007199254740993,"nanos":5},"valid":{"start_time":"2027-01-02T03:04:05Z","end_time":null},` +
		`"at":null,"tax":{"value":"AQ==","precision":3,"scale":2}}`
	expect(t, transcode(s, s, value), value)
}

func TestPythonsDescriptors(t *testing.T) {
	source := mustParse(t, FormatProtobuf, `syntax = "proto3"; message M { int32 unit_price = 1; map<string, int32> tags = 2; }`, "")
	file := protodesc.ToFileDescriptorProto(source.(*protoSchema).file)
	message := file.GetMessageType()[0]
	for _, field := range slices.Concat(message.GetField(), message.GetNestedType()[0].GetField()) {
		field.JsonName = nil
	}
	descriptor, err := proto.Marshal(file)
	check(t, err)
	s := mustParse(t, FormatProtobuf, base64.StdEncoding.EncodeToString(descriptor), "")
	expect(t, transcode(s, s, `{"unitPrice":1,"tags":{"a":2}}`), `{"unit_price":1,"tags":{"a":2}}`)
}
