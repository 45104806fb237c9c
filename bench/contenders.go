package main

import (
	"fmt"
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

// A JVM's gibibyte is its heap, RocksDB's share (set in the peer's source), and 256 MiB or so for
// compiled code, class metadata, stacks and buffers.
var contenders = []contender{
	{"weir-go", "Weir, Go API", product, binary("bin/bench-weirjob")},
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

// environment tells a contender about its run: Weir reads the WEIR_ variables, and the other
// programs the BENCH_ ones.
func (r *run) environment() []string {
	state := filepath.Join(r.dir, "state")
	env := []string{
		"BENCH_BROKERS=" + r.brokers,
		"BENCH_APP_ID=" + r.app,
		"BENCH_STATE_DIR=" + state,
		"BENCH_COMMIT_MS=" + strconv.FormatInt(commitInterval.Milliseconds(), 10),
		"BENCH_COMPRESSION=" + r.compression,
		"BENCH_INPUT=" + r.inputTopic,
		"BENCH_OUTPUT=" + r.outputTopic,
		"BENCH_TUNING=" + r.workload.tuning[r.contender.name],

		"WEIR_BROKERS=" + r.brokers,
		"WEIR_APP_ID=" + r.app,
		"WEIR_STATE_DIR=" + state,
		"WEIR_COMMIT_INTERVAL=" + commitInterval.String(),
		"WEIR_COMPRESSION=" + r.compression,
		"WEIR_MEMORY_LIMIT=" + r.memory,
		"WEIR_HTTP_ADDR=127.0.0.1:0",
	}
	if r.contender.name == "weir-pipeline" {
		env = append(env, fmt.Sprintf("WEIR_PIPELINE=source: {topic: %s}\nsteps:%ssink: {topic: %s}\n",
			r.inputTopic, r.workload.pipeline, r.outputTopic))
	}
	return env
}
