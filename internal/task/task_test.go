package task_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

type (
	record  = topology.Record[string, string]
	scope   = topology.Scope[string, string]
	handler = topology.Handler[string, string]
	stream  = topology.Stream[string, string]
)

func text(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, codec.String, codec.String)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func topic(name string) task.Topic {
	return task.Topic{Name: name, MaxBatchBytes: 100_000, MaxAhead: math.MaxInt64, MaxBehind: math.MaxInt64}
}

var unlimited = task.Budget{Pause: new(atomic.Bool), EpochBytes: math.MaxInt, CacheBytes: math.MaxInt}

// open starts a task that reads the topic "in" and has the operators that build adds.
func open(t *testing.T, backend stores.Backend, build func(in *stream)) *task.Task {
	t.Helper()
	return openJob(t, backend, func(job *topology.Topology) { build(topology.Source(job, text("in"))) })
}

func openJob(t *testing.T, backend stores.Backend, build func(*topology.Topology)) *task.Task {
	t.Helper()
	job := topology.New("job")
	build(job)
	groups, err := job.Groups("app")
	check(t, err)
	config := task.Config{Group: groups[0], DeadLetters: new(topic("dlq"))}
	for _, state := range config.Group.States {
		config.Logs = append(config.Logs, topic(state.Name))
	}
	config.Logs = append(config.Logs, topic("position"))
	for _, sink := range config.Group.Sinks {
		config.Sinks = append(config.Sinks, topic(sink))
	}
	store, err := stores.Open(backend)
	check(t, err)
	core, err := task.New(config, store)
	check(t, err)
	position, err := task.ParsePosition(nil)
	check(t, err)
	_, err = position.TakeOver(config.Group, nil, 0)
	check(t, err)
	check(t, core.Resume(position, false, 0))
	return core
}

func inputs(pairs ...string) []*kgo.Record {
	var records []*kgo.Record
	for i, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		records = append(records, &kgo.Record{Topic: "in", Offset: int64(i), Key: []byte(key), Value: []byte(value), Timestamp: time.UnixMilli(5)})
	}
	return records
}

// transcript runs one epoch, and writes a line for each of its messages but the position.
func transcript(t *testing.T, build func(in *stream), pairs ...string) string {
	t.Helper()
	core := open(t, memory.NewBudget(0).Open(), build)
	check(t, core.Process([][]*kgo.Record{inputs(pairs...)}, 1000, unlimited))
	epoch := core.Seal(1000)
	defer epoch.Release()
	if epoch.Offsets[0] != int64(len(pairs)) {
		t.Errorf("the epoch ends at offset %d", epoch.Offsets[0])
	}
	var lines strings.Builder
	for i := range epoch.Len() - 1 {
		var r kgo.Record
		epoch.Message(i, &r)
		switch {
		case r.Value == nil:
			r.Value = []byte("<null>")
		case strings.HasSuffix(r.Topic, "state"):
			r.Value = r.Value[7:]
		}
		fmt.Fprintf(&lines, "\n%s %s=%s", r.Topic, r.Key, r.Value)
		if len(r.Headers) > 0 {
			fmt.Fprintf(&lines, " [%s: %s]", r.Headers[0].Key, r.Headers[0].Value)
		}
		if r.Timestamp.UnixMilli() != 5 && r.Topic == "out" {
			fmt.Fprintf(&lines, " at %d", r.Timestamp.UnixMilli())
		}
	}
	return lines.String()
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}

// concat emits all the values that a key has had, joined.
func concat(name string) func(*scope) handler {
	return func(s *scope) handler {
		all := stores.NewValue(s.State, name, codec.String)
		return func(r record) error {
			old, _ := all.Get()
			if all.Set(old + r.Value); r.Value == "clear" {
				all.Clear()
			}
			s.Emit(old + r.Value)
			return nil
		}
	}
}

func TestOperators(t *testing.T) {
	expect(t, transcript(t, func(in *stream) {
		words := topology.FlatMap(in, func(r record) ([]string, error) { return strings.Fields(r.Value), nil })
		long := words.Filter(func(r record) bool { return len(r.Value) > 1 })
		short := topology.Map(words.Filter(func(r record) bool { return len(r.Value) == 1 }), func(r record) (string, error) { return r.Key + r.Value, nil })
		long.Sink(text("long"))
		topology.Process(topology.Merge(long, short), "stamp", func(s *scope) handler {
			return func(r record) error {
				s.EmitWith(r.Value, r.Time.Add(time.Second), []topology.Header{{Key: "h", Value: []byte(r.Key)}})
				return nil
			}
		}).Sink(text("out"))
	}, "k=ab c", "j="), `
long k=ab
out k=ab [h: k] at 1005
out k=kc [h: k] at 1005`)
}

func TestAKeyChangedOftenIsLoggedOnceAtMost(t *testing.T) {
	expect(t, transcript(t, func(in *stream) { topology.Process(in, "concat", concat("state")) },
		"a=1", "b=2", "a=3", "b=clear", "=", "a=4"), `
state a=134
state =`)
}

func TestAFailureUndoesEveryOperator(t *testing.T) {
	expect(t, transcript(t, func(in *stream) {
		first := topology.Process(in, "first", concat("1state"))
		first.Sink(text("early"))
		topology.Map(topology.Process(first, "second", concat("2state")), func(r record) (string, error) {
			if strings.Contains(r.Value, "!") {
				return "", errors.New("no shouting")
			}
			return r.Value, nil
		}).Sink(text("out"))
	}, "a=1", "a=!", "b=!", "a=2"), `
early a=1
out a=1
dlq a=! [weir.error: no shouting]
dlq b=! [weir.error: no shouting]
early a=12
out a=112
2state a=112
1state a=12`)
}

func TestRecoveringDoesNotHideAFailure(t *testing.T) {
	expect(t, transcript(t, func(in *stream) {
		topology.Process(in, "stubborn", func(s *scope) handler {
			state := stores.NewValue(s.State, "state", codec.String)
			return func(record) error {
				defer func() { _ = recover(); state.Set("after") }()
				s.Emit(strings.Repeat("x", 100_000))
				return nil
			}
		}).Sink(text("out"))
	}, "a=1"), `
dlq a=1 [weir.error: a record of 100001 bytes is over the 99872 that max.message.bytes allows in topic "out"]`)
}

func TestARunawayHandlerIsCutOff(t *testing.T) {
	expect(t, transcript(t, func(in *stream) {
		topology.Process(in, "runaway", func(s *scope) handler {
			state := stores.NewValue(s.State, "state", codec.String)
			return func(r record) error {
				for r.Key == "emit" {
					s.Emit(r.Value)
				}
				for {
					state.Set(r.Value)
				}
			}
		}).Sink(text("out"))
	}, "emit=", "set="), `
dlq emit= [weir.error: one record may cause 1000000 outputs of 64 MiB in all, and this one caused more]
dlq set= [weir.error: one record may make 1000000 state writes of 64 MiB in all, and this one made more]`)
}

// A failingBackend has state, but cannot read it.
type failingBackend struct{ stores.Backend }

var errDisk = errors.New("the disk is gone")

func (failingBackend) Get(keys [][]byte, found func(int, []byte)) error {
	if keys[0][0] != 0 {
		return errDisk
	}
	found(0, []byte("mark"))
	return nil
}

func TestAStorageFaultIsNotTheRecords(t *testing.T) {
	// One record has its state read beforehand; many, at first, on demand.
	for _, records := range [][]*kgo.Record{inputs("a=1"), inputs("a=1", "b=1", "c=1", "d=1")} {
		core := open(t, failingBackend{}, func(in *stream) {
			topology.Process(in, "stubborn", func(s *scope) handler {
				handle := concat("state")(s)
				return func(r record) error {
					defer func() { _ = recover() }()
					return handle(r)
				}
			})
		})
		err := core.Process([][]*kgo.Record{records}, 0, unlimited)
		if n := core.Offset(0); n != 0 || !errors.Is(err, errDisk) {
			t.Errorf("consumed %d records, with error %v", n, err)
		}
	}
}

func TestAnEpochEndsOnSizeOrWhenTold(t *testing.T) {
	paused := new(atomic.Bool)
	paused.Store(true)
	for name, budget := range map[string]task.Budget{
		"pause": {Pause: paused, EpochBytes: math.MaxInt, CacheBytes: math.MaxInt},
		"epoch": {Pause: unlimited.Pause, EpochBytes: 1, CacheBytes: math.MaxInt},
		"cache": {Pause: unlimited.Pause, EpochBytes: math.MaxInt, CacheBytes: 1},
	} {
		core := open(t, memory.NewBudget(0).Open(), func(in *stream) { topology.Process(in, "concat", concat("state")) })
		waiting := [][]*kgo.Record{inputs("a=1", "b=2")}
		err := core.Process(waiting, 0, budget)
		if n := 2 - len(waiting[0]); n != 1 || err != nil || core.Seal(0).Offsets[0] != 1 {
			t.Errorf("%s: consumed %d records, with error %v", name, n, err)
		}
	}
}

func TestPositionOfAnotherVersionIsRefused(t *testing.T) {
	for _, data := range []string{`{"version":2,"sources":{},"states":{}}`, `{}`, `nonsense`, `{"version":1,"sources":null}`} {
		if _, err := task.ParsePosition([]byte(data)); err == nil {
			t.Errorf("%s was read", data)
		}
	}
}
