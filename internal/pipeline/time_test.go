package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/topology"
	"github.com/weir/weir/topology/topologytest"
)

// play runs a transcript, with faults and two partitions. A line is a topic, a key and a value
// to send; or "=", and one that has then been written; or "!", and part of a dead letter's cause.
func play(t *testing.T, yaml, transcript string) {
	t.Helper()
	topologytest.Run(t, func() *topology.Topology { return compile(t, yaml) }, func(t *testing.T, d *topologytest.Driver) {
		var unseen []string
		topics := map[string]bool{"out": true}
		for line := range strings.Lines(transcript) {
			if fields := strings.Fields(line); len(fields) > 0 && fields[0] == "=" {
				topics[fields[1]] = true
			}
		}
		for line := range strings.Lines(strings.TrimSpace(transcript) + "\nend") {
			switch kind, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
			case kind == "=" || kind == "!":
				i := slices.IndexFunc(unseen, func(got string) bool { return got == kind+rest || kind == "!" && strings.Contains(got, rest) })
				if i < 0 {
					t.Fatalf("want %s\ngot %q", line, unseen)
				}
				unseen = slices.Delete(unseen, i, i+1)
				continue
			case len(unseen) > 0:
				t.Fatalf("before %s there was also %q", line, unseen)
			case kind == "wait":
				d.Advance(time.Minute)
			case kind != "end":
				key, value, ok := strings.Cut(rest, " ")
				d.SendRaw(kind, []byte(key), map[bool][]byte{true: []byte(value)}[ok], d.Now(), nil)
			}
			for topic := range topics {
				for _, r := range topologytest.Output(d, topology.NewTopic(topic, codec.String, codec.Bytes)) {
					unseen = append(unseen, fmt.Sprintf("=%s %s %s", topic, r.Key, r.Value))
				}
			}
			for _, letter := range d.DeadLetters() {
				unseen = append(unseen, "!"+letter.Cause)
			}
		}
	}, topologytest.Partitions(2), topologytest.Seeds(5))
}

func TestKeyByCarriesWhatEarlierStepsHaveBound(t *testing.T) {
	play(t, withSteps(`
  - aggregate: {name: user, fields: {n: count(), was: last(value)}}
  - key_by: value.shop
  - aggregate: {name: shop, fields: {n: count()}}
  - map: '[user.n, user.was.shop, shop.n]'
  - key_by: key + "!"`), `
		in a {"shop":"s"}
		= out s! [1,"s",1]
		in d {"shop":"s"}
		= out s! [1,"s",2]
		in a {"shop":7}
		= out 7! [2,7,1]
		in a {}
		! value.shop: it is null or missing`)
}

func TestWindows(t *testing.T) {
	const job = `
source: {topic: in, time: value.t, out_of_order: 5ms}
steps:
  - key_by: '"k"'
  - window: {name: w, %s, fields: {n: count(), mean: avg(value.t), top: max(value.t), a: first(value.t), z: last(value.t)}}
sink: {topic: out}`
	const input = `
		in a {"t":14}
		in d {"t":12}
		in a {"t":13}
		wait
		`
	play(t, fmt.Sprintf(job, "tumbling: 10ms, offset: -9ms, late: tardy"), input+`in a {"t":30}
		wait
		= out k {"n":3,"mean":13,"top":14,"a":12,"z":14,"window_start":11,"window_end":21}
		in a {"t":15}
		= tardy k {"t":15}`)
	play(t, fmt.Sprintf(job, "sliding: 4ms, slide: 2ms"), input+`in a {"t":30}
		wait
		= out k {"n":2,"mean":12.5,"top":13,"a":12,"z":13,"window_start":10,"window_end":14}
		= out k {"n":3,"mean":13,"top":14,"a":12,"z":14,"window_start":12,"window_end":16}
		= out k {"n":1,"mean":14,"top":14,"a":14,"z":14,"window_start":14,"window_end":18}
		in a {"t":15}
		! it is late`)
	play(t, fmt.Sprintf(job, "session: 1ms, early: 1s, allowed_lateness: 1h"), input+`= out k {"n":3,"mean":13,"top":14,"a":12,"z":14,"window_start":12,"window_end":15,"window_timing":"early"}
		in a {"t":"soon"}
		! RFC 3339`)
}

func TestJoins(t *testing.T) {
	play(t, withSteps(`
  - table: {name: user, topic: users}
  - lookup: {name: shop, topic: shops, key: value.shop, left: yes}
  - key_by: value.id
  - join: {name: paid, source: {topic: payments}, steps: [key_by: value.order], from: 0s, to: 1m}
  - map: '[user.name, shop, paid.n]'`), `
		users a {"name":"A"}
		shops 1 "One"
		in a {"id":5,"shop":1}
		in a {"id":6,"shop":2}
		in d {"id":7,"shop":1}
		wait
		payments x {"order":5,"n":50}
		= out 5 ["A","One",50]
		payments y {"order":6,"n":60}
		= out 6 ["A",null,60]
		payments z {"order":7,"n":70}
		users a
		in a {"id":7,"shop":1}
		wait
		payments x {"order":5,"n":51}`)
}

func TestMergeBranchAndRoute(t *testing.T) {
	play(t, `
source: {topic: in}
steps:
  - aggregate: {name: before, fields: {n: count()}}
  - merge: {source: {topic: more}, steps: [map: value * 10]}
  - branch: {when: value < 0, steps: [map: -value], sink: {topic: negative}}
  - aggregate: {name: all, fields: {sum: sum(value)}}
  - map: all.sum
sink: {route: 'value > 99 ? "huge" : value > 9 ? "large" : "out"', topics: [out, large]}`, `
		in a 1
		= out a 1
		more a 2
		= large a 21
		more a -3
		= negative a 30
		in a 100
		! "huge" is not one of the topics`)
}

func TestMistakesInWindowsAndJoins(t *testing.T) {
	window := func(settings string) string {
		return withSteps("- window: {name: w, fields: {n: count()}, " + settings + "}")
	}
	for yaml, want := range map[string]string{
		window("sliding: 1m"):               "line 4: a window needs one of",
		window("tumbling: 1m, session: 1m"): "line 4: a window needs one of",
		window("tumbling: 60"):              `line 4: tumbling: "60" is not a positive duration`,
		window("session: 1m, offset: 1s"):   "line 4: sessions take no offset",
		window("sliding: 1d, slide: 1ms"):   "100000 times its slide at most",
		window("tumbling: 1m, late: in"):    "line 4: the sink is the source",

		withSteps("- window: {name: w, tumbling: 1m, fields: {window_end: count()}}"):                           "kept for the window itself",
		withSteps("- join: {name: j, source: {topic: b}, from: 1m, to: 0s}"):                                    "line 4: to is before from",
		window("tumbling: 1m") + "\n- key_by: value.n\n- window: {name: v, tumbling: 1h, fields: {n: count()}}": `line 6: one quiet partition would keep window "w" open`,
		withSteps("- table: {name: t, topic: in}"):                                                              `line 4: topic "in" is read twice`,
		withSteps("- table: {name: t, topic: b, left: maybe}"):                                                  "line 4: left must be true or false",
		withSteps("- &loop {branch: {when: true, steps: [*loop], sink: {topic: b}}}"):                           "200 steps at most",
		"source: {topic: a, idle_after: 2h}\nsink: {topic: b}":                                                  "line 1: idle_after must be an hour at most",
		"source: {topic: a}\nsink: {route: key}":                                                                `line 2: a sink that routes needs "topics"`,
	} {
		if _, err := Compile("file", []byte(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %.300v\nwant %s", yaml, err, want)
		}
	}
}
