package nexmark_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/processor"
)

func TestQueriesOnKafka(t *testing.T) {
	const partitions, n = 3, 20_000
	g := nexmark.Generator{Seed: 3, Start: start, Rate: 100}
	events := generate(g, n)

	source := rig.Connect(t)
	input := source.Topic("events", partitions)
	rig.Check(t, g.Write(t.Context(), source.Client(), input, n))
	// The last windows close once every partition has told a later time.
	manual := source.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for p := range int32(partitions) {
		end := &kgo.Record{Topic: input, Partition: p, Value: fmt.Appendf(nil, `{"time":%d}`, start.Add(time.Hour).UnixMilli())}
		rig.Check(t, manual.ProduceSync(t.Context(), end).FirstErr())
	}

	for query := range nexmark.Queries {
		t.Run(query, func(t *testing.T) {
			t.Parallel()
			k := rig.Connect(t)
			output, want := k.Topic("results", 2), expected(t, query, events, 20)
			job, err := nexmark.Job(query, input, output)
			rig.Check(t, err)

			// A record that would be a dead letter stops the job, and so ends the wait.
			config := processor.Config{
				Brokers: k.Brokers, AppID: k.App, StateDir: t.TempDir(), OnError: "stop", HTTPAddr: "off", MemoryLimit: 128 << 20,
				Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
			}
			ctx, stop := context.WithCancel(k.Context())
			done := make(chan error, 1)
			reader := k.Client(kgo.ConsumeTopics(output), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
			go func() {
				done <- processor.Run(ctx, job, config)
				stop()
			}()
			for seen := 0; seen < len(want) && ctx.Err() == nil; {
				seen += reader.PollFetches(ctx).NumRecords()
			}
			stop()
			rig.Check(t, <-done)

			var got []string
			for _, r := range k.Committed(output) {
				got = append(got, string(r.Value))
			}
			rig.Check(t, compare(got, want))
		})
	}
}
