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
