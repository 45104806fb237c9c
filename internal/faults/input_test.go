package faults

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// A badRecord is an input that must be dead-lettered, with a part of its cause.
type badRecord struct {
	*kgo.Record
	cause string
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func headerOf(r *kgo.Record, key string) string {
	for _, h := range r.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// verifyDeadLetters shows that each bad record was set aside once, and whole.
func (a *app) verifyDeadLetters(bad []badRecord) {
	a.t.Helper()
	letters := a.Committed(a.App + "-dlq")
	if len(letters) != len(bad) {
		a.t.Errorf("there are %d dead letters for %d bad records", len(letters), len(bad))
	}
	for _, b := range bad {
		origin := fmt.Sprint(b.Topic, "/", b.Partition, "/", b.Offset)
		i := slices.IndexFunc(letters, func(r *kgo.Record) bool {
			return headerOf(r, "weir.topic")+"/"+headerOf(r, "weir.partition")+"/"+headerOf(r, "weir.offset") == origin
		})
		if i < 0 {
			a.t.Errorf("no dead letter for %q", b.cause)
			continue
		}
		r := letters[i]
		if !sameBytes(r.Key, b.Key) || !sameBytes(r.Value, b.Value) || headerOf(r, "trace") != headerOf(b.Record, "trace") ||
			headerOf(r, "weir.timestamp") != strconv.FormatInt(b.Timestamp.UnixMilli(), 10) {
			a.t.Errorf("the dead letter for %q is not the record: %.100q, %.100q, %q", b.cause, r.Key, r.Value, r.Headers)
		}
		if cause := headerOf(r, "weir.error"); !strings.Contains(cause, b.cause) {
			a.t.Errorf("the cause is %q, without %q", cause, b.cause)
		}
	}
}

func TestBadRecordsAreDeadLetteredOnceAndLeaveNoTrace(t *testing.T) {
	a := newApp(t, ledger, 2)
	a.keys = 3 // so that the bad records fall between good ones of their key
	a.Configure(a.out, "max.message.bytes=50000")
	raw := func(key, value []byte) *kgo.Record { return &kgo.Record{Topic: a.in, Key: key, Value: value} }
	bad := []badRecord{
		{raw([]byte("0"), []byte(`{"id":`)), "decoding the value"},
		{raw([]byte("0"), []byte(`{"n":25000000000000000000}`)), "decoding the value"},
		{a.record("1", 5, "fail"), "ledger: told to fail"},
		{a.record("never seen", 5, "fail"), "ledger: told to fail"},
		{a.record("2", 5, "panic"), "panic: told to panic"},
		{a.record("0", 5, "emit too much"), "max.message.bytes allows in topic"},
		{a.record("1", 5, "store too much"), `state "totals": an entry of`},
		{raw(nil, []byte(`{"n":1}`)), "the key is null"},
		{raw([]byte("2"), nil), "the value is null"},
		{raw([]byte("2"), []byte{}), "decoding the value"},
		// It is three times the input topic's limit, and got in by being compressed.
		{raw([]byte("1"), bytes.Repeat([]byte("x"), 3<<20)), "decoding the value"},
	}
	big := a.Client(kgo.ProducerBatchMaxBytes(4<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i, b := range bad {
		b.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte(strconv.Itoa(i))}}
	}

	// The first try is killed with its dead letters written but not committed.
	proxy, dir := a.Proxy(), t.TempDir()
	p := a.start(dir, "WEIR_BROKERS="+proxy.Address)
	var written atomic.Bool
	proxy.Set(func(key kmsg.Key, request []byte, forward func()) bool {
		if bytes.Contains(request, []byte("weir.error")) {
			written.Store(true)
		}
		if key == kmsg.EndTxn && written.Load() {
			p.Kill()
			return false
		}
		return rig.Pass(forward)
	})
	for _, b := range bad {
		a.feed(5)
		a.Produce(a.counted("", "")) // an empty key is a key like any other
		rig.Check(t, big.ProduceSync(a.Context(), b.Record).FirstErr())
	}
	p.Exits(-1)
	p = a.start(dir)
	a.Produce(a.counted("never seen", ""))
	a.drain(p)
	p.Await("the count of dead letters", func() bool { return p.Metric("weir_dead_letters_total") == len(bad) })
	if n := p.Metric("weir_recoveries_total"); n > 0 {
		t.Errorf("the bad records caused %d recoveries", n)
	}
	a.finish(p)
	a.verifyDeadLetters(bad)
	if retention := a.Setting(a.App+"-dlq", "retention.ms"); retention != "-1" {
		t.Errorf("dead letters expire after %s ms", retention)
	}
}

func TestOutputLimitLoweredWhileRunning(t *testing.T) {
	a := newApp(t, ledger, 1)
	p := a.start(t.TempDir())
	a.feed(100)
	a.drain(p)
	a.Configure(a.out, "max.message.bytes=50000")
	bad := badRecord{a.record("0", 5, "emit too much"), "max.message.bytes"}
	a.Produce(bad.Record)
	a.finish(p)
	a.verifyDeadLetters([]badRecord{bad})
}

func TestNullAndEmptyAreToldApart(t *testing.T) {
	a := newApp(t, stock, 1)
	at := time.UnixMilli(1_700_000_000_123)
	headers := []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: "b"}}
	var good []*kgo.Record
	for _, key := range [][]byte{nil, {}, []byte("k")} {
		for _, value := range [][]byte{nil, []byte("null"), []byte(`""`)} {
			good = append(good, &kgo.Record{Topic: a.in, Key: key, Value: value, Timestamp: at, Headers: headers})
		}
	}
	empty := badRecord{&kgo.Record{Topic: a.in, Key: []byte{}, Value: []byte{}}, "it is empty"}
	a.Produce(append(good, empty.Record)...)
	out := a.Topic("copy", 1)
	a.drain(a.start(t.TempDir(), "WEIR_PIPELINE={source: {topic: "+a.in+"}, steps: [map: value], sink: {topic: "+out+"}}"))

	if got := a.Committed(out); !slices.EqualFunc(got, good, func(x, y *kgo.Record) bool {
		return sameBytes(x.Key, y.Key) && sameBytes(x.Value, y.Value) && x.Timestamp.Equal(at) &&
			slices.EqualFunc(x.Headers, headers, func(g, h kgo.RecordHeader) bool { return g.Key == h.Key && sameBytes(g.Value, h.Value) })
	}) {
		for _, r := range got {
			t.Errorf("got key %#v, value %#v, time %v, headers %#v", r.Key, r.Value, r.Timestamp, r.Headers)
		}
		t.Fatal("the copies differ from the inputs")
	}
	a.verifyDeadLetters([]badRecord{empty})
}

func TestWhatTheSinkWouldRefuseIsDeadLettered(t *testing.T) {
	a := newApp(t, stock, 1)
	out := a.Topic("table", 1, "cleanup.policy=compact", "message.timestamp.after.max.ms=60000")
	stamped := func(key []byte, ts string) *kgo.Record {
		return &kgo.Record{Topic: a.in, Key: key, Value: []byte(`{"ts":` + ts + `}`)}
	}
	bad := []badRecord{
		{stamped(nil, "1700000000000"), "compacted topic"},
		{stamped([]byte("k"), fmt.Sprint(time.Now().Add(30*time.Minute).UnixMilli())), "message.timestamp.after.max.ms"},
		{stamped([]byte("k"), `"0001-01-01T00:00:00Z"`), "before 1970"},
	}
	a.Produce(bad[0].Record, bad[1].Record, bad[2].Record, stamped([]byte("k"), `"2026-01-01T01:00:00+01:00"`))
	a.drain(a.start(t.TempDir(), "WEIR_PIPELINE={source: {topic: "+a.in+", time: value.ts}, sink: {topic: "+out+"}}"))
	if got := a.Committed(out); len(got) != 1 || got[0].Timestamp.UnixMilli() != 1767225600000 {
		t.Errorf("the output is %v", got)
	}
	a.verifyDeadLetters(bad)
}

func TestOnErrorStop(t *testing.T) {
	a := newApp(t, ledger, 1)
	a.feed(100)
	bad := badRecord{a.record("0", 5, "fail"), "told to fail"}
	a.Produce(bad.Record)
	dir := t.TempDir()
	a.start(dir, "WEIR_ON_ERROR=stop").Exits(1, "partition 0, offset 100", "told to fail", "WEIR_ON_ERROR")
	a.verify()
	a.finish(a.start(dir))
	a.verifyDeadLetters([]badRecord{bad})
}

func TestAbortedInputIsNotProcessed(t *testing.T) {
	a := newApp(t, stock, 1)
	cl := a.Client(kgo.TransactionalID(a.App + "-upstream"))
	write := func(end kgo.TransactionEndTry, records ...*kgo.Record) {
		rig.Check(t, cl.BeginTransaction(), cl.ProduceSync(a.Context(), records...).FirstErr(), cl.EndTransaction(a.Context(), end))
	}
	write(kgo.TryCommit, a.batch(100)...)
	write(kgo.TryAbort, a.record("0", 5, ""))
	// The lag reaches zero only if the offset passes the closing marker.
	p := a.start(t.TempDir())
	a.drain(p)
	a.finish(p)
}
