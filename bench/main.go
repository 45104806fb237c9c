// Command bench measures Weir beside Kafka Streams, Flink and a stateless copy, all exactly-once,
// on one Kafka broker. It needs Linux, and runs from the repository's root once scripts/bench.sh
// has built the contenders.
//
// A run starts one contender on fresh topics, measures it, and checks every output against a
// model. The suites measure:
//
//   - throughput: how fast it works off a backlog, on each of the workloads
//   - recovery: how soon it commits again after a failure
//   - memory: whether Weir keeps to its limit on a large state
//   - queries: how soon Weir answers for its state under load
//   - latency: how soon an input's output is committed, under load
//   - idle: what it does with no input
//   - startup: Weir's CPU time, start-up included, over the stateless copy's
//   - scale: what ten times the keys cost Weir, once its state exceeds its memory
//
// The suite called report runs nothing, and makes the tables and chart from files of results.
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
	"strconv"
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

	shuffle bool
	// warmUp and records, unless they are nil, replace each workload's own.
	warmUp, records *int
	// size is a percentage.
	size, runs int

	// These are the throughput suite's.
	workloads      []workload
	results, chart string

	recovery         recoverySettings
	memory           memorySettings
	queries, latency loadSettings
	idle             time.Duration
	scaleKeys        int
}

// among is those of some contenders that were chosen.
func (s settings) among(some []contender) []contender {
	return slices.DeleteFunc(slices.Clone(some), func(c contender) bool {
		return !slices.ContainsFunc(s.contenders, func(chosen contender) bool { return chosen.name == c.name })
	})
}

type suite struct {
	name string
	run  func(context.Context, settings) error
}

var suites = []suite{
	{"throughput", throughputSuite}, {"recovery", recoverySuite}, {"memory", memorySuite}, {"queries", queriesSuite},
	{"latency", latencySuite}, {"idle", idleSuite}, {"startup", startUpSuite}, {"scale", scaleSuite}, {"report", reportSuite},
}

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
		if err = errors.Join(err, suite.run(ctx, s)); ctx.Err() != nil {
			break
		}
	}
	return err
}

func parseFlags() (settings, error) {
	s := settings{brokers: cmp.Or(os.Getenv("WEIR_TEST_BROKERS"), "127.0.0.1:9092")}
	listFlag(&s.suites, "suites", suites[:2], suites)
	listFlag(&s.contenders, "contenders", contenders, contenders)
	flag.StringVar(&s.weirMemory, "weir-memory", "1GiB", "Weir's memory limit beside the peers, which always have 1 GiB")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the input")
	flag.BoolVar(&s.shuffle, "shuffle-fields", false, "put the fields of the input's JSON in an order that depends on the seed")
	flag.StringVar(&s.compression, "compression", "none", "compression of every producer: none, lz4, snappy or zstd")
	flag.DurationVar(&s.timeout, "timeout", 30*time.Minute, "time after which one contender's run fails")
	flag.DurationVar(&s.sessionTimeout, "session-timeout", 10*time.Second, "session timeout of Weir and Kafka Streams")
	flag.DurationVar(&s.transactionTimeout, "transaction-timeout", 10*time.Second, "transaction timeout of Weir and Kafka Streams")

	listFlag(&s.workloads, "workloads", workloads, workloads)
	flag.IntVar(&s.runs, "runs", 3, "throughput, startup and scale: runs of each contender on each workload; the tables give medians")
	countFlag(&s.warmUp, "warmup", 0, "records before the measurement")
	countFlag(&s.records, "records", 1, "records to measure")
	flag.IntVar(&s.size, "size", 100, "throughput: records to measure, as a percentage of each workload's own number")
	flag.StringVar(&s.results, "results", "bin/results.jsonl", "throughput: the file that each run is added to; report: the files to read, separated by commas")
	flag.StringVar(&s.chart, "chart", "", "throughput and report: a file for an SVG chart of the ratios")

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

	for name, load := range map[string]*loadSettings{"queries": &s.queries, "latency": &s.latency} {
		flag.IntVar(&load.percent, name+"-load", 50, "the input's rate, as a percentage of what the contender did on a backlog")
		flag.DurationVar(&load.duration, name+"-duration", 10*time.Second, "time for which that input lasts")
	}
	flag.DurationVar(&s.idle, "idle-duration", 10*time.Second, "time for which an idle contender settles, and then is watched")
	flag.IntVar(&s.scaleKeys, "scale-keys", 2_000_000, "keys in the smaller state, of about 100 bytes each")
	flag.Parse()
	return s, s.validate()
}

func (s settings) validate() error {
	_, err := compression.Codec(s.compression)
	flag.VisitAll(func(f *flag.Flag) {
		// Every count and time must be positive.
		text := f.Value.String()
		if strings.HasPrefix(text, "-") || (text == "0" || text == "0s") && f.Name != "seed" {
			err = errors.Join(err, fmt.Errorf("-%s cannot be %s", f.Name, text))
		}
	})
	return err
}

// countFlag defines a flag that replaces one of each workload's sizes.
func countFlag(count **int, name string, least int, usage string) {
	flag.Func(name, usage+" (default: the workload's own)", func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return fmt.Errorf("want a whole number, at least %d", least)
		}
		*count = &n
		return nil
	})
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
