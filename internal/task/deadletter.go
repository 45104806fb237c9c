package task

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A RecordError is a record or timer that failed and could not, or must not, be dead-lettered.
// It has not been consumed and has left no trace, so the epoch can still commit.
type RecordError struct {
	Origin string
	Cause  error
	Remedy string
}

func (e *RecordError) Error() string { return fmt.Sprintf("%s: %v; %s", e.Origin, e.Cause, e.Remedy) }
func (e *RecordError) Unwrap() error { return e.Cause }

// MaxDeadLetterHeaders is the most that a dead letter adds to its record.
const MaxDeadLetterHeaders = 3 * maxCauseBytes

const maxCauseBytes = 4096

// deadLetter sets r aside. If timers is not "", r stands for a timer of that state.
func (t *Task) deadLetter(r *kgo.Record, timers string, cause error) error {
	stop := func(remedy string) error {
		origin := fmt.Sprintf("topic %q, partition %d, offset %d", r.Topic, r.Partition, r.Offset)
		if timers != "" {
			origin = fmt.Sprintf("state %q, the timer for %s", timers, formatTime(r.Timestamp.UnixMilli()))
		}
		return &RecordError{origin, cause, remedy}
	}
	if blameless(cause) {
		return stop("nothing is lost: the task goes on from there")
	}
	if t.DeadLetters == nil {
		return stop("fix the job, or set WEIR_ON_ERROR=dead-letter to set such records aside")
	}
	headers := copyHeaders(r.Headers)
	add := func(key, value string) {
		value = strings.ToValidUTF8(value[:min(len(value), maxCauseBytes)], "?")
		headers = append(headers, topology.Header{Key: key, Value: []byte(value)})
	}
	add("weir.error", cause.Error())
	add("weir.topic", r.Topic)
	add("weir.partition", strconv.Itoa(int(r.Partition)))
	if timers != "" {
		add("weir.timers", timers)
	} else {
		add("weir.offset", strconv.FormatInt(r.Offset, 10))
	}
	add("weir.timestamp", strconv.FormatInt(r.Timestamp.UnixMilli(), 10))
	if p, ok := errors.AsType[*stores.PanicError](cause); ok {
		add("weir.stack", string(p.Stack))
	}
	// The record's own time may be what Kafka would refuse.
	if err := t.DeadLetters.check(r.Key, messageSize(r.Key, r.Value, headers), t.job.Now, t.job.Now); err != nil {
		return stop(fmt.Sprintf("it cannot be dead-lettered, because %v: raise that setting", err))
	}
	t.epoch.add(len(t.topics)-1, r.Key, r.Value, t.job.Now, headers)
	t.epoch.DeadLetters++
	return nil
}
