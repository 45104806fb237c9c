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

	rebalances, cacheMisses prometheus.Counter
	saveSeconds             prometheus.Histogram
	queries                 *prometheus.CounterVec

	tasks, remaining, lag, watermarkDelay *prometheus.GaugeVec
	secondsLeft, snapshotAge, cacheBytes  prometheus.Gauge
}

func newMetrics(s *service) *metrics {
	registry := prometheus.NewRegistry()
	f := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	by := func(label, name, help string) *prometheus.GaugeVec {
		return f.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{label})
	}
	reading := func(name, help string, read func() uint64) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	reading("weir_ready", "1 if /readyz answers 200.", func() uint64 {
		if s.notReady.Load() == "" {
			return 1
		}
		return 0
	})
	gauge("weir_memory_limit_bytes", "WEIR_MEMORY_LIMIT.").Set(float64(s.MemoryLimit))
	gauge("weir_cache_limit_bytes", "The part of it that is for the write-back caches.").Set(float64(s.budget.cache))
	reading("weir_rocksdb_disk_bytes", "Table files of the open databases.", func() uint64 { return s.engine.usage().DiskBytes })
	reading("weir_rocksdb_block_cache_bytes", "Memory in RocksDB's block cache.", func() uint64 { return s.engine.usage().BlockCacheBytes })
	reading("weir_rocksdb_level0_files", "Files in level 0 of the database that has the most. Saves wait at 16.", func() uint64 { return s.engine.usage().Level0Files })
	reading("weir_rocksdb_pending_compaction_bytes", "What compaction has yet to rewrite.", func() uint64 { return s.engine.usage().PendingBytes })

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
		saveSeconds: f.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_save_seconds", Help: "Time for which a task stops to write its changes to the backend.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 13),
		}),
		queries:          f.NewCounterVec(prometheus.CounterOpts{Name: "weir_queries_total", Help: "Queries of state, by their HTTP status."}, []string{"code"}),
		rebalances:       counter("weir_rebalances_total", "Assignments that the instance has had."),
		cacheMisses:      counter("weir_cache_misses_total", "Keys and ranges that were read from the backend."),
		restored:         counter("weir_restore_records_total", "Records replayed from the changelogs of states."),
		snapshots:        counter("weir_snapshots_total", "Snapshots taken."),
		snapshotFailures: counter("weir_snapshot_failures_total", "Snapshots that could not be taken, fetched or deleted."),
		uploaded:         counter("weir_snapshot_uploaded_bytes_total", "Bytes of snapshots sent to their target."),
		downloaded:       counter("weir_snapshot_downloaded_bytes_total", "Bytes of snapshots fetched from their target."),

		tasks:          by("phase", "weir_tasks", "Tasks that this instance runs or follows, by phase."),
		remaining:      by("phase", "weir_restore_remaining_offsets", "Offsets of changelogs that its copies have yet to reach, by phase."),
		lag:            by("topic", "weir_input_lag_offsets", "Offsets that this instance's tasks have yet to commit."),
		watermarkDelay: by("source", "weir_watermark_delay_seconds", "How far the least watermark of this instance's tasks is behind the wall clock."),
		secondsLeft:    gauge("weir_restore_remaining_seconds", "Time that the tasks which are restoring or warming still need, at the recent pace."),
		snapshotAge:    gauge("weir_snapshot_age_seconds", "Age of the oldest commit that is in no snapshot."),
		cacheBytes:     gauge("weir_cache_bytes", "Memory held by the write-back caches of the running tasks."),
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
