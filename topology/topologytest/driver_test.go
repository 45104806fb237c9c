package topologytest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

type (
	scope   = topology.Scope[string, string]
	record  = topology.Record[string, string]
	handler = topology.Handler[string, string]
	timer   = topology.Timer[string]
)

func text(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, codec.String, codec.String)
}

var in, out = text("in"), text("out")

func jobOf(setups ...func(*scope) handler) *topology.Topology {
	job := topology.New("job")
	stream := topology.Source(job, in)
	for i, setup := range setups {
		stream = topology.Process(stream, fmt.Sprint("operator ", i), setup)
	}
	stream.Sink(out)
	return job
}

func sendAt(d *Driver, topic topology.Topic[string, string], ms int64, key, value string) {
	SendRecord(d, topic, record{Key: key, Value: value, Time: time.UnixMilli(ms)})
}

func expect(t *testing.T, d *Driver, want ...string) {
	t.Helper()
	if got := Values(d, out); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectDeadLetter(t *testing.T, d *Driver, cause string) DeadLetter {
	t.Helper()
	letters := d.DeadLetters()
	if len(letters) != 1 || !strings.Contains(letters[0].Cause, cause) {
		t.Fatalf("got the dead letters %q, want one for %q", letters, cause)
	}
	return letters[0]
}

func TestFaultsExposeWhatIsRememberedOutsideState(t *testing.T) {
	counting := func(count *int) func(*scope) handler {
		return func(s *scope) handler {
			count := count
			if count == nil {
				count = new(int)
			}
			return func(record) error {
				*count++
				s.Emit(fmt.Sprint(*count))
				return nil
			}
		}
	}
	for name, job := range map[string]func() *topology.Topology{
		"in the setup function": func() *topology.Topology { return jobOf(counting(nil)) },
		"in the job":            func() *topology.Topology { return jobOf(counting(new(int))) },
	} {
		transcript := func(random *rand.Rand) []string {
			d := start(t, job(), newSettings(nil), random)
			for range 20 {
				Send(d, in, "k", "")
			}
			return d.transcript()
		}
		if differ(transcript(rand.New(rand.NewPCG(1, 0))), transcript(nil)) == "" {
			t.Errorf("a count %s went unnoticed", name)
		}
	}
}

// remembering emits what a key held, and then stores the record's value if it has one.
func remembering(name string, options ...stores.Option) func(*scope) handler {
	return func(s *scope) handler {
		last := stores.NewValue(s.State, name, codec.String, options...)
		return func(r record) error {
			old, _ := last.Get()
			if s.Emit(old); r.Value != "" {
				last.Set(r.Value)
			}
			return nil
		}
	}
}

func TestATTLCanBeAddedChangedAndRemoved(t *testing.T) {
	withTTL := func(hours time.Duration) *topology.Topology {
		return jobOf(remembering("s", stores.TTL(hours*time.Hour)))
	}
	Run(t, func() *topology.Topology { return jobOf(remembering("s")) }, func(t *testing.T, d *Driver) {
		held := func(want string) {
			t.Helper()
			Values(d, out)
			for _, key := range "abcd" {
				Send(d, in, string(key), "")
			}
			if got := strings.Join(Values(d, out), ""); got != want {
				t.Errorf("the keys hold %q, not %q", got, want)
			}
		}
		for _, key := range "abcd" {
			Send(d, in, string(key), string(key))
			d.Advance(time.Hour)
		}
		d.Deploy(withTTL(4)) // the keys are 4, 3, 2 and 1 hours old
		held("bcd")
		d.Advance(time.Hour)
		d.Deploy(withTTL(10))
		held("cd")
		d.Advance(6 * time.Hour)
		held("cd")
		d.Advance(time.Hour)
		d.Deploy(jobOf(remembering("s")))
		d.Advance(1000 * time.Hour)
		d.Restart()
		held("d")
	})
}

func TestNothingReturnsOrIsLostWhenTheClockGoesBack(t *testing.T) {
	d := New(t, jobOf(remembering("s", stores.TTL(time.Minute))))
	Send(d, in, "old", "1")
	d.Advance(10 * time.Minute)
	Send(d, in, "old", "")
	d.Advance(-10 * time.Minute)
	d.Restart()
	Send(d, in, "old", "")
	Send(d, in, "new", "2")
	Send(d, in, "new", "")
	expect(t, d, "", "", "", "", "2")
}

func TestAStateCanBeAddedAndDropped(t *testing.T) {
	d := New(t, jobOf(remembering("a")))
	Send(d, in, "k", "1")
	d.Deploy(jobOf(remembering("a"), remembering("b")))
	Send(d, in, "k", "2")
	d.Deploy(jobOf(remembering("b")), "a")
	if got, _ := AsValue(KeyedState(d, "b", codec.String, "k"), codec.String); got != "1" {
		t.Errorf("the added state holds %q", got)
	}
}

// alarm sets a timer for each record's time plus a delay, and says what it sees.
func alarm(name string, delay time.Duration) func(*scope) handler {
	return func(s *scope) handler {
		timers := s.EventTimers(name, func(timer timer) error {
			s.Emit(fmt.Sprintf("%s %s fired at %d", name, timer.Key, timer.Time.UnixMilli()))
			if timer.Key == "bad" {
				return errors.New("a bad key")
			}
			return nil
		})
		return func(r record) error {
			if timers.Set(r.Time.Add(delay)); r.Value == "fail" {
				return errors.New("told to fail")
			}
			if r.Value != "" {
				s.Emit(fmt.Sprintf("%s, late for %s: %v", r.Value, name, !r.Time.After(s.Watermark())))
			}
			return nil
		}
	}
}

func TestAWatermarkReachesOperatorsInOrder(t *testing.T) {
	Run(t, func() *topology.Topology { return jobOf(alarm("up", 10*time.Millisecond), alarm("down", 0)) }, func(t *testing.T, d *Driver) {
		sendAt(d, in, 100, "a", "")
		sendAt(d, in, 101, "b", "")
		sendAt(d, in, 200, "c", "")
		expect(t, d, "up a fired at 110, late for down: false", "up b fired at 111, late for down: false", "down a fired at 110", "down b fired at 111")
	})
}

func TestOnlyGoodRecordsMoveTheWatermark(t *testing.T) {
	Run(t, func() *topology.Topology { return jobOf(alarm("t", 10*time.Millisecond)) }, func(t *testing.T, d *Driver) {
		sendAt(d, in, 100, "a", "")
		sendAt(d, in, d.Now().Add(61*time.Minute).UnixMilli(), "b", "")
		expectDeadLetter(t, d, "over an hour ahead")
		sendAt(d, in, 500, "b", "fail")
		expectDeadLetter(t, d, "told to fail")
		sendAt(d, in, 110, "c", "x")
		expect(t, d, "x, late for t: false")
		sendAt(d, in, 111, "c", "")
		expect(t, d, "t a fired at 110")
	})
}

func TestAFailedTimerIsDeadLetteredOnce(t *testing.T) {
	Run(t, func() *topology.Topology { return jobOf(alarm("t", 0)) }, func(t *testing.T, d *Driver) {
		sendAt(d, in, 100, "bad", "")
		sendAt(d, in, 100, "good", "")
		d.AdvanceWatermark(time.UnixMilli(100))
		d.Restart()
		d.AdvanceWatermark(time.UnixMilli(200))
		expect(t, d, "t good fired at 100")
		letter := expectDeadLetter(t, d, "a bad key")
		if headers := fmt.Sprintf("%s", letter.Headers); string(letter.Key) != "bad" || !strings.Contains(headers, "{weir.timers t} {weir.timestamp 100}") {
			t.Errorf("got %q with %s", letter.Key, headers)
		}
	})
}

func TestAnIdleSourceStopsHoldingTheWatermarkBack(t *testing.T) {
	busy, quiet := text("busy").OutOfOrder(9*time.Millisecond).IdleAfter(time.Hour), text("quiet").IdleAfter(time.Minute)
	Run(t, func() *topology.Topology {
		job := topology.New("job")
		topology.Merge(topology.Source(job, busy), topology.Source(job, quiet)).Sink(out)
		return job
	}, func(t *testing.T, d *Driver) {
		watermark := func(want int64) {
			t.Helper()
			if got := d.Watermark().UnixMilli(); got != want {
				t.Errorf("the watermark is %d, not %d", got, want)
			}
		}
		sendAt(d, quiet, 101, "k", "")
		sendAt(d, busy, 510, "k", "")
		d.Advance(time.Minute - time.Millisecond)
		watermark(100)
		d.Advance(time.Millisecond)
		watermark(500)
		sendAt(d, quiet, 201, "k", "") // it is active again, but the watermark never goes back
		sendAt(d, busy, 610, "k", "")
		watermark(500)
		sendAt(d, quiet, 901, "k", "")
		watermark(600)
		d.Advance(time.Hour)
		watermark(900)
	})
}

func TestOnlyTheBroadcastHandlerWritesBroadcastState(t *testing.T) {
	rules := text("rules")
	d := New(t, jobOf(func(s *scope) handler {
		keyed := stores.NewValue(s.State, "keyed", codec.String)
		state := topology.OnBroadcast(s, rules, "rules", codec.String, codec.String, func(r record, state *stores.Map[string, string]) error {
			if state.Put(r.Key, r.Value); r.Value == "keyed" {
				keyed.Get()
			}
			return nil
		})
		return func(record) error {
			state.(*stores.Map[string, string]).Clear()
			return nil
		}
	}))
	Send(d, rules, "a", "1")
	Send(d, rules, "b", "keyed")
	expectDeadLetter(t, d, "no current key")
	Send(d, in, "k", "")
	expectDeadLetter(t, d, "only its broadcast handler may write")
	if got := AsMap(d.OperatorState("rules", 0), codec.String, codec.String); fmt.Sprint(got) != "map[a:1]" {
		t.Errorf("got %v", got)
	}
}

func TestAMapRefusesAnEntryAddedDuringALoop(t *testing.T) {
	d := New(t, jobOf(func(s *scope) handler {
		m := stores.NewMap(s.State, "m", codec.String, codec.String)
		return func(record) error {
			m.Put("a", "")
			for key := range m.All() {
				m.Put(key+"a", "")
			}
			return nil
		}
	}))
	Send(d, in, "k", "")
	expectDeadLetter(t, d, "added during a loop")
}

func TestHooksRunOnceForEachOpening(t *testing.T) {
	var events []string
	hooked := func(name string) func(*scope) handler {
		return func(s *scope) handler {
			s.OnOpen(func() error { events = append(events, "open "+name); return nil })
			s.OnClose(func() { events = append(events, "close "+name) })
			return func(record) error { return nil }
		}
	}
	New(t, jobOf(hooked("up"), hooked("down"))).Restart()
	if got := strings.Join(events, ", "); got != "open up, open down, close down, close up, open up, open down" {
		t.Error(got)
	}
}

func TestATimerThatSetsItselfForNowWaitsForTheClock(t *testing.T) {
	d := New(t, jobOf(func(s *scope) handler {
		var timers topology.Timers
		timers = s.ProcessingTimers("t", func(timer) error {
			s.Emit("tick")
			timers.Set(s.Now())
			return nil
		})
		return func(record) error { timers.Set(s.Now()); return nil }
	}))
	Send(d, in, "k", "")
	expect(t, d, "tick")
	d.Advance(time.Millisecond)
	expect(t, d, "tick")
}

func TestATimerCanBeSetForTheFirstWatermark(t *testing.T) {
	d := New(t, jobOf(func(s *scope) handler {
		timers := s.EventTimers("t", func(timer) error { s.Emit("fired"); return nil })
		return func(record) error { timers.Set(s.Watermark().Add(time.Millisecond)); return nil }
	}))
	Send(d, in, "k", "")
	expect(t, d, "fired")
}
