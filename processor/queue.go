package processor

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/assign"
)

// This file holds how records get from the input to the tasks' queues.

func (w *worker) partitions() map[string][]int32 {
	partitions := map[string][]int32{}
	for _, source := range w.group.Sources {
		partitions[source] = []int32{w.id.Partition}
	}
	return partitions
}

func (l *loop) startFetching(w *worker) {
	offsets := map[string]map[int32]kgo.Offset{}
	for i, source := range w.group.Sources {
		offsets[source] = map[int32]kgo.Offset{w.id.Partition: kgo.NewOffset().At(w.task.Offset(i))}
	}
	l.input.client.AddConsumePartitions(offsets)
	w.started = true
}

// stopFetching must follow input.interrupt.
func (l *loop) stopFetching(w *worker) {
	l.input.client.RemoveConsumePartitions(w.partitions())
	l.input.client.ResumeFetchPartitions(w.partitions())
}

func (l *loop) enqueue(fetches kgo.Fetches) error {
	if err := l.input.received(fetches); err != nil {
		return err
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		group := l.layout.groups[p.Topic]
		w := l.workers[assign.Task{Source: group.Name(), Partition: p.Partition}]
		c := newChunk(slices.Index(group.Sources, p.Topic), p.Records)
		w.queue, w.queued = append(w.queue, c), w.queued+c.bytes
	})
	return nil
}

// feed polls for more while the queues have room. A task that has fallen behind
// stops being fetched, or it would fill the queues and hold the others to its pace.
func (l *loop) feed(now time.Time) {
	const waiting, behind = 200 * time.Millisecond, time.Second
	var moving, stalled int
	for _, w := range l.workers {
		switch {
		case !w.paused && len(w.queue) > 0 && now.Sub(w.queue[0].arrived) > behind:
			l.input.client.PauseFetchPartitions(w.partitions())
			w.paused = true
		case w.paused && len(w.queue) == 0:
			l.input.client.ResumeFetchPartitions(w.partitions())
			w.paused = false
		}
		for i := range w.queue {
			if c := &w.queue[i]; !c.detached && now.Sub(c.arrived) > waiting && (i > 0 || w.activity != processing) {
				c.detach()
			}
		}
		if w.paused {
			stalled += w.queued
		} else {
			moving += w.queued
		}
	}
	if moving < l.budget.queue && stalled < 4*l.budget.queue {
		l.input.poll()
	}
}
