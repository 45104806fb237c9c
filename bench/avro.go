package main

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// The input is written in orderSchema, of which the job reads only what wantedSchema has. The peers
// know these schemas and IDs, and never ask the registry.
const (
	orderSchemaID, totalsSchemaID = 1, 2

	orderSchema = `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "shop", "type": "string"}, ` +
		`{"name": "n", "type": "long"}, {"name": "ts", "type": "long"}, {"name": "note", "type": "string"}]}`
	wantedSchema = `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "n", "type": "long"}]}`
	totalsSchema = `{"type": "record", "name": "Totals", "fields": [{"name": "id", "type": "long"}, ` +
		`{"name": "count", "type": "long"}, {"name": "sum", "type": "long"}]}`
)

// serveRegistry starts a schema registry on loopback, which has the run's two subjects.
func (r *run) serveRegistry() *srfake.Registry {
	registry := srfake.New()
	registry.SeedSchema(r.inputTopic+"-value", 1, orderSchemaID, sr.Schema{Schema: orderSchema})
	registry.SeedSchema(r.outputTopic+"-value", 1, totalsSchemaID, sr.Schema{Schema: totalsSchema})
	return registry
}

func appendWireHeader(b []byte, schemaID uint32) []byte {
	return binary.BigEndian.AppendUint32(append(b, 0), schemaID)
}

// appendAvro uses no library of Weir's, so that it cannot share a mistake with one. Avro's long is Go's varint.
func (e event) appendAvro(b []byte) []byte {
	var text [64]byte
	appendString := func(b, s []byte) []byte { return append(binary.AppendVarint(b, int64(len(s))), s...) }
	b = binary.AppendVarint(appendWireHeader(b, orderSchemaID), int64(e.id))
	b = appendString(b, e.appendKey(text[:0]))
	b = binary.AppendVarint(b, int64(e.n))
	b = binary.AppendVarint(b, firstMilli+int64(e.id))
	return appendString(b, e.appendNote(text[:0]))
}

var totalsHeader = appendWireHeader(nil, totalsSchemaID)

func readAvroAnswer(value []byte, a *answer) error {
	rest, ok := bytes.CutPrefix(value, totalsHeader)
	for _, field := range []*int{&a.ID, &a.Count, &a.Sum} {
		n, size := binary.Varint(rest)
		*field, rest, ok = int(n), rest[max(size, 0):], ok && size > 0
	}
	if !ok || len(rest) > 0 {
		return errors.New("want the totals' schema ID, and then three longs")
	}
	return nil
}
