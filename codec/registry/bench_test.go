package registry

import "testing"

func BenchmarkCodecs(b *testing.B) {
	type event struct {
		ID   int64   `avro:"id" json:"id"`
		Shop string  `avro:"shop" json:"shop"`
		N    int64   `avro:"n" json:"n"`
		At   int64   `avro:"at" json:"at"`
		Note *string `avro:"note" json:"note"`
	}
	f := newFixture(b)
	sink := func(format Format, text string) Schema {
		return Schema{Text: text, Subject: string(format), Sink: true}
	}
	avro := sink(FormatAvro, record(`{"name":"id","type":"long"},{"name":"shop","type":"string"},{"name":"n","type":"long"},`+
		`{"name":"at","type":"long"},{"name":"note","type":["null","string"]}`))
	protobuf := sink(FormatProtobuf, `syntax = "proto3"; message E { int64 id = 1; string shop = 2; int64 n = 3; int64 at = 4; string note = 5; }`)
	json := sink(FormatJSONSchema, testdata(b, "order.schema.json"))
	benchmark(b, "avro/type", Avro[event](f.client, avro))
	benchmark(b, "avro/text", Text(f.client, FormatAvro, avro))
	benchmark(b, "protobuf/text", Text(f.client, FormatProtobuf, protobuf))
	benchmark(b, "json-schema/type", JSONSchema[event](f.client, json))
	benchmark(b, "json-schema/text", Text(f.client, FormatJSONSchema, json))
}

func benchmark[T any](b *testing.B, name string, c *Codec[T]) {
	data, err := c.Parse(`{"id":123456789,"shop":"shop-1234","n":-250,"at":1798859045678,"note":"leave it with a neighbour"}`)
	check(b, err)
	var v, zero T
	check(b, c.decode(data, &v, true))
	b.Run(name+"/decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			v = zero
			if err := c.Decode(data, &v); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run(name+"/encode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if data, err = c.Encode(data[:0], &v); err != nil {
				b.Fatal(err)
			}
		}
	})
}
