// Package task is the pure core of the processor. A task runs one partition of
// one group of sources: records and the time go in, and epochs come out. It
// talks to no broker and reads no clock.
package task

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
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
	Group *topology.Group
	// The task is number Partition of Partitions.
	Partition, Partitions int32
	// Logs has the changelog of each of the group's states, and then the position topic.
	Logs []Topic
	// Sinks is in the order of the group's.
	Sinks []Topic
	// DeadLetters is nil if a failed record is to stop the task.
	DeadLetters *Topic
	// ManualWatermark leaves the watermarks of the job's inputs to AdvanceWatermark alone.
	ManualWatermark bool
	// AnnounceAtOnce lifts the limit on how often the task tells others of its progress.
	AnnounceAtOnce bool
	// Before, if set, is told of each record that Process is about to consume. The task then
	// announces between records too, so that what is late does not depend on the batches.
	Before func(*kgo.Record)
}

// A Task is used by one goroutine at a time, except that Committed may be called
// while it processes. After an error other than a [*RecordError] it must be
// dropped, with its store. All times are in milliseconds.
type Task struct {
	Config
	store  *stores.Store
	job    *topology.Instance
	topics []Topic // the logs, the sinks, and then the dead-letter topic
	opened int     // operators

	position   Position
	sources    []*SourcePosition // the position's, in the group's order
	partitions int               // if keys must be where murmur2 puts them; else 0
	epoch      *Epoch            // nil until there is something to commit
	timers
	tide
	announcer
	outbox outbox

	firstOutput int // of the current record, in the epoch
	outputBytes int
	steps       uint
	envelope    []byte
	unwrapped   kgo.Record
	heads       []int64 // the time of each source's next record
	untimed     error   // why one of heads is unknown, through no fault of its record
	keys        [][]byte
	lent        []byte
}

// New binds the group's operators to store. The caller then restores the store
// and calls Resume.
func New(config Config, store *stores.Store) (*Task, error) {
	t := &Task{Config: config, store: store, topics: slices.Concat(config.Logs, config.Sinks), lent: []byte{}}
	if config.DeadLetters != nil {
		t.topics = append(t.topics, *config.DeadLetters)
	}
	err := CheckKeys(config.Group)
	if err != nil {
		return nil, err
	}
	if t.job, err = config.Group.Bind(store, config.Partition, t.sink); err != nil {
		return nil, err
	}
	t.outbox.Task, t.job.Outbox = t, &t.outbox
	for i := range config.Group.States {
		store.Limit(i, config.Logs[i].maxMessage())
	}
	return t, nil
}

// Resume starts the task from position, after [Position.TakeOver], whose result is
// changed. It runs the operators' open hooks.
func (t *Task) Resume(position Position, changed bool, now int64) error {
	t.position = position
	for _, topic := range t.Group.Sources {
		t.sources = append(t.sources, position.Sources[topic])
	}
	if len(t.sources) > 1 && len(t.Group.States) > 0 {
		t.partitions = int(t.sources[0].Partitions)
	}
	t.store.Sequence = position.Sequence
	for i, d := range t.Group.States {
		t.store.SetExpiry(i, position.States[d.Name].Expiry)
	}
	t.startTimers(now)
	t.startTide()

	for _, operator := range t.job.Operators {
		for _, open := range operator.Open {
			if rejected, fault := t.store.Run(nil, open); rejected != nil || fault != nil {
				return fmt.Errorf("opening: %w", cmp.Or(fault, rejected))
			}
		}
		t.opened++
	}
	if changed || t.store.Pending() > 0 {
		t.begin()
	}
	return nil
}

// Close runs the close hooks of the operators that were opened, and returns their
// panics.
func (t *Task) Close() error {
	var errs []error
	for _, operator := range slices.Backward(t.job.Operators[:t.opened]) {
		for _, release := range slices.Backward(operator.Close) {
			errs = append(errs, t.store.Aside(release))
		}
	}
	t.opened = 0
	return errors.Join(errs...)
}

// begin opens an epoch, unless one is open.
func (t *Task) begin() {
	if t.epoch == nil {
		t.epoch = epochs.Get().(*Epoch)
	}
}

func (t *Task) sink(name string) topology.Raw {
	index := len(t.Logs) + slices.Index(t.Group.Sinks, name)
	topic := &t.topics[index]
	internal := slices.Contains(t.Group.Outlets, name)
	return func(key, value []byte, at time.Time, headers []topology.Header) error {
		ms := at.UnixMilli()
		// A timer for just after "no watermark yet" has no time that means anything.
		if ms < math.MinInt64/2 {
			ms = t.job.Now
		}
		if internal {
			t.envelope = wrap(t.envelope[:0], ms, value)
			value, ms = t.envelope, t.job.Now
		}
		if err := t.admit(topic, key, messageSize(key, value, headers), ms); err != nil {
			return err
		}
		t.epoch.add(index, key, value, ms, headers)
		return nil
	}
}

// admit fails for a message that its topic would refuse, or that is one too many for the current record.
func (t *Task) admit(topic *Topic, key []byte, size int, at int64) error {
	if err := topic.check(key, size, at, t.job.Now); err != nil {
		return err
	}
	t.outputBytes += size
	if t.epoch.Len()-t.firstOutput == stores.MaxRecordWrites || t.outputBytes > stores.MaxRecordBytes {
		return fmt.Errorf("one record may cause %d outputs of %d MiB in all, and this one caused more", stores.MaxRecordWrites, stores.MaxRecordBytes>>20)
	}
	return nil
}

// A Budget says when Process is to return before the end of its records.
type Budget struct {
	// Pause is looked at after each record.
	Pause *atomic.Bool
	// Interrupted, if set, pauses it too. It is asked only now and then, so that a stream of
	// interruptions cannot starve the task.
	Interrupted func() bool
	// EpochBytes and CacheBytes are the sizes at which the epoch and the store's
	// cache are full.
	EpochBytes, CacheBytes int
}

func (t *Task) spent(budget Budget) bool {
	t.steps++
	return budget.Pause.Load() || t.steps%32 == 0 && budget.Interrupted != nil && budget.Interrupted() || t.EpochSize() >= budget.EpochBytes || t.store.Size() > budget.CacheBytes
}

// Broadcast is Process for one partition of the group's broadcast of that index.
// If it consumes all the records, the partition has been read up to next.
func (t *Task) Broadcast(index int, partition int32, records []*kgo.Record, next, now int64, budget Budget) (int, error) {
	t.setTime(now)
	t.begin()
	t.job.BroadcastPartition = partition
	offset := &t.position.States[t.Group.Broadcasts[index].State].Broadcast.Offsets[partition]
	for i, r := range records {
		if i > 0 && t.spent(budget) {
			return i, nil
		}
		if _, err := t.handle(t.job.Broadcasts[index], nil, r); err != nil {
			return i, err
		}
		*offset = r.Offset + 1
	}
	*offset = next
	return len(records), nil
}

// handle consumes r, and reports whether it got through rather than being set aside.
func (t *Task) handle(input topology.Raw, key []byte, r *kgo.Record) (bool, error) {
	// The codec may have recovered by now, but whose turn it is was decided without it.
	if cause := t.untimed; cause != nil {
		t.untimed = nil
		return false, t.deadLetter(r, "", cause)
	}
	// An operator that kept a reference to the record, even an unused one, would keep
	// the whole fetch that it came in from being freed.
	t.lent = append(append(t.lent[:0], r.Key...), r.Value...)
	k, v := r.Key, r.Value
	if k != nil {
		k = t.lent[:len(k):len(k)]
	}
	if v != nil {
		v = t.lent[len(r.Key):]
	}
	rejected, err := t.run(key, func() error { return input(k, v, r.Timestamp, copyHeaders(r.Headers)) })
	if rejected != nil && err == nil {
		err = t.deadLetter(r, "", rejected)
	}
	if err == nil {
		t.epoch.Inputs++
	}
	return rejected == nil, err
}

// run is [stores.Store.Run], with the outputs undone too if it fails.
func (t *Task) run(key []byte, handle func() error) (rejected, fault error) {
	t.firstOutput, t.outputBytes = t.epoch.Len(), 0
	rejected, fault = t.store.Run(key, handle)
	if t.outbox.settle(rejected != nil); rejected != nil {
		t.epoch.truncate(t.firstOutput)
	}
	t.epoch.Outputs += t.epoch.Len() - t.firstOutput
	return rejected, fault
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
