package processor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics is itself a collector, so that it can be registered in two places.
type metrics struct {
	*prometheus.Registry
	inputs, outputs, deadLetters prometheus.Counter
	commits, aborts, recoveries  prometheus.Counter
	commitSeconds                prometheus.Histogram
	restored                     prometheus.Counter
	snapshots, snapshotFailures  prometheus.Counter
	uploaded, downloaded         prometheus.Counter

	tasks, remaining                     *prometheus.GaugeVec
	secondsLeft, snapshotAge, cacheBytes prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	f := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	byPhase := func(name, help string) *prometheus.GaugeVec {
		return f.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"phase"})
	}
	m := &metrics{
		Registry:    registry,
		inputs:      counter("weir_input_records_total", "Input records consumed by committed transactions."),
		outputs:     counter("weir_output_records_total", "Output records committed."),
		deadLetters: counter("weir_dead_letters_total", "Dead letters committed."),
		commits:     counter("weir_commits_total", "Transactions committed."),
		aborts:      counter("weir_aborts_total", "Transactions that aborted, or whose outcome was not learnt."),
		recoveries:  counter("weir_recoveries_total", "Times that a passing failure made the instance start over from its committed state."),
		commitSeconds: f.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_commit_seconds", Help: "Time from a transaction's first write to its commit.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 13),
		}),
		restored:         counter("weir_restore_records_total", "Records replayed from the changelogs of states."),
		snapshots:        counter("weir_snapshots_total", "Snapshots taken."),
		snapshotFailures: counter("weir_snapshot_failures_total", "Snapshots that could not be taken, fetched or deleted."),
		uploaded:         counter("weir_snapshot_uploaded_bytes_total", "Bytes of snapshots sent to their target."),
		downloaded:       counter("weir_snapshot_downloaded_bytes_total", "Bytes of snapshots fetched from their target."),

		tasks:       byPhase("weir_tasks", "Tasks that this instance runs or follows, by phase."),
		remaining:   byPhase("weir_restore_remaining_offsets", "Offsets of changelogs that its copies have yet to reach, by phase."),
		secondsLeft: gauge("weir_restore_remaining_seconds", "Time that the tasks which are restoring or warming still need, at the recent pace."),
		snapshotAge: gauge("weir_snapshot_age_seconds", "Age of the oldest commit that is in no snapshot."),
		cacheBytes:  gauge("weir_cache_bytes", "Memory held by the write-back caches of the running tasks."),
	}
	m.show(status{})
	return m
}

func (m *metrics) show(s status) {
	for _, p := range phases {
		m.tasks.WithLabelValues(string(p)).Set(float64(s.tasks[p]))
		m.remaining.WithLabelValues(string(p)).Set(float64(s.remaining[p]))
	}
	m.secondsLeft.Set(s.secondsLeft)
	m.snapshotAge.Set(s.snapshotAge.Seconds())
	m.cacheBytes.Set(float64(s.cached))
}
