package main

import (
	"context"
	"fmt"
	"log"
	"slices"
)

// A JVM throws compiled code away when it first meets a path, such as going idle or waking.
// Warming up in several backlogs gets that over before the measured one.
const warmUpBacklogs = 3

// A row is one contender's runs on one workload.
type row struct {
	contender contender
	runs      []measurement
}

// throughputSuite lets the contenders take turns, so that a slow spell of the machine falls on them all.
func throughputSuite(ctx context.Context, s settings) error {
	for _, w := range s.workloads {
		rows := make([]row, len(s.contenders))
		for turn := range s.runs {
			for i, c := range s.contenders {
				log.Printf("%s on %s, run %d of %d", c, w, turn+1, s.runs)
				m, err := execute(ctx, newRun(s, w, c), measureThroughput)
				if err != nil {
					return err
				}
				rows[i] = row{c, append(rows[i].runs, m)}
			}
		}
		fmt.Println(throughputReport(s, w, rows))
	}
	return nil
}

// measureThroughput feeds the contender its warm-up, and then the backlog that counts.
func measureThroughput(ctx context.Context, r *run) (measurement, error) {
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return measurement{}, err
	}
	parts := min(warmUpBacklogs, r.warmUp)
	for i := range parts {
		m, err := r.workOff(ctx, p, r.warmUp*(i+1)/parts-r.kafka.written)
		if err != nil {
			return m, fmt.Errorf("warm up: %w", err)
		}
		log.Printf("  warm-up:  %s", m)
	}
	m, err := r.workOff(ctx, p, r.records)
	if err != nil {
		return m, fmt.Errorf("measure: %w", err)
	}
	log.Printf("  measured: %s", m)
	return m, nil
}

func throughputReport(s settings, w workload, rows []row) string {
	peers := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.contender.role != peer })
	t := table{{"Contender", "Records per CPU-second", "Range", "Records per second", "Peak RSS, MiB", "ms per commit"}}
	for _, p := range peers {
		t[0] = append(t[0], "× "+p.contender.title)
	}
	for _, r := range rows {
		rate, rates := median(r.runs, measurement.perCPUSecond), sorted(r.runs, measurement.perCPUSecond)
		cells := []string{
			r.contender.title,
			grouped(rate),
			grouped(rates[0]) + "–" + grouped(rates[len(rates)-1]),
			grouped(median(r.runs, measurement.perSecond)),
			grouped(median(r.runs, measurement.peakMiB)),
			grouped(median(r.runs, measurement.commitMillis)),
		}
		for _, p := range peers {
			ratio := ""
			if r.contender.role == product {
				ratio = fmt.Sprintf("%.2f", rate/median(p.runs, measurement.perCPUSecond))
			}
			cells = append(cells, ratio)
		}
		t = append(t, cells)
	}
	return fmt.Sprintf("%s%s records after a warm-up of %s; compression %s; seed %d; runs: %d. "+
		"Figures are medians, and ratios are of records per CPU-second.\n\n%s",
		heading(w), grouped(s.records), grouped(s.warmUp), s.compression, s.seed, s.runs, t)
}
