package main

import (
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Every contender commits this often, and has 1 GiB of memory unless the workload says otherwise.
const commitInterval = 100 * time.Millisecond

type role int

const (
	product role = iota // Weir, for which the report gives ratios
	peer                // what the ratios are to
	floor               // copies its input instead of doing the job
)

// A contender is a program that does the job. So that the harness can clean up after it, it must
// name its group by the run's app ID, and start the name of any topic that it creates with it.
type contender struct {
	name    string
	title   string
	role    role
	command func(r *run) []string
}

// A JVM's gibibyte is its heap, RocksDB's share, and 256 MiB or so for compiled code, class
// metadata, stacks and buffers.
var (
	weirGo        = contender{"weir-go", "Weir, Go API", product, native("bin/bench-weirjob")}
	weirPipeline  = contender{"weir-pipeline", "Weir, pipeline", product, native("bin/processor")}
	kafkaStreams  = contender{"kafka-streams", "Kafka Streams", peer, jvm("kafkastreams", 512, 256, "bench.StreamsJob")}
	flinkRocksDB  = contender{"flink-rocksdb", "Flink on RocksDB", peer, jvm("flink", 384, 384, "bench.FlinkJob", "rocksdb")}
	flinkHeap     = contender{"flink-heap", "Flink on heap", peer, jvm("flink", 768, 0, "-XX:+UseCompactObjectHeaders", "bench.FlinkJob", "hashmap")}
	statelessCopy = contender{"copy", "Stateless copy", floor, native("bin/bench-copy")}

	products   = []contender{weirGo, weirPipeline}
	peers      = []contender{kafkaStreams, flinkRocksDB, flinkHeap}
	contenders = slices.Concat(products, peers, []contender{statelessCopy})
)

func (c contender) String() string { return c.name }

func native(path string) func(*run) []string {
	return func(*run) []string { return []string{path} }
}

func jvm(project string, heapMiB, rocksMiB int, args ...string) func(*run) []string {
	target := filepath.Join("bench", project, "target")
	return func(r *run) []string {
		heapMiB, rocksMiB := heapMiB, rocksMiB
		if limit := r.workload.memoryMiB; limit > 0 {
			// A JVM cannot run in a small limit, so it has all of it for its heap, and half again for RocksDB.
			heapMiB, rocksMiB = limit, limit/2
		}
		heap := strconv.Itoa(heapMiB) + "m"
		return slices.Concat([]string{
			"java", "-Xms" + heap, "-Xmx" + heap, "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages",
			"-XX:+ExitOnOutOfMemoryError",
			"-Dbench.rocksdb.mib=" + strconv.Itoa(rocksMiB),
			"-Djava.io.tmpdir=" + r.dir,
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", target + "/classes:" + target + "/libs/*",
		}, args)
	}
}

// environment tells an instance about its run: Weir reads the WEIR_ variables, and the other
// programs the BENCH_ ones.
func (r *run) environment(instance string, d deployment) []string {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	env := []string{
		"BENCH_BROKERS=" + r.brokers,
		"BENCH_APP_ID=" + r.app,
		"BENCH_INSTANCE_ID=" + instance,
		"BENCH_STATE_DIR=" + r.stateDir(instance),
		"BENCH_COMMIT_MS=" + millis(commitInterval),
		"BENCH_SESSION_MS=" + millis(r.sessionTimeout),
		"BENCH_TRANSACTION_MS=" + millis(r.transactionTimeout),
		"BENCH_COMPRESSION=" + r.compression,
		"BENCH_STANDBYS=" + strconv.Itoa(d.standbys),
		"BENCH_INPUT=" + r.inputTopic,
		"BENCH_OUTPUT=" + r.outputTopic,
		"BENCH_JOB=" + r.workload.job.name,
		"BENCH_PARTITIONS=" + strconv.Itoa(r.workload.partitions),
		"BENCH_PADDING=" + strconv.Itoa(r.workload.padding),
		"BENCH_TUNING=" + r.workload.tuning[r.contender.name],

		"WEIR_BROKERS=" + r.brokers,
		"WEIR_APP_ID=" + r.app,
		"WEIR_INSTANCE_ID=" + instance,
		"WEIR_STATE_DIR=" + r.stateDir(instance),
		"WEIR_COMMIT_INTERVAL=" + commitInterval.String(),
		"WEIR_SESSION_TIMEOUT=" + r.sessionTimeout.String(),
		"WEIR_TRANSACTION_TIMEOUT=" + r.transactionTimeout.String(),
		"WEIR_COMPRESSION=" + r.compression,
		"WEIR_STANDBY_REPLICAS=" + strconv.Itoa(d.standbys),
		"WEIR_MEMORY_LIMIT=" + r.weirMemory,
		"WEIR_HTTP_ADDR=127.0.0.1:0",
	}
	if r.registryURL != "" {
		env = append(env, "WEIR_SCHEMA_REGISTRY_URL="+r.registryURL, "BENCH_INPUT_SCHEMA="+wantedSchema, "BENCH_OUTPUT_SCHEMA="+totalsSchema)
	}
	if d.queries {
		env = append(env, "WEIR_HTTP_TOKEN="+queryToken)
	}
	if d.snapshots {
		env = append(env, "WEIR_SNAPSHOT_URL=file://"+r.snapshotDir(), "WEIR_SNAPSHOT_INTERVAL="+r.recovery.snapshotInterval.String())
	}
	if r.contender.name == weirPipeline.name {
		env = append(env, "WEIR_PIPELINE="+r.workload.job.pipeline(r.inputTopic, r.outputTopic))
	}
	return env
}
