package processor_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/query"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func text(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, codec.String, codec.String)
}

// start runs the job until stop is called.
func start(t *testing.T, k *rig.Kafka, job *topology.Topology, config processor.Config) (stop func()) {
	config.Brokers, config.HTTPAddr, config.Logger = k.Brokers, "off", slog.New(slog.NewTextHandler(t.Output(), nil))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- processor.Run(ctx, job, config) }()
	return func() {
		cancel()
		rig.Check(t, <-done)
	}
}

func values(records []*kgo.Record) string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return strings.Join(all, " ")
}

func TestRunSeveralSourcesAndSinksInsideAnotherProgram(t *testing.T) {
	k := rig.Connect(t)
	letters, words := k.Topic("letters", 3), k.Topic("words", 1)
	joined, all := k.Topic("joined", 2), k.Topic("all", 1)

	job := topology.New(k.App)
	running := topology.Process(topology.Source(job, text(letters)), "join", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
		sofar := stores.NewValue(s.State, "sofar", codec.String)
		return func(r topology.Record[string, string]) error {
			old, _ := sofar.Get()
			sofar.Set(old + r.Value)
			s.Emit(old + r.Value)
			return nil
		}
	})
	running.Sink(text(joined))
	running.Sink(text(all))
	topology.Source(job, text(words)).Sink(text(all))

	// The second run needs the folder and the registry that the first has let go.
	registry := prometheus.NewRegistry()
	config := processor.Config{StateDir: t.TempDir(), Registerer: registry, Queries: query.Local()}
	for _, letter := range []string{"a", "b"} {
		stop := start(t, k, job, config)
		for topic, value := range map[string]string{letters: letter, words: "word"} {
			k.Produce(&kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)})
			rig.Eventually(t, "the commit", func() bool { return k.Lag(topic) == 0 })
		}
		rig.Eventually(t, "the state", func() bool {
			sofar, _, err := query.Value[string](t.Context(), config.Queries, "sofar", "k")
			return err == nil && strings.HasSuffix(sofar, letter)
		})
		if families, err := registry.Gather(); err != nil || len(families) == 0 {
			t.Errorf("the registry has %d metrics: %v", len(families), err)
		}
		stop()
	}
	if got := values(k.Committed(joined)); got != "a ab" {
		t.Errorf("one sink has %q", got)
	}
	if got := values(k.Committed(all)); strings.Count(got, "word") != 2 || len(got) != len("a ab word word") {
		t.Errorf("the other has %q", got)
	}
}

func TestShutdownCommitsWhatWasProcessed(t *testing.T) {
	k := rig.Connect(t)
	in, out := k.Topic("in", 1), k.Topic("out", 1)
	var seen atomic.Int64
	job := topology.New(k.App)
	topology.Source(job, text(in)).Filter(func(topology.Record[string, string]) bool { return seen.Add(1) > 0 }).Sink(text(out))
	stop := start(t, k, job, processor.Config{StateDir: t.TempDir(), CommitInterval: 1 << 50})
	// Only the first commit, of the new task's position, comes at once.
	rig.Eventually(t, "the first commit", func() bool {
		offsets, _ := k.Admin.FetchOffsets(k.Context(), k.App) // there may be no group yet
		return len(offsets) > 0
	})
	k.Produce(&kgo.Record{Topic: in, Value: []byte("first")}, &kgo.Record{Topic: in, Value: []byte("second")})
	rig.Eventually(t, "the records", func() bool { return seen.Load() == 2 })
	if lag := k.Lag(in); lag != 2 {
		t.Errorf("the lag is %d before the shutdown", lag)
	}
	stop()
	if got := values(k.Committed(out)); got != "first second" {
		t.Errorf("got %q", got)
	}
	groups, err := k.Admin.DescribeGroups(k.Context(), k.App)
	if rig.Check(t, err); len(groups[k.App].Members) > 0 {
		t.Error("the instance is still in the group")
	}
}

func TestRunReturnsMistakes(t *testing.T) {
	err := processor.Run(t.Context(), topology.New("empty"), processor.Config{})
	if err == nil || !strings.Contains(err.Error(), "WEIR_BROKERS") || !strings.Contains(err.Error(), "no source") {
		t.Errorf("got %v", err)
	}
}

// The busy source's backlog keeps its task from fetching for a while. The quiet one's
// records, which are in the topic all along, must not be taken for silence; and the
// timers must fire once it really is silent.
func TestASourceIsIdleOnlyWithNoBacklog(t *testing.T) {
	k := rig.Connect(t)
	busy, quiet, out := k.Topic("busy", 1), k.Topic("quiet", 1), k.Topic("out", 1)
	const slow = 300
	var seen, late, fired atomic.Int64
	at := func(topic string, ms int64) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(topic), Timestamp: time.UnixMilli(ms)}
	}
	job := topology.New(k.App)
	merged := topology.Merge(topology.Source(job, text(busy)), topology.Source(job, text(quiet).IdleAfter(2*time.Second)))
	topology.Process(merged, "work", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
		timers := s.EventTimers("timers", func(topology.Timer[string]) error { fired.Add(1); return nil })
		return func(r topology.Record[string, string]) error {
			if !r.Time.After(s.Watermark()) {
				late.Add(1)
			}
			if seen.Add(1); r.Value == busy {
				timers.Set(r.Time)
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		}
	}).Sink(text(out))

	var backlog []*kgo.Record
	for i := range int64(slow) {
		backlog = append(backlog, at(busy, 10_000+i))
	}
	k.Produce(append(backlog, at(quiet, 1))...)
	defer start(t, k, job, processor.Config{StateDir: t.TempDir()})()
	for ms := int64(2); seen.Load() < slow+ms/2; ms++ {
		time.Sleep(100 * time.Millisecond)
		k.Produce(at(quiet, ms))
	}
	rig.Eventually(t, "the timers", func() bool { return fired.Load() == slow-1 })
	if late.Load() > 0 {
		t.Errorf("%d records were late", late.Load())
	}
}
