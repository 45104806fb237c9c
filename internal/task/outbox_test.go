package task

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

func TestAFailedRecordLeavesNoTraceInWhatItWasMergedWith(t *testing.T) {
	type record = topology.Record[string, string]
	job := topology.New("job")
	source := topology.Source(job, topology.NewTopic("in", codec.String, codec.String))
	topology.CombineBy(source, "by", codec.String, codec.String, func(r record) (string, error) { return r.Key, nil },
		time.Second, func(a, b string) (string, error) { return a + b, nil })
	topology.Map(source, func(r record) (string, error) {
		return "", map[bool]error{true: errors.New("on purpose")}[r.Value == "!"]
	})
	groups, err := job.Groups("app")
	rig.Check(t, err)
	store, err := stores.Open(memory.NewBudget(math.MaxInt64).Open())
	rig.Check(t, err)
	topic := func(name string, limit int) Topic {
		return Topic{Name: name, Partitions: 1, MaxBatchBytes: batchFraming + limit, MaxAhead: math.MaxInt64, MaxBehind: math.MaxInt64}
	}
	task, err := New(Config{Group: groups[0], Partitions: 1, Logs: []Topic{topic("position", 1000)}, Sinks: []Topic{topic("app-by-rekey", 10)}, DeadLetters: new(topic("dlq", 1000))}, store)
	rig.Check(t, err)
	position, _ := ParsePosition(nil)
	_, err = position.TakeOver(groups[0], nil, 0)
	rig.Check(t, err, task.Resume(position, false, 0))

	var records []*kgo.Record
	for i, text := range []string{"a1", "b!", "b2", "a!", "a3", "a45678", "a9", "a0"} {
		records = append(records, &kgo.Record{Topic: "in", Key: []byte(text[:1]), Value: []byte(text[1:]), Timestamp: time.UnixMilli(int64(i) * 150)})
	}
	rig.Check(t, task.Process([][]*kgo.Record{records}, 0, Budget{Pause: new(atomic.Bool), EpochBytes: math.MaxInt, CacheBytes: math.MaxInt}))
	var got []string
	e := task.Seal(0)
	for i := range e.Len() {
		var r kgo.Record
		e.Message(i, &r)
		if _, value, err := unwrap(r.Value); r.Topic == "dlq" {
			got = append(got, "failed "+string(r.Value))
		} else if err == nil {
			got = append(got, string(r.Key)+string(value))
		}
	}
	// The third to fail would have made the value too large. The last is in another slice.
	if want := []string{"a139", "failed !", "b2", "failed !", "failed 45678", "a0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
