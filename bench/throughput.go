package main

import (
	"context"
	"errors"
	"fmt"
	"log"
)

// A JVM throws compiled code away when it first meets a path, such as going idle or waking.
// Warming up in several backlogs gets that over before the measured one.
const warmUpBacklogs = 3

// throughputSuite lets the contenders take turns, so that a slow spell of the machine falls on them all.
func throughputSuite(ctx context.Context, s settings) error {
	var all results
	var failures error
	for _, w := range s.workloads {
		w.records = w.records * s.size / 100
		for range s.runs {
			for _, c := range s.contenders {
				if !w.admits(c) {
					continue
				}
				r := newRun(s, w, c)
				m, err := execute(ctx, r, measureThroughput)
				if ctx.Err() != nil {
					return errors.Join(err, ctx.Err())
				}
				if err != nil {
					log.Print(err)
					failures = errors.Join(failures, fmt.Errorf("%s failed on %s", c, w))
				}
				all = append(all, newResult(r, m, err))
				if err := all[len(all)-1].appendTo(s.results); err != nil {
					return err
				}
			}
		}
	}
	return errors.Join(failures, all.report(s.chart))
}

// measureThroughput feeds the contender its warm-up, and then the backlog that counts.
func measureThroughput(ctx context.Context, r *run) (measurement, error) {
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return measurement{}, err
	}
	return r.flatOut(ctx, p)
}

func (r *run) flatOut(ctx context.Context, p *process) (measurement, error) {
	parts := min(warmUpBacklogs, r.workload.warmUp)
	for i := range parts {
		m, err := r.workOff(ctx, p, r.workload.warmUp*(i+1)/parts-r.kafka.written)
		if err != nil {
			return m, fmt.Errorf("warm up: %w", err)
		}
		log.Printf("  warm-up:  %s", m)
	}
	m, err := r.workOff(ctx, p, r.workload.records)
	if err != nil {
		return m, fmt.Errorf("measure: %w", err)
	}
	log.Printf("  measured: %s", m)
	return m, nil
}
