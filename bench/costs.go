package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// This file holds the suites that give one cost for each record as a multiple of another.

// startUpSuite compares Weir with the stateless copy, from the start of each process.
func startUpSuite(ctx context.Context, s settings) (err error) {
	for _, w := range []workload{fewKeys, manyKeys} {
		w.records = 3_000_000
		var pairs [][2]entrant
		for _, c := range s.among(products) {
			pairs = append(pairs, [2]entrant{{w, c}, {w, statelessCopy}})
		}
		err = errors.Join(err, compareCosts(ctx, s, "From start-up, on "+w.name, "The copy's", pairs, measureFromStart))
	}
	return err
}

// measureFromStart starts the contender on a backlog that is already there.
func measureFromStart(ctx context.Context, r *run) (measurement, error) {
	outputs, err := r.kafka.writeBacklog(ctx, r.workload.records)
	if err != nil {
		return measurement{}, err
	}
	if err := r.kafka.releaseBacklog(ctx); err != nil {
		return measurement{}, err
	}
	began := time.Now()
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return measurement{}, err
	}
	end, err := awaitOutput(ctx, r.kafka, p, int64(outputs))
	return measurement{records: r.workload.records, cpu: end.cpu, wall: end.time.Sub(began)}, err
}

// scaleSuite compares a state that is just beyond Weir's memory limit with one ten times as large.
func scaleSuite(ctx context.Context, s settings) error {
	s.warmUp = nil // it fills the state
	sized := func(keys int) workload {
		in := input{keys: keys, fills: true, noteBytes: 76}
		return workload{name: grouped(keys) + " keys", job: notesJob, in: in, partitions: 6, warmUp: keys + keys/10, records: 1_000_000, memoryMiB: 192}
	}
	large, small := sized(10*s.scaleKeys), sized(s.scaleKeys)
	var pairs [][2]entrant
	for _, c := range s.among(products) {
		pairs = append(pairs, [2]entrant{{large, c}, {small, c}})
	}
	return compareCosts(ctx, s, "On "+large.name+" of 100 bytes, in 192 MiB", "On "+small.name, pairs, measureThroughput)
}

// An entrant is a contender on a workload.
type entrant struct {
	workload  workload
	contender contender
}

// compareCosts runs the two of each pair by turns, and gives the first's CPU time over the second's.
func compareCosts(ctx context.Context, s settings, title, second string, pairs [][2]entrant, measure func(context.Context, *run) (measurement, error)) error {
	t := table{{"Contender", "CPU ns per record", second, "Ratio"}}
	var failures error
	for _, pair := range pairs {
		var runs [2][]measurement
		var err error
		for turn := 0; turn < 2*s.runs && err == nil; turn++ {
			var m measurement
			m, err = execute(ctx, newRun(s, pair[turn%2].workload, pair[turn%2].contender), measure)
			runs[turn%2] = append(runs[turn%2], m)
		}
		cells := slices.Repeat([]string{failedCell}, 3)
		if failures = errors.Join(failures, err); err == nil {
			a, b := 1e9/median(runs[0], measurement.perCPUSecond), 1e9/median(runs[1], measurement.perCPUSecond)
			cells = []string{grouped(a), grouped(b), fmt.Sprintf("%.2f", a/b)}
		}
		t = append(t, append([]string{pair[0].contender.title}, cells...))
	}
	fmt.Printf("### %s\n\n%s\n", title, t)
	return failures
}
