package processor

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/assign"
)

// This file holds how records get from the input to the tasks' queues.

// A queue is the fetched records of one of a task's sources.
type queue struct {
	chunks []chunk
	bytes  int
	paused bool // its partition is not being fetched
	// backlog is set if the last fetch stopped short of the partition's end.
	backlog bool
	replay  *replaying
}

func (w *worker) partition(source int) map[string][]int32 {
	partitions := map[string][]int32{w.group.Sources[source]: {w.id.Partition}}
	if r := w.queues[source].replay; r != nil {
		partitions[r.Topic] = []int32{w.id.Partition}
	}
	return partitions
}

func (l *loop) startFetching(w *worker) {
	for i, source := range w.group.Sources {
		if replay := w.task.Replay(i); replay != nil {
			w.queues[i].replay, l.replays[replay.Topic] = &replaying{Replay: *replay, resume: w.task.Offset(i)}, source
			l.input.consume(replay.Topic, w.id.Partition, replay.Offset)
		} else {
			l.input.consume(source, w.id.Partition, w.task.Offset(i))
		}
	}
	w.started = true
}

// stopFetching must follow input.interrupt.
func (l *loop) stopFetching(w *worker) {
	for source := range w.queues {
		l.input.client.RemoveConsumePartitions(w.partition(source))
		l.input.client.ResumeFetchPartitions(w.partition(source))
	}
}

func (l *loop) enqueue(fetches kgo.Fetches) error {
	if err := l.input.received(fetches); err != nil {
		return err
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		topic := cmp.Or(l.replays[p.Topic], p.Topic)
		group := l.layout.groups[topic]
		w, source := l.workers[assign.Task{Source: group.Name(), Partition: p.Partition}], slices.Index(group.Sources, topic)
		w.queues[source].backlog = p.Records[len(p.Records)-1].Offset+1 < p.LastStableOffset
		if topic != p.Topic {
			p.Records = l.takeReplay(w, source, p.Records)
		}
		if q, c := &w.queues[source], newChunk(p.Records); len(c.records) > 0 {
			q.chunks, q.bytes = append(q.chunks, c), q.bytes+c.bytes
		}
	})
	return nil
}

func (w *worker) hasRecords() bool {
	return slices.ContainsFunc(w.queues, func(q queue) bool { return len(q.chunks) > 0 })
}

// waitsSince reports whether the worker has had records or a tick to see to since then.
func (w *worker) waitsSince(then time.Time) bool {
	return w.started && w.activity == idle && w.due.Before(then) ||
		slices.ContainsFunc(w.queues, func(q queue) bool { return len(q.chunks) > 0 && q.chunks[0].arrived.Before(then) })
}

// offer puts the head of each queue in w.waiting, and reports whether the task would take any.
func (w *worker) offer() bool {
	for i, q := range w.queues {
		if w.waiting[i] = nil; len(q.chunks) > 0 {
			w.waiting[i] = q.chunks[0].records
		}
	}
	ready := w.task.Ready(w.waiting)
	w.starving = !ready && w.hasRecords()
	return ready
}

// dequeue drops what the task has taken of an offer.
func (w *worker) dequeue() {
	for i, rest := range w.waiting {
		switch q := &w.queues[i]; {
		case len(rest) > 0:
			q.chunks[0].records = rest
		case rest != nil:
			q.bytes -= q.chunks[0].bytes
			q.chunks = slices.Delete(q.chunks, 0, 1)
		}
		w.waiting[i] = nil
	}
}

// feed polls for more while the queues have room. A partition that has fallen behind stops
// being fetched, or it would fill the queues and hold the others to its pace. So does one
// whose records take room while a task waits for another's.
func (l *loop) feed(now time.Time) {
	const waiting, behind = 200 * time.Millisecond, time.Second
	total, starving := 0, false
	for _, w := range l.workers {
		starving = starving || w.starving
		for _, q := range w.queues {
			total += q.bytes
		}
	}
	crowded := starving && total >= l.budget.queue
	var moving int
	for _, w := range l.workers {
		for source := range w.queues {
			q := &w.queues[source]
			switch {
			case !q.paused && len(q.chunks) > 0 && (crowded || now.Sub(q.chunks[0].arrived) > behind):
				l.input.client.PauseFetchPartitions(w.partition(source))
				q.paused = true
			case q.paused && len(q.chunks) == 0:
				l.input.client.ResumeFetchPartitions(w.partition(source))
				q.paused = false
			}
			for i := range q.chunks {
				if c := &q.chunks[i]; !c.detached && now.Sub(c.arrived) > waiting && (i > 0 || w.activity != processing) {
					c.detach()
				}
			}
			if !q.paused {
				moving += q.bytes
			}
		}
	}
	if moving < l.budget.queue && (total-moving < 4*l.budget.queue || starving) {
		l.input.poll()
	}
}
