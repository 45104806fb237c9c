package main

import (
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Every contender commits this often, and has 1 GiB of memory.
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

var weirGo = contender{"weir-go", "Weir, Go API", product, binary("bin/bench-weirjob")}

// A JVM's gibibyte is its heap, RocksDB's share (set in the peer's source), and 256 MiB or so for
// compiled code, class metadata, stacks and buffers.
var contenders = []contender{
	weirGo,
	{"weir-pipeline", "Weir, pipeline", product, binary("bin/processor")},
	{"kafka-streams", "Kafka Streams", peer, jvm("kafkastreams", "512m", "bench.StreamsJob")},
	{"flink-rocksdb", "Flink on RocksDB", peer, jvm("flink", "384m", "bench.FlinkJob", "rocksdb")},
	{"flink-heap", "Flink on heap", peer, jvm("flink", "768m", "bench.FlinkJob", "hashmap")},
	{"copy", "Stateless copy", floor, binary("bin/bench-copy")},
}

func (c contender) String() string { return c.name }

func binary(path string) func(*run) []string {
	return func(*run) []string { return []string{path} }
}

func jvm(project, heap string, mainAndArgs ...string) func(*run) []string {
	target := filepath.Join("bench", project, "target")
	return func(r *run) []string {
		return slices.Concat([]string{
			"java", "-Xms" + heap, "-Xmx" + heap, "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages",
			"-XX:+ExitOnOutOfMemoryError",
			"-Djava.io.tmpdir=" + r.dir,
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", target + "/classes:" + target + "/libs/*",
		}, mainAndArgs)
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
		"BENCH_KEEP_NOTE=" + strconv.FormatBool(r.workload.keepsNote()),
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
	if d.queries {
		env = append(env, "WEIR_HTTP_TOKEN="+queryToken)
	}
	if d.snapshots {
		env = append(env, "WEIR_SNAPSHOT_URL=file://"+r.snapshotDir(), "WEIR_SNAPSHOT_INTERVAL="+r.recovery.snapshotInterval.String())
	}
	if r.contender.name == "weir-pipeline" {
		env = append(env, "WEIR_PIPELINE="+r.workload.pipeline(r.inputTopic, r.outputTopic))
	}
	return env
}
