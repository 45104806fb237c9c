package topologytest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
)

func kafkaTime(r record) (time.Time, error) { return r.Time, nil }

func show(r record, row *string) (string, error) {
	if row == nil {
		return r.Value + " none", nil
	}
	return r.Value + " " + *row, nil
}

func leftJoin(stream, rows topology.Topic[string, string]) func() *topology.Topology {
	return building(func(job *topology.Topology) *topology.Stream[string, string] {
		return topology.LeftJoinTable(topology.Source(job, stream), topology.NewTable(job, rows), "rows", codec.String, show)
	})
}

func writeRow(d *Driver, at int64, key, value string) {
	data := []byte(value)
	if value == "none" {
		data = nil
	}
	d.SendRaw("rows", []byte(key), data, time.UnixMilli(at), nil)
}

func TestWhichRowARecordSees(t *testing.T) {
	rows := text("rows")
	for name, c := range map[string]struct {
		stream, rows topology.Topic[string, string]
		want         []string
	}{
		"both in event time":     {in.TimeFrom(kafkaTime), rows.TimeFrom(kafkaTime), []string{"5 none", "15 old", "25 none", "35 new"}},
		"both by when written":   {in, rows, []string{"5 old", "15 old", "25 none", "35 new"}},
		"times that don't agree": {in.TimeFrom(kafkaTime), rows, []string{"5 new", "15 new", "25 new", "35 new"}},
		"already in place":       {in.Murmur2(), rows.Murmur2(), []string{"5 old", "15 old", "25 none", "35 new"}},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, leftJoin(c.stream, c.rows), func(t *testing.T, d *Driver) {
				writeRow(d, 10, "k", "old")
				writeRow(d, 20, "k", "none")
				writeRow(d, 30, "k", "new")
				for at := int64(5); at < 40; at += 10 {
					sendAt(d, in, at, "k", fmt.Sprint(at))
				}
				expect(t, d, c.want...)
			}, Partitions(2), Seeds(5))
		})
	}
}

// However far the table runs ahead, and in whatever order, a record sees the row of its time.
func TestATableEqualsItsHistory(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			Run(t, leftJoin(in.OutOfOrder(20*ms), text("rows").TimeFrom(kafkaTime)), func(t *testing.T, d *Driver) {
				random, history := rand.New(rand.NewPCG(seed, 0)), map[string]map[int64]string{"a": {}, "b": {}}
				for now := int64(100); now < 400; now += random.Int64N(5) {
					key := []string{"a", "b"}[random.IntN(2)]
					if at := now + 1 + random.Int64N(200); random.IntN(2) == 0 {
						history[key][at] = []string{"none", fmt.Sprint(random.Int())}[min(1, random.IntN(4))]
						writeRow(d, at, key, history[key][at])
						continue
					}
					at, want := now-random.Int64N(20), "none"
					for _, since := range slices.Sorted(maps.Keys(history[key])) {
						if since <= at {
							want = history[key][since]
						}
					}
					sendAt(d, in, at, key, "")
					expect(t, d, " "+want)
				}
				writeRow(d, 700, "a", "none")
				d.AdvanceWatermark(time.UnixMilli(61_000))
				if left := slices.Concat(KeyedState(d, "rows", codec.String, "a").items, KeyedState(d, "rows.earlier", codec.String, "a").items,
					KeyedState(d, "rows.earlier", codec.String, "b").items); len(left) > 0 {
					t.Errorf("%d rows that nothing can see are left", len(left))
				}
			}, Seeds(2))
		})
	}
}

func TestInnerJoinsDropWhatHasNoRow(t *testing.T) {
	join := func(r record, row string) (string, error) { return show(r, &row) }
	for name, build := range map[string]func(*topology.Topology) *stream{
		"table": func(job *topology.Topology) *stream {
			return topology.JoinTable(topology.Source(job, in), topology.NewTable(job, text("rows")), "rows", codec.String, join)
		},
		"lookup": func(job *topology.Topology) *stream {
			return topology.Lookup(topology.Source(job, in), text("rows"), "rows", func(r record) (string, error) { return r.Key, nil }, join)
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, building(build), func(t *testing.T, d *Driver) {
				sendAt(d, in, 1, "k", "1")
				writeRow(d, 2, "k", "row")
				sendAt(d, in, 3, "k", "3")
				writeRow(d, 4, "k", "none")
				sendAt(d, in, 5, "k", "5")
				expect(t, d, "3 row")
			}, Partitions(3), Seeds(5))
		})
	}
}

func TestALateRecordGetsTheRowOfItsTimeOrIsDeadLettered(t *testing.T) {
	d := New(t, leftJoin(in, text("rows").TimeFrom(kafkaTime))())
	writeRow(d, 10, "k", "old")
	writeRow(d, 100, "k", "none")
	sendAt(d, in, 102, "k", "")
	sendAt(d, in, 99, "k", "")
	expect(t, d, " none", " old")
	d.AdvanceWatermark(time.UnixMilli(100).Add(time.Minute))
	sendAt(d, in, 99, "k", "")
	expectDeadLetter(t, d, "it is late")
}

func TestAJoinThatIsRenamedReadsItsTableAgain(t *testing.T) {
	for _, rows := range []topology.Topic[string, string]{text("rows"), text("rows").Murmur2()} {
		named := func(name string) *topology.Topology {
			return building(func(job *topology.Topology) *stream {
				return topology.LeftJoinTable(topology.Source(job, in.Murmur2()), topology.NewTable(job, rows), name, codec.String, show)
			})()
		}
		d := New(t, named("old"), Partitions(2))
		writeRow(d, 1, "k", "row")
		d.Deploy(named("new"), "old", "old.earlier", "old.timers")
		sendAt(d, in, 2, "k", "")
		expect(t, d, " row")
	}
}
