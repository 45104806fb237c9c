package task

import (
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/topology"
)

// A Topic is one that a task writes to, with what its broker would refuse. A
// refusal at commit time would fail the same epoch for ever, so the task checks
// each message while it can still blame a record.
type Topic struct {
	Name       string
	Partitions int32
	// MaxBatchBytes is the topic's max.message.bytes.
	MaxBatchBytes int
	// Compacted topics refuse null keys.
	Compacted bool
	// MaxAhead and MaxBehind bound a timestamp's distance from the clock, in
	// milliseconds.
	MaxAhead, MaxBehind int64
}

// Upper bounds on the framing of a batch that holds one record, and of a header.
const (
	batchFraming  = 128
	headerFraming = 10
)

func (t *Topic) maxMessage() int { return t.MaxBatchBytes - batchFraming }

func (t *Topic) check(key []byte, size int, at, now int64) error {
	// The broker's clock is not ours, and it looks later.
	const margin = 60_000
	switch {
	case size > t.maxMessage():
		return fmt.Errorf("a record of %d bytes is over the %d that max.message.bytes allows in topic %q", size, t.maxMessage(), t.Name)
	case key == nil && t.Compacted:
		return fmt.Errorf("the key is null, which the compacted topic %q does not allow", t.Name)
	case at < -1: // Kafka's value for no timestamp
		return fmt.Errorf("the time %s is before 1970, which Kafka does not allow", formatTime(at))
	case at-now > t.MaxAhead-min(margin, t.MaxAhead/2):
		return fmt.Errorf("the time %s is further ahead than message.timestamp.after.max.ms allows in topic %q", formatTime(at), t.Name)
	case now-at > t.MaxBehind-min(margin, t.MaxBehind/2):
		return fmt.Errorf("the time %s is further back than message.timestamp.before.max.ms allows in topic %q", formatTime(at), t.Name)
	}
	return nil
}

func formatTime(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }

func messageSize(key, value []byte, headers []topology.Header) int {
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + headerFraming
	}
	return size
}

// An Epoch is what a task has done since its last one: all that must go into
// one transaction.
type Epoch struct {
	Partition int32
	// Offsets is where each of the group's sources resumes.
	Offsets []int64
	// Position is the value of the epoch's position record.
	Position []byte
	// Logs has one item for each state, and then one for the position.
	Logs []LogRange
	// Inputs, Outputs and DeadLetters count records. LogBytes is the epoch's
	// [ReplayCost].
	Inputs, Outputs, DeadLetters, LogBytes int

	topics []Topic
	buffer
}

// ReplayCost measures, in bytes, the work of restoring one changelog record.
func ReplayCost(key, value []byte) int {
	const perRecord = 24
	return len(key) + len(value) + perRecord
}

// A LogRange is an epoch's part of one changelog.
type LogRange struct {
	// Last is the index of the last message for that changelog, or -1.
	Last int
	// End is for the committer to set, to the offset after that message.
	End int64
}

var epochs = sync.Pool{New: func() any { return &Epoch{pages: [][]byte{make([]byte, 0, firstPageSize)}} }}

// Release gives the epoch's memory back. No record filled by Message may be in use.
func (e *Epoch) Release() {
	e.reset()
	*e = Epoch{Offsets: e.Offsets[:0], Logs: e.Logs[:0], buffer: e.buffer}
	epochs.Put(e)
}

// Len returns the number of messages.
func (e *Epoch) Len() int { return len(e.places) }

// Message sets r to the i-th message. Its partition binds the producer only for a
// changelog, or if it has no key.
func (e *Epoch) Message(i int, r *kgo.Record) {
	m := e.message(i)
	*r = kgo.Record{} // in place, which a literal with fields would not be
	r.Topic, r.Partition, r.Timestamp = e.topics[m.number(topicAt)].Name, e.Partition, time.UnixMilli(m.time())
	if r.Key, r.Value = m.contents(); m.number(keyLenAt) < -1 {
		r.Partition = int32(-2 - m.number(keyLenAt))
	}
	if first, end := m.number(firstHeaderAt), m.number(endHeaderAt); end > first {
		r.Headers = e.headers[first:end]
	}
}
