package task

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Replay is dead letters that have been sent back to one source of a task, which takes them
// before any more of the source's own records. They are copies, in the task's partition of a topic.
type Replay struct {
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
	End     int64  `json:"end"`
}

// A DeadLetter is a record or a timer that failed.
type DeadLetter struct {
	// Record is as the task had it. For a timer, it has no offset.
	Record       kgo.Record
	Cause, Stack string
	// Timers is a timer's state, or "".
	Timers string
}

// ParseDeadLetter reads a record of the dead-letter topic, and shares its bytes.
func ParseDeadLetter(r *kgo.Record) (d DeadLetter, err error) {
	// The record's own headers come first, and may have any names.
	own := len(r.Headers) - 1
	for own >= 0 && r.Headers[own].Key != "weir.error" {
		own--
	}
	added := map[string]string{}
	for _, h := range r.Headers[max(own, 0):] {
		added[h.Key] = string(h.Value)
	}
	d = DeadLetter{Cause: added["weir.error"], Stack: added["weir.stack"], Timers: added["weir.timers"]}
	partition, partitionErr := strconv.ParseUint(added["weir.partition"], 10, 31)
	at, timeErr := strconv.ParseInt(added["weir.timestamp"], 10, 64)
	offset, offsetErr := strconv.ParseUint(added["weir.offset"], 10, 63)
	if own < 0 || added["weir.topic"] == "" || partitionErr != nil || timeErr != nil || offsetErr != nil && d.Timers == "" {
		return DeadLetter{Record: kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers}}, errors.New("it lacks the headers of a dead letter")
	}
	d.Record = kgo.Record{
		Topic: added["weir.topic"], Partition: int32(partition), Offset: int64(offset), Timestamp: time.UnixMilli(at),
		Key: r.Key, Value: r.Value, Headers: slices.Clip(r.Headers[:own]),
	}
	return d, nil
}

// Replay returns what a source has yet to replay, or nil.
func (t *Task) Replay(source int) *Replay { return t.sources[source].Replay }

// replays reports whether r is of the source's replay.
func (t *Task) replays(source int, r *kgo.Record) bool {
	return t.sources[source].Replay != nil && r.Topic == t.sources[source].Replay.Topic
}

// replay consumes such a record. It is out of its turn, so it does not move the watermark.
func (t *Task) replay(source int, r *kgo.Record) error {
	if !r.Attrs.IsControl() {
		d, err := ParseDeadLetter(r)
		if err != nil {
			return fmt.Errorf("topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
		t.job.Floor = t.floor(r)
		_, err = t.handle(t.job.Inputs[source], r.Key, &d.Record)
		if t.job.Floor = math.MinInt64; err != nil {
			return err
		}
	}
	at := t.sources[source]
	if at.Replay.Offset = r.Offset + 1; at.Replay.Offset >= at.Replay.End {
		at.Replay = nil
	}
	return nil
}
