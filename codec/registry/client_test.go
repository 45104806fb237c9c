package registry

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// answer makes the registry give one answer to the requests that have a part in their path.
func (f *fixture) answer(part string, status int, body string) {
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	})
}

// awaitRead reads until the task would no longer wait.
func awaitRead(t *testing.T, c *Codec[string], data []byte) string {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-time.After(time.Millisecond) {
		if got := read(c, data); !strings.HasPrefix(got, "wait: ") {
			return got
		}
	}
	t.Fatal("it is still waiting")
	return ""
}

func TestFailuresAreNotTheRecords(t *testing.T) {
	for status, atStart := range map[int]string{500: "wait: ", 503: "wait: ", 429: "wait: ", 401: "stop: USERNAME", 404: "stop: URL"} {
		f := newFixture(t)
		data := append(f.add("s", FormatAvro, `"int"`), 2)
		f.answer("", status, "<html>")
		source, sink := Text(f.client, FormatAvro, Schema{Subject: "s"}), Text(f.client, FormatAvro, Schema{Subject: "s", Sink: true})
		expect(t, outcome("", source.Check(t.Context(), false)), atStart)
		expect(t, outcome("", sink.Check(t.Context(), true)), atStart)
		expect(t, read(source, data), fmt.Sprint("wait: ", status))
		_, err := sink.Encode(nil, new("1"))
		expect(t, outcome("", err), "wait: ")

		f.ClearInterceptors()
		expect(t, awaitRead(t, source, data), "1")
		f.Close()
		expect(t, read(source, data), "1")
		expect(t, read(source, header(2)), "wait: cannot be reached")
	}
}

func TestASilentRegistryHoldsNoTask(t *testing.T) {
	t.Parallel()
	f, release := newFixture(t), make(chan struct{})
	data := append(f.add("s", FormatAvro, `"int"`), 2)
	f.Intercept(func(http.ResponseWriter, *http.Request) bool {
		<-release
		return false
	})
	source := Text(f.client, FormatAvro, Schema{})
	expect(t, outcome("", source.Decode(data, new(""))), "wait: yet to answer")
	close(release)
	expect(t, awaitRead(t, source, data), "1")
}

func TestUnknownIDs(t *testing.T) {
	f, junk := newFixture(t), append(header(77), 2)
	source := func() *Codec[string] { return Text(f.client, FormatAvro, Schema{Subject: "s"}) }
	run := func(c *Codec[string], n int) {
		t.Helper()
		for range n {
			expect(t, read(c, junk), "dead letter: no schema 77")
		}
	}

	empty := source()
	expect(t, read(empty, junk), "wait: nothing shows")
	empty.doubtedAt.Store(new(time.Now().Add(-maxDoubt)))
	expect(t, awaitRead(t, empty, junk), "stop: DEAD_LETTER_UNKNOWN")
	run(Text(New(Config{URL: f.URL(), DeadLetterUnknown: true}), FormatAvro, Schema{}), 2*maxStrays)

	good := append(f.add("s", FormatAvro, `"int"`), 2)
	c := source()
	run(c, maxFirstStrays)
	expect(t, read(c, junk), "stop: too many")
	expect(t, read(c, good), "1")
	run(c, maxStrays)
	expect(t, read(c, junk), "stop: too many")

	expect(t, read(c, good), "1")
	expect(t, read(c, f.add("other", FormatJSONSchema, `{}`)), "dead letter: is of type JSON")
	expect(t, read(c, []byte(`{"a":1}`)), "dead letter: zero byte")
	f.Reset()
	expect(t, read(c, header(78)), "wait: nothing shows")
}

func TestSinkSchemas(t *testing.T) {
	f := newFixture(t)
	sink := func(format Format, text string) *Codec[string] {
		return Text(f.client, format, Schema{Text: text, Subject: "s", Sink: true})
	}
	check(t, sink(FormatAvro, `"int"`).Check(t.Context(), true))
	_, err := Text(f.client, FormatAvro, Schema{Text: `"int"`, Subject: "s"}).Encode(nil, new("1"))
	if check(t, err); f.SubjectExists("s") {
		t.Error("a check or a source has registered a schema")
	}
	expect(t, outcome("", sink(FormatAvro, "").Check(t.Context(), true)), "stop: has no schema")
	expect(t, outcome("", Text(f.client, FormatAvro, Schema{}).Check(t.Context(), true)), "stop: needs Sink")

	f.add("s", FormatAvro, `"int"`)
	expect(t, outcome("", sink(FormatProtobuf, "").Check(t.Context(), true)), "stop: of type AVRO")
	f.answer("/compatibility", 200, `{"is_compatible":false,"messages":["TYPE_MISMATCH"]}`)
	f.answer("/s/versions", 409, `{"error_code":409,"message":"it is incompatible"}`)
	expect(t, outcome("", sink(FormatAvro, `"string"`).Check(t.Context(), true)), "stop: TYPE_MISMATCH")
	_, err = sink(FormatAvro, `"string"`).Parse(`"x"`)
	expect(t, outcome("", err), "stop: it is incompatible")
	_, err = sink(FormatAvro, `"int"`).Parse(`1`)
	check(t, err)
}

func TestDetached(t *testing.T) {
	f := newFixture(t)
	f.Intercept(func(http.ResponseWriter, *http.Request) bool {
		t.Error("the registry was contacted")
		return false
	})
	text := record(`{"name":"a","type":"int","default":7}`)
	for s, want := range map[Schema]string{
		{}:                                     `{"b":1}`,
		{Text: text}:                           `{"a":7}`,
		{Subject: "s", Sink: true}:             `{"b":1}`,
		{Subject: "s", Sink: true, Text: text}: `dead letter: no field "b"`,
	} {
		c := Text(New(Config{URL: f.URL()}), FormatAvro, s)
		c.Detach()
		data, err := c.Parse(`{"b":1}`)
		if err == nil {
			data, err = c.Show(data)
		}
		expect(t, outcome(string(data), err), want)
		expect(t, read(c, header(1)), "dead letter: no registry")
	}
}

func TestSettings(t *testing.T) {
	const secret = "hunter2"
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	// These answer 403 to any other login.
	basic := newFixture(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+secret)))).URL()
	bearer := newFixture(t, srfake.WithAuth("Bearer "+secret)).URL()
	echo, refusing := newFixture(t), newFixture(t)
	refusing.answer("", 401, `{"error_code":401,"message":"who is `+secret+`?"}`)
	echo.answer("", 422, `{"error_code":42201,"message":"you sent `+secret+`"}`)
	secure := httptest.NewUnstartedServer(newFixture(t).Handler())
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	authority := file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	gone := newFixture(t)
	gone.Close()
	login := func(url, user string) string { return strings.Replace(url, "//", "//"+user+"@", 1) }

	for _, c := range [][]string{
		{"stop: URL is not set"},
		{"", "URL", basic + " ", "USERNAME", "me", "PASSWORD_FILE", file("\ufeff" + secret + "\r\n")},
		{"", "URL", gone.URL() + "," + login(basic, "me:"+secret)},
		{"", "URL", bearer, "TOKEN", secret},
		{"", "URL", secure.URL, "CA_FILE", authority},
		{"stop: CA_FILE", "URL", secure.URL},
		{"stop: no certificate", "URL", secure.URL, "CA_FILE", file("x")},
		{"stop: 401", "URL", login(refusing.URL(), secret)},
		{"wait: cannot be reached", "URL", login(gone.URL(), secret+":"+secret)},
		{"stop: must be like", "URL", login(basic, "me:"+secret+"/%")},
		{"stop: you sent (hidden)", "URL", echo.URL(), "TOKEN", secret},
		{"stop: set only one", "URL", bearer, "TOKEN", secret, "TOKEN_FILE", file(secret)},
		{"stop: TOKEN_FILE: no such file", "URL", bearer, "TOKEN_FILE", secret},
		{"stop: true or false", "URL", bearer, "DEAD_LETTER_UNKNOWN", "perhaps"},
	} {
		for _, name := range Variables() {
			t.Setenv(name, "")
		}
		for pair := range slices.Chunk(c[1:], 2) {
			t.Setenv(prefix+pair[0], pair[1])
		}
		client := FromEnv()
		got := outcome("", Text(client, FormatAvro, Schema{Text: `"int"`, Subject: "s", Sink: true}).Check(t.Context(), true))
		if expect(t, got, c[0]); strings.Contains(fmt.Sprintf("%s %+v %+v", got, client, client.config), secret) {
			t.Errorf("the secret shows: %s", got)
		}
	}
}
