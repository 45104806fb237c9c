package processor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
)

// This file holds the format of a dump.

const dumpVersion = 1

// A dumpLine is an entry, or else has one of the last four fields.
type dumpLine struct {
	State     string          `json:"state,omitempty"`
	Key       json.RawMessage `json:"key,omitempty"`
	RawKey    string          `json:"raw_key,omitempty"`
	MapKey    json.RawMessage `json:"map_key,omitempty"`
	RawMapKey string          `json:"raw_map_key,omitempty"`
	Time      *int64          `json:"time,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	RawValue  string          `json:"raw_value,omitempty"`
	Written   *int64          `json:"written,omitempty"`
	Task      *int32          `json:"task,omitempty"`

	Dump     *dumpHeader     `json:"dump,omitempty"`
	Position *dumpedPosition `json:"position,omitempty"`
	InFlight *dumpedRecord   `json:"in_flight,omitempty"`
	End      *dumpEnd        `json:"end,omitempty"`
}

type dumpHeader struct {
	Version int    `json:"version"`
	App     string `json:"app"`
	// Tasks has how many each group has, by its name.
	Tasks  map[string]int32       `json:"tasks"`
	States map[string]dumpedState `json:"states"`
}

type dumpedState struct {
	Source    string      `json:"source"`
	Kind      stores.Kind `json:"kind"`
	Format    string      `json:"format"`
	KeyFormat string      `json:"key_format,omitempty"`
}

type dumpedPosition struct {
	Source string          `json:"source"`
	Task   int32           `json:"task"`
	Stored json.RawMessage `json:"stored"`
}

// A dumpedRecord is one that waits in an internal topic.
type dumpedRecord struct {
	Topic   string             `json:"topic"`
	Task    int32              `json:"task"`
	Key     []byte             `json:"key"`
	Value   []byte             `json:"value"`
	Headers []kgo.RecordHeader `json:"headers,omitempty"`
}

type dumpEnd struct {
	Entries int64 `json:"entries"`
	// AtRest is set if no task committed after it was read, so that all are as of one moment.
	AtRest bool `json:"at_rest"`
	// Placed has each keyed state's sum of [placeOf]. It shows whether the keys are still those that
	// were found in these tasks.
	Placed map[string]uint32 `json:"placed"`
}

func placeOf(key []byte, task int32) uint32 { return crc32.Update(uint32(task), crc32.IEEETable, key) }

// appendName appends the fields that tell an entry from the others of its task.
func appendName(dst []byte, v *stores.View, e stores.Entry) []byte {
	dst = append(append(append(dst, `"state":"`...), v.Name...), '"')
	dst = appendPart(appendPart(dst, "key", v.Key, e.Key), "map_key", v.MapKey, e.MapKey)
	if v.Kind.Timers() {
		dst = strconv.AppendInt(append(dst, `,"time":`...), e.Time, 10)
	}
	return dst
}

// appendEntry writes a line by hand, since a dump's time would otherwise go into reflection.
func appendEntry(dst []byte, v *stores.View, e stores.Entry, task int32) []byte {
	dst = appendPart(appendName(append(dst, '{'), v, e), "value", v.Value, e.Value)
	dst = strconv.AppendInt(append(dst, `,"written":`...), e.Written, 10)
	return append(strconv.AppendInt(append(dst, `,"task":`...), int64(task), 10), "}\n"...)
}

// appendPart appends data as JSON if it can be shown, and as raw bytes unless that JSON gives them
// back. Raw bytes come after the checksum of the JSON, so that an edit of it does not go unnoticed.
func appendPart(dst []byte, name string, form stores.Form, data []byte) []byte {
	if form.Show == nil {
		return dst
	}
	shown, err := form.Show(data)
	if shown = compact(shown); err != nil || !utf8.Valid(shown) {
		shown = nil
	}
	if len(shown) > 0 {
		dst = append(append(append(append(dst, `,"`...), name...), `":`...), shown...)
		if again, err := form.Parse(shown); err == nil && bytes.Equal(again, data) {
			return dst
		}
	}
	return append(base64.StdEncoding.AppendEncode(fmt.Appendf(dst, `,"raw_%s":"%s:`, name, checksumOf(shown)), data), '"')
}

// compact returns nothing for what is not JSON.
func compact(text []byte) []byte {
	var b bytes.Buffer
	_ = json.Compact(&b, text)
	return b.Bytes()
}

func checksumOf(shown []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(shown)) }

func parseLine(text []byte) (line dumpLine, err error) {
	if !utf8.Valid(text) {
		return line, errors.New("it is not UTF-8 text: save the file as that")
	}
	if !bytes.HasPrefix(text, []byte("{")) {
		return line, errors.New(`it is not a JSON object, such as {"state":"totals","key":"a","value":1}`)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&line); err != nil {
		return line, fmt.Errorf("it is not one whole line of a dump: %w", err)
	}
	if decoder.InputOffset() < int64(len(text)) {
		return line, errors.New("it goes on after its JSON object: give each a line of its own")
	}
	return line, nil
}

// entry returns a line's parts, other than its times of writing and its place in a list.
func (line *dumpLine) entry(v *stores.View) (e stores.Entry, err error) {
	if e.Key, err = parsePart("key", v.Key, line.Key, line.RawKey); err != nil {
		return e, err
	}
	if e.MapKey, err = parsePart("map_key", v.MapKey, line.MapKey, line.RawMapKey); err != nil {
		return e, err
	}
	if v.Kind.Timers() != (line.Time != nil) {
		return e, errors.New(`a timer needs a "time", in milliseconds, and nothing else takes one`)
	}
	if line.Time != nil {
		e.Time = *line.Time
	}
	e.Value, err = parsePart("value", v.Value, line.Value, line.RawValue)
	return e, err
}

func parsePart(name string, form stores.Form, shown json.RawMessage, raw string) (data []byte, err error) {
	switch given := shown != nil || raw != ""; {
	case form.Show == nil && given:
		return nil, fmt.Errorf("it takes no %q", name)
	case form.Show == nil:
		return nil, nil
	case !given:
		return nil, fmt.Errorf("it needs a %q", name)
	case raw == "":
		data, err = form.Parse(compact(shown))
	default:
		checksum, encoded, _ := strings.Cut(raw, ":")
		if checksum != checksumOf(compact(shown)) {
			return nil, fmt.Errorf(`%q has been edited, but "raw_%[1]s" has not: remove that, to import what is shown`, name)
		}
		if data, err = base64.StdEncoding.DecodeString(encoded); err == nil && shown != nil {
			_, err = form.Show(data)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	return data, nil
}
