package registry

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir/weir/internal/rawjson"
)

func TestHostileRecordsAreCheap(t *testing.T) {
	doubling := `"null"`
	for i := range 40 {
		second := fmt.Sprintf(`"R%d"`, i-1)
		if i == 0 {
			second = doubling
		}
		doubling = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":%s}]}`, i, doubling, second)
	}
	huge := binary.AppendVarint(nil, 1<<40)
	var nested, boxed []byte
	for range 2 * maxDepth {
		nested = protowire.AppendBytes([]byte{1<<3 | 2}, nested)
		url := protowire.AppendString([]byte{1<<3 | 2}, "x/google.protobuf.Any")
		boxed = protowire.AppendBytes(append(url, 2<<3|2), boxed)
	}
	const chain = `syntax = "proto3"; import "google/protobuf/any.proto"; message M { M m = 1; google.protobuf.Any a = 2; }`
	for _, c := range []struct {
		format     Format
		text, want string
		data       []byte
	}{
		{FormatAvro, `"string"`, "ends in the middle", huge},
		{FormatAvro, `"int"`, "left after", []byte{0, 0}},
		{FormatAvro, `"bytes"`, "MiB", make([]byte, maxRecordBytes)},
		{FormatAvro, `{"type":"array","items":"long"}`, "too many", huge},
		{FormatAvro, `{"type":"array","items":{"type":"array","items":"null"}}`, "too many", append([]byte{126}, bytes.Repeat([]byte{0xfe, 0x3f, 0}, 63)...)},
		{FormatAvro, doubling, "too many", nil},
		{FormatAvro, record(`{"name":"r","type":["null","R"]}`), "deep", bytes.Repeat([]byte{2}, 1<<16)},
		{FormatProtobuf, chain, "depth", append([]byte{0}, nested...)},
		{FormatProtobuf, chain, "deep", protowire.AppendBytes([]byte{0, 2<<3 | 2}, boxed)},
		{FormatProtobuf, chain, "which of", huge},
		{FormatJSONSchema, `{}`, "deep", bytes.Repeat([]byte{'['}, 1<<16)},
	} {
		f := newFixture(t)
		data := slices.Concat(f.add("s", c.format, c.text), c.data)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		expect(t, read(Text(f.client, c.format, Schema{}), data), "dead letter: "+c.want)
		if c.format == FormatAvro {
			_, err := Avro[any](f.client, Schema{Text: c.text}).Show(data)
			expect(t, outcome("", err), "dead letter: ")
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 64<<20 {
			t.Errorf("%.50s took %d MiB", c.text, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

func TestUnionsOfRecordsAreSearchedOnlySoFar(t *testing.T) {
	s := mustParse(t, FormatAvro, record(`{"name":"x","type":["R",{"type":"record","name":"S","fields":[{"name":"x","type":["R","S"]}]}]}`), "")
	expect(t, transcode(s, s, strings.Repeat(`{"x":`, 60)+"1"+strings.Repeat("}", 60)), "dead letter: too many")
}

// fuzzFormat takes each input as a record and as JSON. What is read must be valid JSON, and stay the
// same when it is written and read again.
func fuzzFormat(f *testing.F, s schema, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
		f.Add(seed[:len(seed)/2])
	}
	read, err := s.reading(s)
	check(f, err)
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := rawjson.Check(string(data), maxDepth); err == nil {
			if written, err := s.fromJSON(nil, text, false); err == nil {
				data = written
			}
		}
		text, err := read(nil, data)
		if err != nil {
			return
		}
		if !json.Valid(text) {
			t.Fatalf("not JSON: %s", text)
		}
		// A decimal may be read with more digits than can be written.
		if again := transcode(s, s, string(text)); !strings.Contains(again, "does not fit in") && checkDepth(string(text)) == nil {
			expect(t, again, string(text))
		}
	})
}

func FuzzAvro(f *testing.F) {
	fuzzFormat(f, mustParse(f, FormatAvro, testdata(f, "order.avsc"), ""), golden(f, "avro"), []byte(avroOrder), make([]byte, 32))
}

func FuzzProtobuf(f *testing.F) {
	fuzzFormat(f, mustParse(f, FormatProtobuf, testdata(f, "order.proto"), "Shop.Order"), golden(f, "protobuf"), []byte(protoOrder))
}

func FuzzJSONSchema(f *testing.F) {
	fuzzFormat(f, mustParse(f, FormatJSONSchema, testdata(f, "order.schema.json"), ""), golden(f, "json-schema"), []byte(` {"id" : 1e3, "x": [[], {"\"": null}, "\\"]} `))
}

// FuzzAvroSchemas covers resolution, over any pair of schemas.
func FuzzAvroSchemas(f *testing.F) {
	order := testdata(f, "order.avsc")
	f.Add(order, strings.Replace(order, `"name": "note"`, `"name": "other"`, 1), golden(f, "avro"))
	f.Add(`["null",{"type":"map","values":"int"}]`, `{"type":"map","values":["double"]}`, []byte{2, 1, 6, 2, 'a', 2, 0})
	f.Add(record(``), record(`{"name":"r","type":{"type":"array","items":"R"},"default":[{"r":[]}]}`), []byte{})
	f.Fuzz(func(t *testing.T, writerText, readerText string, data []byte) {
		writer, err := parseAvro(document{text: writerText}, "")
		reader, readerErr := parseAvro(document{text: readerText}, "")
		if err != nil || readerErr != nil {
			return
		}
		read, err := reader.reading(writer)
		if err != nil {
			return
		}
		if text, err := read(nil, data); err == nil && !json.Valid(text) {
			t.Fatalf("not JSON: %s", text)
		}
	})
}

// FuzzRecords covers the header and the local form.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(localMark + `{"id":1,"at":1,"price":"1","note":null}`))
	f.Add([]byte(localMark))
	f.Add(header(1))
	c := Avro[payment](Detached(), Schema{Text: record(paymentFields)})
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := c.Show(data); err == nil && !json.Valid(text) {
			t.Fatalf("not JSON: %s", text)
		}
	})
}
