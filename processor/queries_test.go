package processor_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/query"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// listing runs a job with keys in JSON. For each record, it calls handle and adds n elements to the list "seen".
func listing(t *testing.T, client *query.Client, n int, handle func()) (produce func(key string)) {
	k := rig.Connect(t)
	in, out := k.Topic("in", 1), k.Topic("out", 1)
	job := topology.New(k.App)
	source := topology.Source(job, topology.NewTopic(in, codec.JSON[string](), codec.String))
	topology.Process(source, "list", func(s *topology.Scope[string, string]) topology.Handler[string, string] {
		seen := stores.NewList(s.State, "seen", codec.String)
		return func(r topology.Record[string, string]) error {
			handle()
			for range n {
				seen.Add(r.Key)
			}
			return nil
		}
	}).Sink(text(out))
	t.Cleanup(start(t, k, job, processor.Config{StateDir: t.TempDir(), Queries: client}))
	return func(key string) {
		k.Produce(&kgo.Record{Topic: in, Key: []byte(key), Value: []byte{}})
		rig.Eventually(t, "the commit", func() bool { return k.Lag(in) == 0 })
	}
}

func TestAKeyIsFoundAsItsProducerSpeltIt(t *testing.T) {
	const escaped = `"na\u00efve"`
	client := query.Local()
	listing(t, client, 1, func() {})(escaped)
	rig.Eventually(t, "the state", func() bool {
		seen, _, _ := query.Value[[]string](t.Context(), client.RawKeys(), "seen", escaped)
		return len(seen) == 1 && seen[0] == "naïve"
	})
}

func TestValueDoesNotPassAPageOffAsTheWhole(t *testing.T) {
	client := query.Local()
	listing(t, client, 1001, func() {})(`"k"`)
	rig.Eventually(t, "the refusal", func() bool {
		seen, ok, err := query.Value[[]string](t.Context(), client, "seen", "k")
		if ok {
			t.Fatalf("it gave %d elements", len(seen))
		}
		return err != nil && !errors.Is(err, query.ErrUnavailable)
	})
}

func TestAQueryGivesUpOnABusyTask(t *testing.T) {
	client, outcome := query.Local(), make(chan error, 1)
	listing(t, client, 1, func() {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, _, err := query.Value[[]string](ctx, client, "seen", "k")
		outcome <- err
	})(`"k"`)
	if err := <-outcome; !errors.Is(err, query.ErrUnavailable) {
		t.Errorf("a handler's query of its own task gave %v", err)
	}
}
