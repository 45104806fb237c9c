package task

import (
	"fmt"
	"sync"
	"time"
	"unsafe"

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

// A buffer holds messages with next to no pointers for the collector to follow.
type buffer struct {
	data     []byte
	messages []message
	headers  []kgo.RecordHeader
}

type message struct {
	time                   int64
	start                  uint32
	keyLen, valueLen       int32 // negative: null. A key of -2-n is for partition n.
	firstHeader, endHeader uint32
	topic                  uint32
}

var epochs = sync.Pool{New: func() any { return &Epoch{buffer: buffer{data: make([]byte, 0, 1024)}} }}

// Release gives the epoch's memory back. No record filled by Message may be in use.
func (e *Epoch) Release() {
	clear(e.headers)
	*e = Epoch{Offsets: e.Offsets[:0], Logs: e.Logs[:0], buffer: buffer{e.data[:0], e.messages[:0], e.headers[:0]}}
	epochs.Put(e)
}

// Len returns the number of messages.
func (e *Epoch) Len() int { return len(e.messages) }

// Message sets r to the i-th message. Its partition binds the producer only for a
// changelog, or if it has no key.
func (e *Epoch) Message(i int, r *kgo.Record) {
	m := &e.messages[i]
	*r = kgo.Record{Topic: e.topics[m.topic].Name, Partition: e.Partition, Timestamp: time.UnixMilli(m.time)}
	rest := e.data[m.start:]
	if m.keyLen >= 0 {
		r.Key, rest = rest[:m.keyLen:m.keyLen], rest[m.keyLen:]
	} else if m.keyLen < -1 {
		r.Partition = -2 - m.keyLen
	}
	if m.valueLen >= 0 {
		r.Value = rest[:m.valueLen:m.valueLen]
	}
	if m.endHeader > m.firstHeader {
		r.Headers = e.headers[m.firstHeader:m.endHeader]
	}
}

func (b *buffer) size() int {
	return len(b.data) + len(b.messages)*int(unsafe.Sizeof(message{})) + len(b.headers)*int(unsafe.Sizeof(kgo.RecordHeader{}))
}

func (b *buffer) add(topic int, key, value []byte, at int64, headers []topology.Header) {
	m := message{at, uint32(len(b.data)), nullableLen(key), nullableLen(value), uint32(len(b.headers)), uint32(len(b.headers) + len(headers)), uint32(topic)}
	b.messages = append(b.messages, m)
	b.data = append(append(b.data, key...), value...)
	for _, h := range headers {
		if h.Value != nil {
			b.data = append(b.data, h.Value...)
			h.Value = b.data[len(b.data)-len(h.Value):]
		}
		b.headers = append(b.headers, kgo.RecordHeader(h))
	}
}

// addFor adds a message with no key, for one partition.
func (b *buffer) addFor(topic int, partition int32, value []byte, at int64) {
	b.add(topic, nil, value, at, nil)
	b.messages[len(b.messages)-1].keyLen = -2 - partition
}

// truncate drops every message from the n-th on.
func (b *buffer) truncate(n int) {
	if n < len(b.messages) {
		m := b.messages[n]
		b.data, b.messages, b.headers = b.data[:m.start], b.messages[:n], b.headers[:m.firstHeader]
	}
}

func nullableLen(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}
