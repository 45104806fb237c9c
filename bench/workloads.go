package main

import "fmt"

// A workload is a job and the shape of its input. Every job gives a count and a sum for each key;
// they differ in what else they keep.
type workload struct {
	name       string
	in         input // but for its seed
	partitions int
	// padding is how many random bytes the job keeps for each key. Only the Go job can.
	padding int
	// tuning holds, by contender, the settings that suit this workload better than its usual ones.
	tuning map[string]string
}

// workloads are those of the throughput suite.
var workloads = []workload{
	{name: "totals-10k", in: input{keys: 10_000}, partitions: 6},
	{name: "totals-1m", in: input{keys: 1_000_000}, partitions: 6, tuning: manyKeys},
	{name: "totals-wide", in: input{keys: 10_000_000}, partitions: 64, tuning: manyKeys},
}

// When few keys come twice between commits, Kafka Streams' cache costs more than it saves, and
// Flink does better to log its changes than to snapshot its state at every checkpoint.
var manyKeys = map[string]string{
	"kafka-streams": "statestore.cache.max.bytes=0",
	"flink-rocksdb": "state.changelog.enabled=true",
	"flink-heap":    "state.changelog.enabled=true",
}

// keepsNote reports whether the job keeps each key's last note.
func (w workload) keepsNote() bool { return w.in.noteBytes > 0 }

// pipeline is the job as a Weir pipeline.
func (w workload) pipeline(source, sink string) string {
	fields := "count: count(), sum: sum(value.n)"
	if w.keepsNote() {
		fields += ", note: last(value.note)"
	}
	return fmt.Sprintf(`
source: {topic: %s}
steps:
  - aggregate: {name: totals, fields: {%s}}
  - map: '{"id": value.id, "count": totals.count, "sum": totals.sum}'
sink: {topic: %s}
`, source, fields, sink)
}

func (w workload) String() string { return w.name }
