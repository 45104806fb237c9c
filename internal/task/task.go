// Package task is the pure core of the processor. A task runs one partition of
// one group of sources: records and the time go in, and epochs come out. It
// talks to no broker and reads no clock.
package task

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// Config says what a task runs and where its messages go.
type Config struct {
	Group     *topology.Group
	Partition int32
	// Logs has the changelog of each of the group's states, and then the position topic.
	Logs []Topic
	// Sinks is in the order of the group's.
	Sinks []Topic
	// DeadLetters is nil if a failed record is to stop the task.
	DeadLetters *Topic
}

// A Task is used by one goroutine at a time. After an error other than a
// [*RecordError] it must be dropped, with its store.
type Task struct {
	Config
	store  *stores.Store
	inputs []topology.Raw
	topics []Topic // the logs, the sinks, and then the dead-letter topic

	position   Position
	offsets    []int64
	partitions int    // if keys must be where murmur2 puts them; else 0
	epoch      *Epoch // nil until the task has consumed something

	now         int64
	firstOutput int // of the current record, in the epoch
	outputBytes int
	keys        [][]byte
}

// New binds the group's operators to store. The caller then restores the store
// and calls Resume.
func New(config Config, store *stores.Store) (*Task, error) {
	t := &Task{Config: config, store: store, topics: slices.Concat(config.Logs, config.Sinks)}
	if config.DeadLetters != nil {
		t.topics = append(t.topics, *config.DeadLetters)
	}
	var err error
	if t.inputs, err = config.Group.Bind(store, t.sink); err != nil {
		return nil, err
	}
	for i := range config.Group.States {
		store.Limit(i, config.Logs[i].maxMessage())
	}
	return t, nil
}

// Resume sets the position, which covers all the group's sources and states.
func (t *Task) Resume(position Position) {
	t.position = position
	for _, topic := range t.Group.Sources {
		t.offsets = append(t.offsets, position.Sources[topic].Offset)
	}
	if len(t.Group.Sources) > 1 && len(t.Group.States) > 0 {
		t.partitions = int(position.Sources[t.Group.Name()].Partitions)
	}
}

func (t *Task) sink(name string) topology.Raw {
	index := len(t.Logs) + slices.Index(t.Group.Sinks, name)
	topic := &t.topics[index]
	return func(key, value []byte, at time.Time, headers []topology.Header) error {
		size, ms := messageSize(key, value, headers), at.UnixMilli()
		if at.IsZero() {
			ms = t.now
		}
		if err := topic.check(key, size, ms, t.now); err != nil {
			return err
		}
		t.outputBytes += size
		if t.epoch.Len()-t.firstOutput == stores.MaxRecordWrites || t.outputBytes > stores.MaxRecordBytes {
			return fmt.Errorf("one record may cause %d outputs of %d MiB in all, and this one caused more", stores.MaxRecordWrites, stores.MaxRecordBytes>>20)
		}
		t.epoch.add(index, key, value, ms, headers)
		return nil
	}
}

// A Budget says when Process is to return before the end of its records.
type Budget struct {
	// Pause is looked at after each record.
	Pause *atomic.Bool
	// EpochBytes and CacheBytes are the sizes at which the epoch and the store's
	// cache are full.
	EpochBytes, CacheBytes int
}

// Process handles records, which come in order from the group's source of that
// index, and returns how many it consumed. now is in milliseconds. The records
// are only lent.
func (t *Task) Process(source int, records []*kgo.Record, now int64, budget Budget) (int, error) {
	t.now = now
	t.keys = t.keys[:0]
	for _, r := range records {
		if r.Key != nil && !r.Attrs.IsControl() {
			t.keys = append(t.keys, r.Key)
		}
	}
	if err := t.store.Prefetch(t.keys, budget.CacheBytes/4); err != nil {
		return 0, err
	}
	if t.epoch == nil {
		t.epoch = epochs.Get().(*Epoch)
	}
	for i, r := range records {
		// A transaction marker only moves the offset. Left behind, the offset
		// would look like lost input once retention had removed the marker.
		if !r.Attrs.IsControl() {
			if err := t.handle(t.inputs[source], r); err != nil {
				return i, err
			}
			t.epoch.Inputs++
		}
		t.offsets[source] = r.Offset + 1
		if budget.Pause.Load() || t.EpochSize() >= budget.EpochBytes || t.store.Size() > budget.CacheBytes {
			return i + 1, nil
		}
	}
	return len(records), nil
}

var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

func (t *Task) handle(input topology.Raw, r *kgo.Record) error {
	if t.partitions > 0 && r.Key != nil && murmur2.Partition(r, t.partitions) != int(t.Partition) {
		return fmt.Errorf("topic %q, partition %d, offset %d: the key is not in the partition that murmur2 gives it, "+
			"so merging the topics %q could split its state: have their producers use murmur2", r.Topic, r.Partition, r.Offset, t.Group.Sources)
	}
	t.firstOutput, t.outputBytes = t.epoch.Len(), 0
	rejected, fault := t.store.Run(r.Key, t.now, func() error {
		return input(r.Key, r.Value, r.Timestamp, copyHeaders(r.Headers))
	})
	switch {
	case fault != nil:
		return fault
	case rejected != nil:
		t.epoch.truncate(t.firstOutput)
		return t.deadLetter(r, rejected)
	}
	t.epoch.Outputs += t.epoch.Len() - t.firstOutput
	return nil
}

// copyHeaders keeps user code from changing, or holding on to, a fetch buffer.
func copyHeaders(headers []kgo.RecordHeader) []topology.Header {
	if len(headers) == 0 {
		return nil
	}
	copies := make([]topology.Header, len(headers))
	for i, h := range headers {
		copies[i] = topology.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return copies
}

// Open reports whether there is an epoch to seal.
func (t *Task) Open() bool { return t.epoch != nil }

// EpochSize returns about the memory that the open epoch will take once sealed.
func (t *Task) EpochSize() int {
	if t.epoch == nil {
		return 0
	}
	return t.epoch.size() + t.store.Pending()
}

// Seal ends the open epoch, adding its state changes and the position. The task
// may go on while it commits, but Committed must come before the next Seal.
func (t *Task) Seal(now int64) *Epoch {
	e := t.epoch
	t.epoch = nil
	e.Partition, e.topics = t.Partition, t.topics
	e.Offsets = append(e.Offsets, t.offsets...)
	for range t.Logs {
		e.Logs = append(e.Logs, LogRange{Last: -1})
	}
	log := func(index int, key, value []byte) {
		e.Logs[index].Last = e.Len()
		e.LogBytes += ReplayCost(key, value)
		e.add(index, key, value, now, nil)
	}
	t.store.Seal(log)
	for i, topic := range t.Group.Sources {
		source := t.position.Sources[topic]
		source.Offset = t.offsets[i]
		t.position.Sources[topic] = source
	}
	e.Position, _ = json.Marshal(t.position) // strings and integers always encode
	log(len(t.Logs)-1, positionKey, e.Position)
	return e
}

// Committed tells the task that e is in Kafka, and where.
func (t *Task) Committed(e *Epoch) {
	for i, d := range t.Group.States {
		if state := t.position.States[d.Name]; e.Logs[i].Last >= 0 {
			state.End = e.Logs[i].End
			t.position.States[d.Name] = state
		}
	}
}
