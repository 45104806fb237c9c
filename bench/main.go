// Command bench measures Weir beside Kafka Streams, Flink and a stateless copy, all exactly-once,
// on one Kafka broker. It needs Linux, and runs from the repository's root once scripts/bench.sh
// has built the contenders.
//
// A run starts one contender on fresh topics, warms it up, measures how it works off a backlog,
// and then checks every output against a model. Progress goes to standard error, and a Markdown
// table for each workload to standard output.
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
	brokers     string
	compression string
	memory      string
	seed        uint64
	warmUp      int
	records     int
	runs        int
	timeout     time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	if err := bench(); err != nil {
		log.Fatal(err)
	}
}

func bench() error {
	s := settings{brokers: cmp.Or(os.Getenv("WEIR_TEST_BROKERS"), "127.0.0.1:9092")}
	workloadNames := flag.String("workloads", names(workloads[:2]), "workloads to run, separated by commas, of "+names(workloads))
	contenderNames := flag.String("contenders", names(contenders), "contenders to run, separated by commas")
	flag.IntVar(&s.runs, "runs", 3, "runs of each contender on each workload; the tables give medians")
	flag.IntVar(&s.warmUp, "warmup", 3_000_000, "records before the measurement")
	flag.IntVar(&s.records, "records", 3_000_000, "records to measure")
	flag.StringVar(&s.memory, "weir-memory", "1GiB", "Weir's memory limit; the peers always have 1 GiB")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the input")
	flag.StringVar(&s.compression, "compression", "none", "compression of every producer: none, lz4, snappy or zstd")
	flag.DurationVar(&s.timeout, "timeout", 10*time.Minute, "time after which a run fails")
	flag.Parse()

	chosenWorkloads, workloadErr := choose(workloads, *workloadNames)
	chosenContenders, contenderErr := choose(contenders, *contenderNames)
	if err := errors.Join(workloadErr, contenderErr, s.validate()); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, w := range chosenWorkloads {
		rows, err := compare(ctx, s, w, chosenContenders)
		if err != nil {
			return err
		}
		fmt.Println(report(s, w, rows))
	}
	return nil
}

func (s settings) validate() error {
	if s.runs < 1 || s.records < 1 || s.warmUp < 0 {
		return errors.New("-runs and -records must be positive, and -warmup must not be negative")
	}
	_, err := compression.Codec(s.compression)
	return err
}

// compare lets the contenders take turns, so that a slow spell of the machine falls on them all.
func compare(ctx context.Context, s settings, w workload, chosen []contender) ([]row, error) {
	rows := make([]row, len(chosen))
	for turn := range s.runs {
		for i, c := range chosen {
			log.Printf("%s on %s, run %d of %d", c, w, turn+1, s.runs)
			m, err := newRun(s, w, c).execute(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", c, w, err)
			}
			rows[i] = row{c, append(rows[i].runs, m)}
		}
	}
	return rows, nil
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
