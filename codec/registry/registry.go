// Package registry has codecs for Avro, Protobuf and JSON Schema in the wire format of a schema
// registry: a zero byte, a schema's ID in four more, and then the value.
//
// Only a codec for a sink writes that format. Any other encodes in a local form that needs no
// registry, so the rows of a table, the sides of a join and internal topics register nothing, can be
// read during an outage, and have the same bytes whatever the ID that they came with.
package registry

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

// A Schema says what a codec reads or writes.
type Schema struct {
	// Text is the job's own schema, and refers to no others. Records are read into it from
	// whichever schema they were written with.
	Text string
	// Subject is usually the topic's name and "-value" or "-key". A source can do without, but it
	// helps to tell a junk record from a wrong registry.
	Subject string
	// Sink is set for a topic that the job writes. Text is registered under Subject before the
	// first record. With no Text, the subject's latest schema at that moment is used.
	Sink bool
	// Message is the name of a Protobuf message, for [Text]. The default is the schema's first.
	Message string
}

// A Codec reads and writes values of one type. Wrap it in [codec.Nullable] for tombstones.
type Codec[T any] struct {
	client *Client
	format Format
	schema Schema
	mapping[T]
	err error

	readers cache[reader[T]]
	writers cache[writer[T]] // it has one, at 0
	// strayRun counts the strays in a row, and doubtedAt is since when the registry has seemed wrong.
	strayRun  atomic.Int64
	doubtedAt atomic.Pointer[time.Time]
}

// A mapping ties a Go type to a format.
type mapping[T any] struct {
	// decoder and encoder return the functions for what follows the ID of a schema.
	decoder func(schema) (decodeFunc[T], error)
	encoder func(schema) (encodeFunc[T], error)
	// keep and restore are for the local form, and show and parse for JSON.
	keep, show     encodeFunc[T]
	restore, parse decodeFunc[T]
	// lossy says why the local form might not give a value back.
	lossy error
}

type (
	decodeFunc[T any] = func(data []byte, v *T) error
	encodeFunc[T any] = func(dst []byte, v *T) ([]byte, error)
)

type reader[T any] struct {
	decode decodeFunc[T]
	text   string
}

type writer[T any] struct {
	encode encodeFunc[T]
	id     uint32
}

// newCodec passes bind the job's own schema, or nil.
func newCodec[T any](client *Client, format Format, s Schema, bind func(own schema) (mapping[T], error)) *Codec[T] {
	c := &Codec[T]{client: client, format: format, schema: s}
	c.readers.fetch = c.fetchReader
	c.writers.fetch = func(ctx context.Context, _ uint32) (writer[T], error) { return c.fetchWriter(ctx, false) }
	var own schema
	var err error
	if s.Sink && s.Subject == "" {
		err = errors.New("a sink needs a Subject")
	} else if s.Text != "" {
		own, err = format.parse(document{text: s.Text}, s.Message)
	}
	if err == nil {
		c.mapping, err = bind(own)
	}
	if err != nil {
		c.err = misconfigured("the job's %s schema: %v", format, err)
	}
	return c
}

// Err returns any mistake in the codec's [Schema]. A service with such a codec refuses to start.
func (c *Codec[T]) Err() error { return c.err }

// Format implements [codec.Codec].
func (c *Codec[T]) Format() string { return string(c.format) }

const (
	headerSize = 5
	// localMark starts the local form. Neither the wire format nor any text starts so.
	localMark = "\xffw"
)

// Encode implements [codec.Codec].
func (c *Codec[T]) Encode(dst []byte, v *T) ([]byte, error) { return c.encode(dst, v, false) }

func (c *Codec[T]) encode(dst []byte, v *T, patient bool) ([]byte, error) {
	if c.err != nil {
		return dst, c.err
	}
	if !c.schema.Sink || c.client.detached.Load() {
		return c.keep(append(dst, localMark...), v)
	}
	w, err := c.writers.get(0, patient)
	if err != nil {
		return dst, err
	}
	return w.encode(binary.BigEndian.AppendUint32(append(dst, 0), w.id), v)
}

// Decode implements [codec.Codec].
func (c *Codec[T]) Decode(data []byte, v *T) error { return c.decode(data, v, false) }

func (c *Codec[T]) decode(data []byte, v *T, patient bool) error {
	switch {
	case c.err != nil:
		return c.err
	case len(data) >= len(localMark) && string(data[:len(localMark)]) == localMark:
		return c.restore(data[len(localMark):], v)
	case len(data) < headerSize || data[0] != 0 || binary.BigEndian.Uint32(data[1:]) > math.MaxInt32:
		return errors.New("it does not start with a zero byte and a schema ID, as the schema registry's format does")
	case len(data) > maxRecordBytes:
		return fmt.Errorf("it takes more than %d MiB", maxRecordBytes>>20)
	case c.client.detached.Load():
		return errors.New("it has a schema ID, and there is no registry to ask about it")
	}
	r, err := c.readers.get(binary.BigEndian.Uint32(data[1:]), patient)
	if err != nil {
		if patient { // a tool that shows records has nothing to stop
			return err
		}
		return c.blame(err)
	}
	if c.strayRun.Load() != 0 {
		c.strayRun.Store(0)
	}
	return r.decode(data[headerSize:], v)
}

// Show implements [codec.Shower].
func (c *Codec[T]) Show(data []byte) ([]byte, error) {
	var v T
	if err := c.decode(data, &v, true); err != nil {
		return nil, err
	}
	return c.show(nil, &v)
}

// Parse implements [codec.Parser], for JSON.
func (c *Codec[T]) Parse(text string) ([]byte, error) {
	if c.err != nil {
		return nil, c.err
	}
	var v T
	if err := c.parse([]byte(text), &v); err != nil {
		return nil, err
	}
	return c.encode(nil, &v, true)
}

// CheckLossless reports why the codec cannot serve a state or an internal topic.
func (c *Codec[T]) CheckLossless() error {
	if c.schema.Sink {
		return errors.New("a sink's codec would make it depend on the schema registry: use one without Sink")
	}
	return errors.Join(c.err, c.lossy)
}

// Detach implements [codec.Remote], for all the codecs of its client.
func (c *Codec[T]) Detach() { c.client.detached.Store(true) }

// Check implements [codec.Remote].
func (c *Codec[T]) Check(ctx context.Context, writes bool) (err error) {
	switch {
	case c.err != nil:
		return c.err
	case c.client.err != nil:
		return c.client.err
	case c.client.detached.Load():
		return misconfigured("the codec is detached from its registry, which suits only tests")
	case writes && !c.schema.Sink:
		return misconfigured("the job writes it, so its codec's Schema needs Sink and a Subject")
	case writes:
		_, err = c.fetchWriter(ctx, true)
	default:
		err = c.client.reach(ctx)
	}
	if f, ok := errors.AsType[failure](err); ok && f.suspect {
		return misconfigured("%v", err)
	}
	return err
}

// fetchWriter registers nothing if dry is set.
func (c *Codec[T]) fetchWriter(ctx context.Context, dry bool) (w writer[T], err error) {
	client, subject := c.client, c.schema.Subject
	if client.err != nil {
		return w, client.err
	}
	found := sr.SubjectSchema{Schema: sr.Schema{Schema: c.schema.Text, Type: formats[c.format].kind}}
	if c.schema.Text != "" {
		found.ID, err = client.register(ctx, subject, found.Schema, dry)
	} else if found, err = client.api.SchemaByVersion(ctx, subject, -1); missing(err) {
		err = misconfigured("subject %q has no schema: register one, or give the sink its own", subject)
	} else {
		err = client.explain(fmt.Sprintf("fetching the latest schema of subject %q", subject), err)
	}
	if err != nil {
		return w, err
	}
	if found.Type != formats[c.format].kind {
		return w, misconfigured("subject %q has a schema of type %s, but the sink's format is %s: change one of them", subject, found.Type, c.format)
	}
	doc, err := client.gather(ctx, found.Schema)
	if err != nil {
		return w, err
	}
	parsed, err := c.format.parse(doc, c.schema.Message)
	if err == nil {
		w.encode, err = c.encoder(parsed)
	}
	if err != nil {
		return w, misconfigured("the job cannot write with the schema of subject %q: %v; change one of them", subject, err)
	}
	w.id = uint32(found.ID)
	return w, nil
}
