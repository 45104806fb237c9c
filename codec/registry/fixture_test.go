package registry

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/codec"
)

// A fixture is a registry on loopback.
type fixture struct {
	*srfake.Registry
	t      testing.TB
	client *Client
}

func newFixture(t testing.TB, options ...srfake.Option) *fixture {
	server := srfake.New(options...)
	t.Cleanup(server.Close)
	return &fixture{server, t, New(Config{URL: server.URL()})}
}

// add registers a schema, and returns what its records start with.
func (f *fixture) add(subject string, format Format, text string, references ...sr.SchemaReference) []byte {
	f.t.Helper()
	id, _, err := f.RegisterSchema(subject, sr.Schema{Schema: text, Type: formats[format].kind, References: references})
	check(f.t, err)
	return header(id)
}

func header(id int) []byte {
	return binary.BigEndian.AppendUint32(make([]byte, 1, headerSize), uint32(id))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testdata(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	check(t, err)
	return string(data)
}

// golden returns a record that testdata/golden.py has made, without its ID.
func golden(t testing.TB, name string) []byte {
	var records map[string]string
	check(t, json.Unmarshal([]byte(testdata(t, "golden.json")), &records))
	data, err := hex.DecodeString(records[name])
	check(t, err)
	if data[0] != 0 {
		t.Fatal("it is not in the wire format")
	}
	return data[headerSize:]
}

// outcome returns a text or, for an error, what a task does about it and why.
func outcome(text string, err error) string {
	switch {
	case errors.Is(err, codec.ErrUnavailable):
		return "wait: " + err.Error()
	case errors.Is(err, codec.ErrMisconfigured):
		return "stop: " + err.Error()
	case err != nil:
		return "dead letter: " + err.Error()
	}
	return text
}

// read decodes as a task does, which comes back if a busy machine has made the answer late.
func read(c *Codec[string], data []byte) string {
	for {
		var text string
		err := c.Decode(data, &text)
		if err == nil || !strings.Contains(err.Error(), "yet to answer") {
			return outcome(text, err)
		}
	}
}

// expect wants an error to be of the same sort, and to contain the rest of want.
func expect(t testing.TB, got, want string) {
	t.Helper()
	for _, sort := range []string{"wait: ", "stop: ", "dead letter: "} {
		if part, ok := strings.CutPrefix(want, sort); ok && strings.HasPrefix(got, sort) && strings.Contains(got, part) {
			return
		}
	}
	if got != want {
		t.Errorf("\n got %.600s\nwant %s", got, want)
	}
}

func mustParse(t testing.TB, format Format, text, message string) schema {
	t.Helper()
	s, err := format.parse(document{text: text}, message)
	check(t, err)
	return s
}

// transcode writes JSON with one schema, and reads it with another.
func transcode(writer, reader schema, text string) string {
	data, err := writer.fromJSON(nil, text, true)
	if err != nil {
		return outcome("", err)
	}
	read, err := reader.reading(writer)
	if err == nil {
		data, err = read(nil, data)
	}
	return outcome(string(data), err)
}
