package processor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
)

// This file holds the lines that try reads and prints.

// parse fills in the record that a line stands for.
func (t *try) parse(f *triedFile, line []byte, r *kgo.Record) (err error) {
	if r.Value = line; t.envelopes {
		if err := parseEnvelope(line, r); err != nil {
			return err
		}
		// A sample may be of a topic with another name.
		if f.named || len(t.inputs) == 1 {
			r.Topic = f.topic
		}
		if err := t.checkInput(r.Topic); err != nil {
			return err
		}
	}
	if r.Key == nil && t.key != nil {
		r.Key = append([]byte{}, *t.key...)
	}
	port := t.inputs[r.Topic]
	if r.Key, err = encodeText(port.Key, r.Key); err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	if r.Value, err = encodeText(port.Value, r.Value); err != nil {
		return fmt.Errorf("the value: %w", err)
	}
	return nil
}

// encodeText leaves text that a topic could hold as it is, for the job's own codec to judge.
func encodeText(c codec.View, text []byte) ([]byte, error) {
	if text == nil || c.Format == "json" || c.Format == "string" || c.Format == "bytes" {
		return text, nil
	}
	return c.Parse(string(text))
}

// parseEnvelope reads a line of kcat -J. A key or payload that kcat has decoded is JSON, not a string.
func parseEnvelope(line []byte, r *kgo.Record) error {
	const want = `it is not an envelope such as {"key": "a", "ts": 1767225600000, "payload": "{}"}`
	// Unlike gjson's, this check has a limit on nesting.
	if !json.Valid(line) {
		return errors.New(want + ": it is not valid JSON")
	}
	content := func(field gjson.Result) []byte {
		switch field.Type {
		case gjson.Null:
			return nil
		case gjson.String:
			return append([]byte{}, field.Str...)
		}
		return []byte(field.Raw)
	}
	hasPayload := false
	for name, field := range gjson.ParseBytes(line).ForEach {
		switch name.Str {
		case "topic":
			r.Topic = field.String()
		case "key":
			r.Key = content(field)
		case "payload":
			r.Value, hasPayload = content(field), true
		case "ts":
			ms, err := strconv.ParseInt(field.Raw, 10, 64)
			if err != nil {
				return errors.New("ts must be whole milliseconds since 1970")
			}
			r.Timestamp = time.UnixMilli(ms)
		case "headers":
			// They are an object, or an array of names and values in turn.
			var items []gjson.Result
			for key, value := range field.ForEach {
				if field.IsObject() {
					items = append(items, key)
				}
				items = append(items, value)
			}
			if len(items)%2 != 0 && field.Type != gjson.Null {
				return errors.New("headers must have a value for each name")
			}
			for pair := range slices.Chunk(items[:len(items)&^1], 2) {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0].String(), Value: content(pair[1])})
			}
		}
	}
	if !hasPayload {
		return errors.New(want + ": it has no payload")
	}
	return nil
}

func (t *try) print(r *kgo.Record) (err error) {
	port := t.outputs[r.Topic]
	line := gjson.AppendJSONString(append(t.line[:0], `{"topic":`...), r.Topic)
	if line, err = appendShown(append(line, `,"key":`...), port.Key, r.Key); err == nil {
		line, err = appendShown(append(line, `,"value":`...), port.Value, r.Value)
	}
	if err != nil {
		return fmt.Errorf("showing an output for topic %q: %w", r.Topic, err)
	}
	line = strconv.AppendInt(append(line, `,"time":`...), r.Timestamp.UnixMilli(), 10)
	if len(r.Headers) > 0 {
		headers, _ := json.Marshal(listHeaders(r.Headers)) // strings and bytes always encode
		line = append(append(line, `,"headers":`...), headers...)
	}
	line = append(line, "}\n"...)
	t.line = line
	_, err = t.printed.Write(t.line)
	return err
}

// appendShown appends an encoding as JSON, on one line.
func appendShown(dst []byte, c codec.View, data []byte) (_ []byte, err error) {
	switch {
	case data == nil:
		return append(dst, "null"...), nil
	case c.Format == "string":
		return gjson.AppendJSONString(dst, string(data)), nil
	case c.Format != "json":
		data, err = c.Show(data)
	}
	if err != nil || !bytes.ContainsAny(data, "\r\n") {
		return append(dst, data...), err
	}
	line := bytes.NewBuffer(dst)
	err = json.Compact(line, data)
	return line.Bytes(), err
}
