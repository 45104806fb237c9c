package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// failing makes the job fail on each record whose do is one of these.
func (a *app) failing(rekeyed bool, does ...string) {
	steps := fmt.Sprintf(`aggregate: {name: totals, fields: {count: count(), sum: 'sum(value.do in ["%s"] ? nil : value.n)'}}`, strings.Join(does, `", "`))
	if rekeyed {
		steps = "key_by: key, " + steps
	}
	a.use(`{source: {topic: $IN}, steps: [` + steps + `, map: '{"id": value.id, "count": totals.count, "sum": totals.sum}'], sink: {topic: $OUT}}`)
}

type listedLetter struct {
	Topic, Error, Key, Value string
	Headers                  []struct{ Key, Value string }
	Replayed                 bool
	Obstacle                 string `json:"cannot_replay"`
}

func (a *app) listed(args ...string) (letters []listedLetter) {
	a.t.Helper()
	p := a.command(append([]string{"dlq", "list", "--json"}, args...)...)
	p.Exits(0)
	for line := range strings.Lines(p.Output()) {
		if strings.HasPrefix(line, "{") {
			letters = append(letters, listedLetter{})
			rig.Check(a.t, json.Unmarshal([]byte(line), &letters[len(letters)-1]))
		}
	}
	return letters
}

// feedBad gives each of n keys a record that is to fail, and returns a function that counts them in the model.
func (a *app) feedBad(do string, n int) (count func()) {
	var records []*kgo.Record
	first := a.lastID + 1
	for i := range n {
		r := a.record(fmt.Sprint(do, i), int64(i), do)
		r.Headers = []kgo.RecordHeader{{Key: "weir.error", Value: []byte("its own")}}
		records = append(records, r)
	}
	a.Produce(records...)
	return func() {
		for i := range int64(n) {
			a.add(fmt.Sprint(do, i), first+i, i)
		}
	}
}

func TestAReplaySendsEachDeadLetterBackOnce(t *testing.T) {
	for name, rekeyed := range map[string]bool{"from the input": false, "after re-keying": true} {
		t.Run(name, func(t *testing.T) {
			a, dir := newApp(t, stock, 3), t.TempDir()
			a.failing(rekeyed, "early", "late")
			early, late := a.feedBad("early", 40), a.feedBad("late", 7)
			a.feed(500)
			p := a.start(dir)
			p.Await("the dead letters", func() bool { return p.Metric("weir_dead_letters_total") == 47 })
			a.awaitOutputs(p)
			a.command("dlq", "replay", "--yes").Exits(1, "has members")
			if listed := a.listed(); len(listed) != 47 || !strings.Contains(listed[0].Error, "sum needs a number") {
				t.Fatalf("listed: %v", listed)
			}
			p.Stop()
			inputs := a.offsets(a.in)

			a.command("dlq", "replay").Exits(0, "47", "add --yes")
			// It dies as it commits the copies, and as it commits the positions, before and after the broker does.
			for crash := range 4 {
				proxy, env := a.Proxy(), a.env
				crashed := proxy.At(kmsg.EndTxn, 1+int64(crash/2), func(_ kmsg.Key, _ []byte, forward func()) bool {
					if crash%2 == 1 {
						forward()
					}
					proxy.Set(func(kmsg.Key, []byte, func()) bool { return false })
					return false
				})
				a.env = append(slices.Clip(env), "WEIR_BROKERS="+proxy.Address)
				command := a.command("dlq", "replay", "--yes")
				rig.Eventually(t, "the crash", crashed)
				command.Kill()
				a.env = env
				a.emptyGroup()
			}
			a.command("dlq", "replay", "--yes").Exits(0, "nothing to do")
			a.command("rescale", "--tasks", "5", "--yes").Exits(1, "yet to be processed")
			if a.offsets(a.in) != inputs {
				t.Error("the input was written to")
			}

			// They come before new input. Those that fail again are new dead letters, as they were.
			early()
			a.Produce(a.counted("early3", ""))
			a.failing(rekeyed, "late")
			p = a.start(dir)
			p.Await("the dead letters", func() bool { return p.Metric("weir_dead_letters_total") == 7 })
			a.awaitOutputs(p)
			p.Stop()
			if all := a.listed("--all"); len(all) != 54 {
				t.Errorf("there are %d in all", len(all))
			}
			for _, l := range a.listed() {
				if !strings.HasPrefix(l.Key, "late") || l.Replayed || len(l.Headers) != 1 || strings.HasSuffix(l.Topic, "-replay") {
					t.Errorf("still listed: %+v", l)
				}
			}

			a.command("rescale", "--tasks", "5", "--yes").Exits(0)
			a.command("dlq", "replay", "--yes", "--json").Exits(0, `"records":7`, `"done":true`)
			late()
			a.failing(rekeyed, "none")
			p = a.start(t.TempDir())
			a.awaitOutputs(p)
			p.Stop()
			p = a.start(dir)
			a.Produce(a.counted("late1", ""))
			a.awaitOutputs(p)
			p.Stop()
			a.verify()
		})
	}
}

// offsets returns how many a topic has had.
func (a *app) offsets(topic string) (sum int64) {
	ends, err := a.Admin.ListEndOffsets(a.Context(), topic)
	rig.Check(a.t, err, ends.Error())
	for _, end := range ends[topic] {
		sum += end.Offset
	}
	return sum
}

func TestAReplayWaitsForTablesAndLeavesTheirRows(t *testing.T) {
	a := newApp(t, stock, 2)
	table := a.Topic("rows", 2)
	a.Produce(&kgo.Record{Topic: table, Key: []byte("k"), Value: []byte("7")}, &kgo.Record{Topic: table, Key: []byte("bad"), Value: []byte("{")})
	a.Produce(&kgo.Record{Topic: a.in, Key: []byte("k"), Value: []byte("1")})
	a.use("{source: {topic: $IN, murmur2: true}, steps: [map: value.missing], sink: {topic: $OUT}}")
	p := a.start(t.TempDir())
	a.drain(p)
	p.Stop()
	a.use("{source: {topic: $IN, murmur2: true}, steps: [table: {name: row, topic: $APP-rows, left: true, murmur2: true}, map: '[value, row]'], sink: {topic: $OUT}}")
	a.command("dlq", "replay", "--yes").Exits(0, "sent back")
	proxy := a.Proxy()
	a.slowFetches(proxy, table, 300*time.Millisecond)
	p = a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	p.Await("the output", func() bool { return len(a.Committed(a.out)) > 0 })
	if out := a.Committed(a.out); len(out) != 1 || string(out[0].Value) != "[1,7]" {
		t.Errorf("%d outputs, the first %s", len(out), out[0].Value)
	}
	p.Await("the bad row", func() bool { return p.Metric("weir_dead_letters_total") == 1 })
	p.Stop()
	a.command("dlq", "replay", "--yes").Exits(0, "left, since it is of a table")
	a.command("dlq", "list").Exits(0, "value: `{`", "cannot be sent back", "Dead letters: 1")
}

func TestAReplayThatIsLostStopsTheServiceUntilItIsCancelled(t *testing.T) {
	a := newApp(t, stock, 1)
	a.failing(false, "bad")
	a.feedBad("bad", 2)
	a.run(t.TempDir(), 10)
	a.command("dlq", "replay", "--yes").Exits(0, "sent back")
	a.Delete(a.App + "-" + a.in + "-replay")
	a.start(t.TempDir()).Exits(1, "dlq replay --cancel")
	a.command("dlq", "replay", "--cancel", "--yes").Exits(0, "given up")
	a.finish(a.start(t.TempDir()))
}

func TestDeadLettersFromBeforeAResetAreNotReplayed(t *testing.T) {
	a := newApp(t, stock, 1)
	a.failing(false, "bad")
	a.command("dlq", "list").Exits(1, "check WEIR_APP_ID")
	count := a.feedBad("bad", 2)
	a.run(t.TempDir(), 0)
	a.command("reset", "--yes").Exits(0, "Done")
	a.run(t.TempDir(), 0)
	a.command("dlq", "list").Exits(0, "from before a reset", "Dead letters: 4")
	a.command("dlq", "replay", "--yes", "--json").Exits(0, `"records":2`)
	count()
	a.failing(false, "none")
	a.finish(a.start(t.TempDir()))
	a.command("reset", "--yes", "--dead-letters").Exits(0, "Done")
	a.hasTopics(a.in, a.out)
}

func TestAReplayRefusesTopicsThatWouldLoseItsRecords(t *testing.T) {
	a := newApp(t, stock, 1)
	a.failing(false, "bad")
	a.feedBad("bad", 2)
	a.run(t.TempDir(), 0)
	copies, mark := a.Topic(a.in+"-replay", 1, "cleanup.policy=compact"), a.Topic("replayed", 1, "retention.ms=604800000")
	a.command("dlq", "replay", "--yes").Exits(1, copies, "set it to delete")
	a.Delete(copies)
	a.command("dlq", "replay", "--yes").Exits(1, mark, "set cleanup.policy to compact")
	a.Delete(mark)
	a.command("dlq", "replay", "--yes").Exits(0, "sent back")
}
