package main

// A workload is a job and the shape of its input.
type workload struct {
	name       string
	job        job
	in         input // but for what the flags and the job decide
	partitions int
	// warmUp is enough records to compile a JVM's hot paths and to fill the state, and records enough
	// to take the quickest contender about two seconds of CPU.
	warmUp, records int
	// memoryMiB, if not 0, replaces the usual limit with one that the state is far beyond.
	memoryMiB int
	// padding is how many random bytes paddingJob keeps for each key.
	padding int
	// floor is set if the stateless copy is measured too.
	floor bool
	// tuning holds, by contender, the settings that suit this workload better than its usual ones.
	tuning map[string]string
}

var (
	fewKeys   = workload{name: "totals-10k", job: totalsJob, in: input{keys: 10_000}, partitions: 6, warmUp: 1_500_000, records: 3_000_000, floor: true}
	manyKeys  = workload{name: "totals-1m", job: totalsJob, in: input{keys: 1_000_000}, partitions: 6, warmUp: 2_000_000, records: 2_000_000, floor: true, tuning: coldTotals}
	wideTopic = workload{name: "totals-64p", job: totalsJob, in: input{keys: 10_000}, partitions: 64, warmUp: 1_000_000, records: 2_000_000}
)

// workloads are those of the throughput suite.
var workloads = []workload{
	fewKeys,
	manyKeys,
	wideTopic,
	{name: "totals-avro", job: avroJob, in: input{keys: 10_000}, partitions: 6, warmUp: 1_500_000, records: 3_000_000},
	{name: "totals-10kb", job: totalsJob, in: input{keys: 10_000, noteBytes: 10_000}, partitions: 6, warmUp: 100_000, records: 300_000, tuning: largeRecords},
	{
		name: "totals-zipf", job: notesJob, in: input{keys: 1_350_000, fills: true, zipf: true, noteBytes: 2000},
		partitions: 6, warmUp: 1_500_000, records: 300_000, memoryMiB: 256, tuning: largeState,
	},
	{name: "dedupe", job: dedupeJob, in: input{keys: 10_000, repeats: true}, partitions: 6, warmUp: 750_000, records: 1_500_000, tuning: coldKeys},
	{name: "list", job: listJob, in: input{keys: 10_000}, partitions: 6, warmUp: 1_000_000, records: 2_000_000},
	{name: "map", job: mapJob, in: input{keys: 10_000}, partitions: 6, warmUp: 1_000_000, records: 1_500_000, tuning: coldTotals},
	{name: "timers", job: timersJob, in: input{keys: 10_000}, partitions: 6, warmUp: 750_000, records: 1_500_000, tuning: uncachedMemory},
	{name: "nexmark-q3", job: nexmarkJob("q3"), partitions: 6, warmUp: 2_000_000, records: 4_000_000, tuning: uncached},
	{name: "nexmark-q5", job: nexmarkJob("q5"), partitions: 6, warmUp: 1_000_000, records: 2_000_000, tuning: windows},
	{name: "nexmark-q7", job: nexmarkJob("q7"), partitions: 6, warmUp: 1_000_000, records: 2_500_000, tuning: windows},
	{name: "nexmark-q8", job: nexmarkJob("q8"), partitions: 6, warmUp: 2_000_000, records: 4_000_000, tuning: uncachedMemory},
	{name: "nexmark-q11", job: nexmarkJob("q11"), partitions: 6, warmUp: 1_000_000, records: 2_000_000, tuning: uncachedMemory},
}

const (
	// When few entries come twice between commits, Kafka Streams' cache costs more than it saves.
	noCache = "statestore.cache.max.bytes=0"
	// A bounded state that fits its heap needs no RocksDB.
	inMemory = "store=memory"
	// Its usual number of large records would not fit its heap.
	shortBuffers = "buffered.records.per.partition=1000"
	// On a large state, Flink does better to log its changes than to snapshot at every checkpoint.
	changelog = "state.changelog.enabled=true"
)

var (
	coldKeys       = map[string]string{"kafka-streams": noCache, "flink-rocksdb": changelog, "flink-heap": changelog}
	coldTotals     = map[string]string{"kafka-streams": noCache + " " + inMemory, "flink-rocksdb": changelog, "flink-heap": changelog}
	largeRecords   = map[string]string{"kafka-streams": shortBuffers}
	largeState     = map[string]string{"kafka-streams": shortBuffers, "flink-rocksdb": changelog}
	uncached       = map[string]string{"kafka-streams": noCache}
	uncachedMemory = map[string]string{"kafka-streams": noCache + " " + inMemory}
	windows        = map[string]string{"kafka-streams": inMemory}
)

// admits reports whether a contender can do the workload.
func (w workload) admits(c contender) bool {
	switch c.name {
	case weirPipeline.name:
		return w.job.steps != ""
	case flinkHeap.name:
		return w.memoryMiB == 0
	}
	return c.role != floor || w.floor
}

func (w workload) String() string { return w.name }
