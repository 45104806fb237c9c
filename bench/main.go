// Command bench measures Weir beside Kafka Streams, Flink and a stateless copy, all exactly-once,
// on one Kafka broker. It needs Linux, and runs from the repository's root once scripts/bench.sh
// has built the contenders.
//
// A run starts one contender on fresh topics, measures it, and checks every output against a
// model. The suites measure how fast it works off a backlog (throughput), how soon it commits again
// after a failure (recovery), whether Weir keeps to its limit on a large state (memory), and how soon
// it answers for its state under load (queries).
// Progress goes to standard error, and Markdown tables to standard output.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/bench/internal/compression"
)

// settings are the same for every run.
type settings struct {
	suites                             []suite
	contenders                         []contender
	brokers                            string
	compression                        string
	weirMemory                         string
	seed                               uint64
	timeout                            time.Duration
	sessionTimeout, transactionTimeout time.Duration

	// These are the throughput suite's.
	workloads             []workload
	warmUp, records, runs int

	recovery recoverySettings
	memory   memorySettings
	queries  struct {
		load     int
		duration time.Duration
	}
}

type suite struct {
	name string
	run  func(context.Context, settings) error
}

var suites = []suite{{"throughput", throughputSuite}, {"recovery", recoverySuite}, {"memory", memorySuite}, {"queries", queriesSuite}}

func (s suite) String() string { return s.name }

func main() {
	log.SetFlags(log.Ltime)
	if err := bench(); err != nil {
		log.Fatal(err)
	}
}

func bench() error {
	s, err := parseFlags()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, suite := range s.suites {
		if err := suite.run(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func parseFlags() (settings, error) {
	s := settings{brokers: cmp.Or(os.Getenv("WEIR_TEST_BROKERS"), "127.0.0.1:9092")}
	listFlag(&s.suites, "suites", suites[:2], suites)
	listFlag(&s.contenders, "contenders", contenders, contenders)
	flag.StringVar(&s.weirMemory, "weir-memory", "1GiB", "Weir's memory limit beside the peers, which always have 1 GiB")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the input")
	flag.StringVar(&s.compression, "compression", "none", "compression of every producer: none, lz4, snappy or zstd")
	flag.DurationVar(&s.timeout, "timeout", 30*time.Minute, "time after which one contender's run fails")
	flag.DurationVar(&s.sessionTimeout, "session-timeout", 10*time.Second, "session timeout of Weir and Kafka Streams")
	flag.DurationVar(&s.transactionTimeout, "transaction-timeout", 10*time.Second, "transaction timeout of Weir and Kafka Streams")

	listFlag(&s.workloads, "workloads", workloads[:2], workloads)
	flag.IntVar(&s.runs, "runs", 3, "throughput: runs of each contender on each workload; the tables give medians")
	flag.IntVar(&s.warmUp, "warmup", 3_000_000, "throughput: records before the measurement")
	flag.IntVar(&s.records, "records", 3_000_000, "throughput: records to measure")

	r := &s.recovery
	listFlag(&r.scenarios, "recovery-scenarios", scenarios, scenarios)
	flag.IntVar(&r.keys, "recovery-keys", 10_000_000, "keys in the state, of about 100 bytes each")
	flag.IntVar(&r.rate, "recovery-rate", 20_000, "records a second throughout the scenarios")
	flag.IntVar(&r.runs, "recovery-runs", 1, "runs of each scenario, all on one state; the table gives medians")
	flag.DurationVar(&r.calm, "recovery-calm", 5*time.Second, "time for which a contender keeps up with its input before each scenario")
	flag.DurationVar(&r.snapshotInterval, "recovery-snapshot-interval", 20*time.Second, "Weir's snapshot interval, in the scenario that has snapshots")

	m := &s.memory
	flag.IntVar(&m.limitMiB, "memory-limit", 512, "Weir's memory limit, in MiB")
	flag.IntVar(&m.keys, "memory-keys", 10_000_000, "keys in the state")
	flag.IntVar(&m.padding, "memory-value", 540, "random bytes in each key's state")
	flag.IntVar(&m.partitions, "memory-partitions", 64, "partitions of the input")
	flag.IntVar(&m.backlog, "memory-backlog", 3_000_000, "records that are kept waiting; the run fails if under a quarter are")
	flag.IntVar(&m.diskGiB, "memory-disk", 40, "GiB of topics and state above which the run fails")
	flag.DurationVar(&m.duration, "memory-duration", 10*time.Minute, "time for which the backlog lasts, after the state is filled")

	flag.IntVar(&s.queries.load, "queries-load", 50, "the input's rate, as a percentage of what the contender did on a backlog")
	flag.DurationVar(&s.queries.duration, "queries-duration", 10*time.Second, "time for which queries are sent")
	flag.Parse()
	return s, s.validate()
}

func (s settings) validate() error {
	_, err := compression.Codec(s.compression)
	flag.VisitAll(func(f *flag.Flag) {
		// Every count and time must be positive, except that there need be no warm-up.
		text := f.Value.String()
		if strings.HasPrefix(text, "-") || (text == "0" || text == "0s") && f.Name != "warmup" && f.Name != "seed" {
			err = errors.Join(err, fmt.Errorf("-%s cannot be %s", f.Name, text))
		}
	})
	return err
}

// listFlag defines a flag that chooses entries of a table by their names.
func listFlag[T fmt.Stringer](chosen *[]T, name string, usual, table []T) {
	*chosen = usual
	usage := fmt.Sprintf("any of %s, separated by commas (default %s)", names(table), names(usual))
	flag.Func(name, usage, func(list string) (err error) {
		*chosen, err = choose(table, list)
		return err
	})
}

func names[T fmt.Stringer](table []T) string {
	all := make([]string, len(table))
	for i, entry := range table {
		all[i] = entry.String()
	}
	return strings.Join(all, ",")
}

func choose[T fmt.Stringer](table []T, list string) ([]T, error) {
	var chosen []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(table, func(entry T) bool { return entry.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, names(table))
		}
		chosen = append(chosen, table[i])
	}
	return chosen, nil
}
