package processor

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir/internal/admin"
	"github.com/weir/weir/internal/cluster"
)

// This file holds what a loop shows of each task.

// watchLag asks the brokers, since a task that is restoring or stuck fetches nothing to go by.
func (l *loop) watchLag(ctx context.Context) {
	var partitions []cluster.Partition
	for source := range l.layout.groups {
		partitions = append(partitions, l.layout.topics[source].All()...)
	}
	for running, failing := true, false; running; running = cluster.Sleep(ctx, 2*time.Second) {
		lags, err := l.readLags(ctx, partitions)
		if err == nil {
			l.lags.Store(&lags)
		} else if !failing && ctx.Err() == nil {
			l.Logger.Warn("could not read the lag; its last value stands until that can be done", "cause", err)
		}
		failing = err != nil
	}
}

func (l *loop) readLags(ctx context.Context, partitions []cluster.Partition) (map[cluster.Partition]int64, error) {
	bounds, err := l.readBounds(ctx, partitions, false)
	if err != nil {
		return nil, err
	}
	offsets, err := kadm.NewClient(l.admin).FetchOffsets(ctx, l.AppID)
	lags := map[cluster.Partition]int64{}
	for p, b := range bounds.of {
		committed, _ := offsets.Lookup(p.Topic, p.Number)
		lags[p] = max(0, b.End-max(b.Start, committed.At))
	}
	return lags, err
}

// listTasks also sets the metrics that go by topic.
func (l *loop) listTasks(now time.Time) (tasks []admin.TaskStatus) {
	var lags map[cluster.Partition]int64
	if known := l.lags.Load(); known != nil {
		lags = *known
	}
	add := func(r *replica, p phase) *admin.TaskStatus {
		t := admin.TaskStatus{Source: r.id.Source, Partition: r.id.Partition, Instance: l.self.Instance, Phase: string(p), Remaining: r.remaining()}
		if t.Remaining > 0 {
			t.Restored = r.reached.Load() + r.fetched.Load()
		}
		tasks = append(tasks, t)
		return &tasks[len(tasks)-1]
	}
	byTopic, delays := map[string]int64{}, map[string]float64{}
	for _, w := range l.workers {
		t := add(w.replica, phaseRestoring)
		for _, source := range w.group.Sources {
			t.Lag, byTopic[source] = t.Lag+lags[w.own(source)], byTopic[source]+lags[w.own(source)]
		}
		if w.restored {
			t.Phase = string(phaseRunning)
		}
		if w.restored && w.watermark > math.MinInt64 {
			t.Watermark = new(w.watermark)
			delay := float64(now.UnixMilli()-w.watermark) / 1000
			if known, ok := delays[w.id.Source]; !ok || delay > known {
				delays[w.id.Source] = delay
			}
		}
	}
	for _, s := range *l.standbys.Load() {
		add(s.replica, s.phase())
	}
	for source, g := range l.layout.groups {
		l.metrics.lag.WithLabelValues(source).Set(float64(byTopic[source]))
		if delay, ok := delays[source]; ok {
			l.metrics.watermarkDelay.WithLabelValues(source).Set(delay)
		} else if source == g.Name() {
			l.metrics.watermarkDelay.WithLabelValues(source).Set(math.NaN())
		}
	}
	return tasks
}

func (s *standby) phase() phase {
	if s.warm.Load() {
		return phaseStandby
	}
	return phaseWarming
}
