package faults

import (
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

// use makes the application run a pipeline, in which $IN, $OUT and $APP stand for its own.
func (a *app) use(pipeline string) {
	a.env = append(a.env, "WEIR_PIPELINE="+strings.NewReplacer("$IN", a.in, "$OUT", a.out, "$APP", a.App).Replace(pipeline))
}

// hashes are the ways in which producers place keys.
var hashes = map[string]kgo.Partitioner{
	"murmur2": kgo.StickyKeyPartitioner(nil),
	"crc32":   kgo.StickyKeyPartitioner(func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) }),
	"fnv": kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key)
		return hash.Sum32()
	})),
	"by hand": kgo.ManualPartitioner(),
}

func (a *app) produceBy(hash string, records ...*kgo.Record) {
	a.t.Helper()
	cl := a.Client(kgo.RecordPartitioner(hashes[hash]))
	defer cl.Close()
	rig.Check(a.t, cl.ProduceSync(a.Context(), records...).FirstErr())
}

// emits waits for outputs, each given as its key, a space and its value, and allows no others.
func (a *app) emits(p *rig.Process, want []string) {
	a.t.Helper()
	var got []string
	p.Await("its first commit", func() bool { return p.Metric("weir_commits_total") > 0 })
	p.Await(fmt.Sprint(len(want), " outputs"), func() bool {
		got = nil
		for _, r := range a.Committed(a.out) {
			got = append(got, string(r.Key)+" "+string(r.Value))
		}
		letters := a.Committed(a.App + "-dlq")
		if len(letters) > 0 {
			a.t.Fatalf("%d dead letters, the first with %q", len(letters), letters[0].Headers[0].Value)
		}
		return len(got) >= len(want)
	})
	slices.Sort(got)
	for i, want := range append(slices.Sorted(slices.Values(want)), "") {
		if got = append(got, ""); got[i] != want {
			a.t.Fatalf("in sorted order, output %d is %q, not %q", i, got[i], want)
		}
	}
}

const windowsByShop = `
source: {topic: $IN, time: value.ts, out_of_order: 5s %s}
steps:
  - key_by: value.shop
  - window: {name: minutes, tumbling: 1m, fields: {count: count(), sum: sum(value.n)}}
sink: {topic: $OUT}`

const hour = int64(time.Hour / time.Millisecond)

// An hourly is an input for windowsByShop, with the answer that a batch would give.
type hourly struct {
	*app
	windows map[[2]int64][2]int64 // by shop and start
}

// sales returns n records for a partition, spread over an hour and up to 5 s out of order.
func (h hourly) sales(partition int32, from, n int64) (records []*kgo.Record) {
	for i := range n {
		at, shop, amount := from+max(0, i*hour/n-h.random.Int64N(5000)), h.random.Int64N(20), h.random.Int64N(100)
		window := [2]int64{shop, at - at%60_000}
		h.windows[window] = [2]int64{h.windows[window][0] + 1, h.windows[window][1] + amount}
		records = append(records, &kgo.Record{Topic: h.in, Partition: partition, Value: fmt.Appendf(nil, `{"shop":"s%d","n":%d,"ts":%d}`, shop, amount, at)})
	}
	return records
}

// closing returns a record that ends every window before a time, and whose own stays open.
func (h hourly) closing(partition int32, at int64) *kgo.Record {
	return &kgo.Record{Topic: h.in, Partition: partition, Value: fmt.Appendf(nil, `{"shop":"last","n":0,"ts":%d}`, at+5000)}
}

func (h hourly) answer() (lines []string) {
	for window, total := range h.windows {
		lines = append(lines, fmt.Sprintf(`s%d {"count":%d,"sum":%d,"window_start":%d,"window_end":%d}`, window[0], total[0], total[1], window[1], window[1]+60_000))
	}
	return lines
}

func newHourly(t *testing.T, partitions int32, sourceSettings string, env ...string) hourly {
	h := hourly{newApp(t, stock, partitions, env...), map[[2]int64][2]int64{}}
	h.use(fmt.Sprintf(windowsByShop, sourceSettings))
	return h
}

// The partitions differ a hundredfold in density, and the last is empty.
func TestABackfillEqualsTheBatchAnswer(t *testing.T) {
	h := newHourly(t, 4, "", "WEIR_SESSION_TIMEOUT=6s", "WEIR_MEMORY_LIMIT=128MiB")
	h.binary = plainStock
	h.produceBy("by hand", slices.Concat(h.sales(0, 0, 100_000), h.sales(1, 0, 1000), h.sales(2, 0, 100_000), []*kgo.Record{h.closing(1, hour)})...)

	proxy := h.Proxy()
	h.slowFetches(proxy, h.in, 200*time.Millisecond)
	victim := h.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	other := h.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	victim.AwaitTasks(4)
	victim.Await("some work", func() bool { return victim.Metric("weir_input_records_total") > 0 })
	if victim.Kill(); h.Lag(h.in) == 0 {
		t.Fatal("the backlog was gone before the kill")
	}
	h.emits(other, h.answer())

	rekey := h.App + "-minutes-rekey"
	other.Await("the internal topic to be trimmed", func() bool {
		starts, startErr := h.Admin.ListStartOffsets(h.Context(), rekey)
		ends, endErr := h.Admin.ListEndOffsets(h.Context(), rekey)
		rig.Check(t, startErr, endErr)
		return maps.EqualFunc(starts[rekey], ends[rekey], func(start, end kadm.ListedOffset) bool { return start.Offset == end.Offset })
	})
	if kept := h.Setting(rekey, "retention.ms"); kept != "-1" {
		t.Errorf("the internal topic has a retention of %s ms", kept)
	}
	// With nothing happening, nothing is committed.
	commits, since := 0, time.Now()
	other.Await("the commits to cease", func() bool {
		if n := other.Metric("weir_commits_total"); n != commits {
			commits, since = n, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
}

// Every partition has long been idle when a backlog arrives, and one instance cannot read its part.
func TestAnIdlePartitionsBacklogIsNotLateWhileItsInstanceIsFrozen(t *testing.T) {
	h := newHourly(t, 2, ", idle_after: 1s", "WEIR_SESSION_TIMEOUT=60s")
	frozen, other := h.start(t.TempDir()), h.start(t.TempDir())
	frozen.AwaitTasks(2)
	other.AwaitTasks(2)
	h.produceBy("by hand", append(h.sales(0, 0, 100), h.closing(0, hour))...)
	h.emits(other, h.answer())

	frozen.Freeze()
	h.produceBy("by hand", slices.Concat(h.sales(0, 2*hour, 2000), h.sales(1, 2*hour, 2000), []*kgo.Record{h.closing(0, 3*hour), h.closing(1, 3*hour)})...)
	began := time.Now()
	other.Await("several times the idleness", func() bool { return time.Since(began) > 5*time.Second })
	frozen.Thaw()
	h.emits(other, append(h.answer(), fmt.Sprintf(`last {"count":1,"sum":0,"window_start":%d,"window_end":%d}`, hour, hour+60_000)))
}

func TestAJobThatWouldLoseRekeyedRecordsOrStateStops(t *testing.T) {
	const plain = "{source: {topic: $IN}, sink: {topic: $OUT}}"
	h := newHourly(t, 1, "")
	rekey, proxy := h.App+"-minutes-rekey", h.Proxy()
	p := h.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	p.AwaitTasks(2)
	h.slowFetches(proxy, rekey, time.Second)
	h.produceBy("by hand", h.sales(0, 0, 100)...)
	h.drain(p)
	p.Kill()
	h.emptyGroup()
	original := h.env

	h.use(strings.Replace(fmt.Sprintf(windowsByShop, ""), "value.shop", "value.n", 1))
	h.start(t.TempDir()).Exits(1, "keyed by value.shop", "keyed by value.n", "WEIR_DROP_STATES")
	h.use(plain)
	h.start(t.TempDir(), "WEIR_DROP_STATES=minutes.timers").Exits(1, "has records that the job no longer reads", "add minutes to WEIR_DROP_STATES")
	h.env = original
	h.Configure(rekey, "retention.ms=86400000")
	h.start(t.TempDir()).Exits(1, "retention.ms=86400000", "set it to -1")

	h.use(plain)
	h.start(t.TempDir(), "WEIR_DROP_STATES=minutes,minutes.timers").AwaitTasks(1)
}
