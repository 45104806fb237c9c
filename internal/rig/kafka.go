// Package rig is what tests need to run real processes against real Kafka: topics
// of their own, processes to kill and freeze, and a proxy that loses messages.
package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience is how long any wait may last. It only ends a test that has hung.
const patience = 2 * time.Minute

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Check ends the test if there is an error.
func Check(t testing.TB, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}

// Kafka is one test's view of the broker. Every topic and group whose name starts
// with App is deleted when the test ends.
type Kafka struct {
	App     string
	Brokers []string
	Admin   *kadm.Client

	t      testing.TB
	client *kgo.Client
}

// Connect fails the test if the broker in WEIR_TEST_BROKERS, or else on
// 127.0.0.1:9092, cannot be reached.
func Connect(t testing.TB) *Kafka {
	t.Helper()
	return ConnectTo(t, strings.Fields(strings.ReplaceAll(cmp.Or(os.Getenv("WEIR_TEST_BROKERS"), "127.0.0.1:9092"), ",", " "))...)
}

// ConnectTo is Connect for brokers of the test's own.
func ConnectTo(t testing.TB, brokers ...string) *Kafka {
	t.Helper()
	k := &Kafka{t: t, App: "test-" + strings.ToLower(rand.Text()[:10]), Brokers: brokers}
	k.client = k.Client()
	k.Admin = kadm.NewClient(k.client)
	if err := k.client.Ping(k.Context()); err != nil {
		t.Fatalf("no Kafka at %v; run make kafka-up, or set WEIR_TEST_BROKERS: %v", k.Brokers, err)
	}
	t.Cleanup(func() {
		topics, err := k.Admin.ListTopics(k.Context())
		Check(t, err)
		for _, name := range topics.Names() {
			if strings.HasPrefix(name, k.App) {
				_, _ = k.Admin.DeleteTopic(k.Context(), name) // the list may be behind the test's own deletes
			}
		}
		_, _ = k.Admin.DeleteGroup(k.Context(), k.App) // it keeps a killed member until its session ends
	})
	return k
}

// Context returns a context for one request, which also serves during clean-up.
func (k *Kafka) Context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	k.t.Cleanup(cancel)
	return ctx
}

// Client returns a new client, which is closed when the test ends.
func (k *Kafka) Client(options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.Brokers...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
	}, options...)...)
	Check(k.t, err)
	k.t.Cleanup(cl.Close)
	return cl
}

// Topic creates the topic <App>-<suffix>. Each setting is name=value.
func (k *Kafka) Topic(suffix string, partitions int32, settings ...string) string {
	k.t.Helper()
	name, configs := k.App+"-"+suffix, map[string]*string{"retention.ms": new("-1")} // tests write old times
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := k.Admin.CreateTopic(k.Context(), partitions, -1, configs, name)
	Check(k.t, err)
	Eventually(k.t, "topic "+name, func() bool {
		offsets, err := k.Admin.ListEndOffsets(k.Context(), name)
		return err == nil && offsets.Error() == nil && len(offsets[name]) == int(partitions)
	})
	return name
}

// Grow gives a topic so many partitions in all, and makes Produce use them.
func (k *Kafka) Grow(topic string, partitions int) {
	k.t.Helper()
	resp, err := k.Admin.UpdatePartitions(k.Context(), partitions, topic)
	Check(k.t, err, resp.Error())
	Eventually(k.t, "the new partitions", func() bool {
		ends, err := k.Admin.ListEndOffsets(k.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
	k.client = k.Client()
}

// Delete deletes a topic.
func (k *Kafka) Delete(topic string) {
	k.t.Helper()
	_, err := k.Admin.DeleteTopic(k.Context(), topic)
	Check(k.t, err)
}

// Configure changes a topic's settings, each given as name=value.
func (k *Kafka) Configure(topic string, settings ...string) {
	k.t.Helper()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		resp, err := k.Admin.AlterTopicConfigs(k.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
		Check(k.t, err)
		Check(k.t, resp[0].Err)
		Eventually(k.t, setting, func() bool { return k.Setting(topic, key) == value })
	}
}

// Setting returns one of a topic's settings.
func (k *Kafka) Setting(topic, name string) string {
	k.t.Helper()
	described, err := k.Admin.DescribeTopicConfigs(k.Context(), topic)
	Check(k.t, err)
	for _, config := range described[0].Configs {
		if config.Key == name {
			return config.MaybeValue()
		}
	}
	return ""
}

// Produce writes records, placing their keys by murmur2.
func (k *Kafka) Produce(records ...*kgo.Record) {
	k.t.Helper()
	Check(k.t, k.client.ProduceSync(k.Context(), records...).FirstErr())
}

// Lag returns how many offsets of a topic the group App has yet to commit.
func (k *Kafka) Lag(topic string) (lag int64) {
	k.t.Helper()
	ends, err := k.Admin.ListEndOffsets(k.Context(), topic)
	Check(k.t, err)
	committed, _ := k.Admin.FetchOffsets(k.Context(), k.App) // there may be no group yet
	ends.Each(func(end kadm.ListedOffset) {
		at, _ := committed.Lookup(topic, end.Partition)
		lag += end.Offset - max(0, at.At)
	})
	return lag
}

// Committed returns all of a topic's committed records, in order within each
// partition. It waits for any open transaction.
//
// To know where the topic ends, it appends a record to each partition. It leaves
// those out, but other readers would not, so the topic must not be one that a job
// reads.
func (k *Kafka) Committed(topic string) []*kgo.Record {
	k.t.Helper()
	const endKey = "\x00end"
	cl := k.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(100*time.Millisecond))
	defer cl.Close()
	ctx := k.Context()
	partitions, err := kadm.NewClient(cl).ListEndOffsets(ctx, topic)
	Check(k.t, err, partitions.Error())
	ends := map[int32]int64{}
	for p := range partitions[topic] {
		end, err := cl.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: p, Key: []byte(endKey)}).First()
		Check(k.t, err)
		ends[p] = end.Offset
	}
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := cl.PollFetches(ctx)
		Check(k.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Key) != endKey {
				records = append(records, r)
			} else if r.Offset == ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return records
}
