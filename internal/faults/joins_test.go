package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func TestATableThatIsStillLoadingGivesNoFalseMisses(t *testing.T) {
	for name, c := range map[string]struct {
		source, step          string
		partitions            int32 // the table's; the stream has three
		streamHash, tableHash string
	}{
		"re-keyed":  {"", "table: {name: row, topic: $APP-rows, left: true}", 5, "crc32", "fnv"},
		"in place":  {", murmur2: true", "table: {name: row, topic: $APP-rows, left: true, murmur2: true}", 3, "murmur2", "murmur2"},
		"half-way":  {"", "table: {name: row, topic: $APP-rows, left: true, murmur2: true}", 2, "fnv", "murmur2"},
		"looked up": {"", "lookup: {name: row, topic: $APP-rows, left: true, key: key}", 2, "fnv", "crc32"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, stock, 3)
			table := a.Topic("rows", c.partitions, "cleanup.policy=compact")
			a.use(fmt.Sprintf("{source: {topic: $IN %s}, steps: [%s, map: '[value, row?.n]'], sink: {topic: $OUT}}", c.source, c.step))
			row := func(key, n int) *kgo.Record {
				return &kgo.Record{Topic: table, Key: fmt.Append(nil, key), Value: fmt.Appendf(nil, `{"n":%d,"padding":"%s"}`, n, strings.Repeat("x", 500))}
			}
			var want []string
			ask := func(key int, n string) *kgo.Record {
				want = append(want, fmt.Sprintf("%d [%d,%s]", key, len(want), n))
				return &kgo.Record{Topic: a.in, Key: fmt.Append(nil, key), Value: fmt.Append(nil, len(want)-1)}
			}

			// The stream was written first, and is much quicker to read.
			var asks, rows []*kgo.Record
			for key := range 10_000 {
				if rows = append(rows, row(key, -key)); key%20 == 19 {
					asks = append(asks, ask(key, fmt.Sprint(-key)))
				}
			}
			a.produceBy(c.streamHash, append(asks, ask(-1, "null"))...)
			a.produceBy(c.tableHash, rows...)
			proxy := a.Proxy()
			a.slowFetches(proxy, table, 100*time.Millisecond)
			p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
			a.emits(p, want)

			// A record sees what was written just before it.
			streams, tables := a.Client(kgo.RecordPartitioner(hashes[c.streamHash])), a.Client(kgo.RecordPartitioner(hashes[c.tableHash]))
			for key := range 60 {
				change, n := row(key, 7), "7"
				if key%3 == 0 {
					change.Value, n = nil, "null"
				}
				rig.Check(t, tables.ProduceSync(a.Context(), change).FirstErr(), streams.ProduceSync(a.Context(), ask(key, n)).FirstErr())
			}
			a.emits(p, want)
		})
	}
}

func TestATableGivesItsLatestCommittedRows(t *testing.T) {
	for kind, key := range map[string]string{"table": "", "lookup": ", key: key"} {
		t.Run(kind, func(t *testing.T) {
			a := newApp(t, stock, 2)
			table := a.Topic("rows", 2)
			a.use(fmt.Sprintf("{source: {topic: $IN}, steps: [%s: {name: row, topic: $APP-rows, left: true %s}, map: '[row]'], sink: {topic: $OUT}}", kind, key))
			var want []string
			write := func(topic string, value func(key int) []byte) {
				var records []*kgo.Record
				for key := range 100 {
					records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, key), Value: value(key)})
				}
				a.Produce(records...)
			}
			ask := func(answer func(key int) string) {
				write(a.in, func(key int) []byte {
					want = append(want, fmt.Sprintf("%d [%s]", key, answer(key)))
					return []byte("0")
				})
			}

			// Since the table has grown, most keys have their old rows in another partition.
			write(table, func(int) []byte { return []byte("1") })
			a.Grow(table, 3)
			write(table, func(key int) []byte { return [][]byte{nil, []byte("2")}[key%2] })
			ask(func(key int) string { return []string{"null", "2"}[key%2] })
			p := a.start(t.TempDir())
			a.emits(p, want)

			// An open transaction hides what is committed after it.
			abort := a.intrude(0, table)
			write(table, func(int) []byte { return []byte("3") })
			ask(func(int) string { return "3" })
			began := time.Now()
			p.Await("many commit intervals", func() bool { return time.Since(began) > 2*time.Second })
			abort()
			a.emits(p, want)
		})
	}
}

// What the remaining table's senders last said is of a clock that counted both.
func TestRemovingOneTableLeavesTheOtherWaitedFor(t *testing.T) {
	a := newApp(t, stock, 1)
	const job = "{source: {topic: $IN, murmur2: true}, steps: [%s table: {name: row, topic: $APP-rows, left: true}, map: '[row]'], sink: {topic: $OUT}}"
	large, rows := a.Topic("large", 1), a.Topic("rows", 1)
	for range 20 {
		a.Produce(&kgo.Record{Topic: large, Key: []byte("k"), Value: []byte("0")})
	}
	a.use(fmt.Sprintf(job, "table: {name: large, topic: $APP-large},"))
	a.Produce(&kgo.Record{Topic: a.in, Key: []byte("k"), Value: []byte("0")})
	p := a.start(t.TempDir())
	a.emits(p, []string{"k [null]"})
	p.Stop()

	a.Produce(&kgo.Record{Topic: rows, Key: []byte("k"), Value: []byte("7")})
	a.Produce(&kgo.Record{Topic: a.in, Key: []byte("k"), Value: []byte("0")})
	a.use(fmt.Sprintf(job, ""))
	a.emits(a.start(t.TempDir(), "WEIR_DROP_STATES=large,large.earlier,large.timers,large.table"), []string{"k [null]", "k [7]"})
}

const clicksOnViews = `
source: {topic: $IN, time: value %[1]s}
steps:
  - join: {name: view, source: {topic: $APP-views, time: value %[1]s}, from: -30ms, to: 0s}
  - map: '[value, view]'
sink: {topic: $OUT}`

func TestAnIntervalJoinIsRightHoweverItsInputsArePartitioned(t *testing.T) {
	a := newApp(t, stock, 3, "WEIR_MEMORY_LIMIT=128MiB")
	views := a.Topic("views", 4)
	a.use(fmt.Sprintf(clicksOnViews, ""))
	var clicks, seen []*kgo.Record
	var want []string
	recent := map[int][]int{}
	for at := range 60_000 {
		key := a.random.IntN(50)
		r := &kgo.Record{Topic: views, Key: fmt.Append(nil, key), Value: fmt.Append(nil, at)}
		if a.random.IntN(10) > 0 {
			seen, recent[key] = append(seen, r), append(recent[key], at)
			continue
		}
		r.Topic, clicks = a.in, append(clicks, r)
		for _, view := range recent[key] {
			if view >= at-30 {
				want = append(want, fmt.Sprintf("%d [%d,%d]", key, at, view))
			}
		}
	}
	a.produceBy("crc32", clicks...)
	a.produceBy("fnv", seen...)
	p := a.start(t.TempDir())
	a.emits(p, want)
	p.Await("the views to be dropped", func() bool { return a.held("view.right") < 100 })
}

func TestAJoinOfTopicsThatAreNotAsDeclaredIsRefused(t *testing.T) {
	a := newApp(t, stock, 3)
	views := a.Topic("views", 2)
	a.use(fmt.Sprintf(clicksOnViews, ", murmur2: true"))
	a.start(t.TempDir()).Exits(1, "need the same number", "re-keyed")

	a.Grow(views, 3)
	var records []*kgo.Record
	for key := range 20 {
		records = append(records, &kgo.Record{Topic: views, Key: fmt.Append(nil, key), Value: []byte("1")})
	}
	a.produceBy("crc32", records...)
	a.start(t.TempDir()).Exits(1, "not in the partition that murmur2 gives it", "re-key them")
}

func TestOneTopicMayUseAnyHash(t *testing.T) {
	for _, hash := range []string{"crc32", "fnv"} {
		t.Run(hash, func(t *testing.T) {
			a := newApp(t, stock, 4)
			for range 2 {
				a.produceBy(hash, a.batch(1000)...)
				a.run(t.TempDir(), 0)
			}
			a.verify()
		})
	}
}
