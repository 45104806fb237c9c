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
	restored                     prometheus.Counter
	commitSeconds                prometheus.Histogram
	running, restoring           prometheus.Gauge
	cacheBytes                   prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	f := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	tasks := f.NewGaugeVec(prometheus.GaugeOpts{Name: "weir_tasks", Help: "Tasks on this instance, by phase."}, []string{"phase"})
	return &metrics{
		Registry:    registry,
		inputs:      counter("weir_input_records_total", "Input records consumed by committed transactions."),
		outputs:     counter("weir_output_records_total", "Output records committed."),
		deadLetters: counter("weir_dead_letters_total", "Dead letters committed."),
		commits:     counter("weir_commits_total", "Transactions committed."),
		aborts:      counter("weir_aborts_total", "Transactions that aborted, or whose outcome was not learnt."),
		recoveries:  counter("weir_recoveries_total", "Times that a passing failure made the instance start over from its committed state."),
		restored:    counter("weir_restore_records_total", "Records replayed from the changelogs of states."),
		commitSeconds: f.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_commit_seconds", Help: "Time from a transaction's first write to its commit.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 13),
		}),
		running:    tasks.WithLabelValues("running"),
		restoring:  tasks.WithLabelValues("restoring"),
		cacheBytes: f.NewGauge(prometheus.GaugeOpts{Name: "weir_cache_bytes", Help: "Memory held by the write-back caches."}),
	}
}
