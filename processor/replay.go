package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// This file holds how the service takes in the dead letters that dlq replay has sent back.

func replayTopic(app, source string) string { return app + "-" + source + "-replay" }

var errReplayPending = errors.New("dead letters that were sent back have yet to be processed: run the application until they have been, or run the command dlq replay --cancel")

// checkReplay fails unless all that a task has yet to replay is there.
func checkReplay(ctx context.Context, cl *kgo.Client, partition int32, replay *task.Replay) error {
	if replay == nil {
		return nil
	}
	topics, err := cluster.Describe(ctx, cl, replay.Topic)
	if err != nil {
		return err
	}
	if p := (cluster.Partition{Topic: replay.Topic, Number: partition}); topics[p.Topic].ID.String() == replay.TopicID {
		bounds, err := cluster.ReadBounds(ctx, cl, []cluster.Partition{p})
		if err != nil || bounds[p].Start <= replay.Offset && bounds[p].End >= replay.End {
			return err
		}
	}
	return fmt.Errorf("topic %q was deleted or truncated, and with it dead letters that had been sent back: to go on without them, run the command dlq replay --cancel", replay.Topic)
}

// A replaying is the loop's own copy of a source's replay, as it was when the task opened.
type replaying struct {
	task.Replay
	// resume is where the source itself is read from afterwards.
	resume  int64
	trimmed bool
}

// takeReplay returns the records that are part of the replay, and turns to the source after the last.
func (l *loop) takeReplay(w *worker, source int, records []*kgo.Record) []*kgo.Record {
	r := w.queues[source].replay
	records = slices.DeleteFunc(records, func(record *kgo.Record) bool { return record.Offset >= r.End })
	if n := len(records); n > 0 && records[n-1].Offset == r.End-1 {
		l.input.consume(w.group.Sources[source], w.id.Partition, r.resume)
	}
	return records
}

// replayed has a replay's copies deleted once they have all been committed.
func (t *trimmer) replayed(e sealedEpoch) {
	for i, q := range e.worker.queues {
		if q.replay == nil || q.replay.trimmed {
			continue
		}
		if position, err := task.ParsePosition(e.Position); err == nil && position.Sources[e.worker.group.Sources[i]].Replay == nil {
			t.offsets.AddOffset(q.replay.Topic, e.Partition, q.replay.End, -1)
			q.replay.trimmed = true
		}
	}
}
