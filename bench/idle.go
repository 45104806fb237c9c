package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// idleness is what a contender does with no input.
type idleness struct {
	cpu, wall    time.Duration
	transactions int
}

func idleSuite(ctx context.Context, s settings) error {
	w := wideTopic
	w.records = 10 * w.in.keys
	return compare(ctx, s, w, slices.Concat(products, peers), measureIdleness,
		[]string{"Idle CPU, % of a core", "Transactions"}, func(i idleness) []string {
			return []string{fmt.Sprintf("%.1f", 100*i.cpu.Seconds()/i.wall.Seconds()), grouped(i.transactions)}
		})
}

// measureIdleness gives every task some state, and lets the contender settle for as long as it then watches.
func measureIdleness(ctx context.Context, r *run) (idleness, error) {
	p, err := r.start(firstInstance, deployment{})
	if err != nil {
		return idleness{}, err
	}
	if _, err := r.workOff(ctx, p, r.workload.records); err != nil {
		return idleness{}, err
	}
	if _, err := r.watchIdle(ctx, p); err != nil {
		return idleness{}, err
	}
	return r.watchIdle(ctx, p)
}

func (r *run) watchIdle(ctx context.Context, p *process) (idleness, error) {
	before, err := takeSample(ctx, r.kafka, p)
	if err != nil {
		return idleness{}, err
	}
	seen := map[transaction]bool{}
	// The broker shows only each producer's last transaction, so it is asked more often than they can begin.
	err = r.await(ctx, "the time to pass", commitInterval/2, func() (bool, error) {
		latest, err := r.kafka.transactions(ctx)
		for _, t := range latest {
			if t.began >= before.time.UnixMilli() {
				seen[t] = true
			}
		}
		return time.Since(before.time) >= r.idle, err
	})
	after, sampleErr := takeSample(ctx, r.kafka, p)
	return idleness{after.cpu - before.cpu, after.time.Sub(before.time), len(seen)}, errors.Join(err, sampleErr)
}

type transaction struct {
	id    string
	began int64 // in milliseconds since 1970
}

// transactions has the last of each of the contender's producers.
func (k *kafka) transactions(ctx context.Context) (latest []transaction, _ error) {
	listed, err := k.admin.ListTransactions(ctx, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("list transactions: %w", err)
	}
	ids := slices.DeleteFunc(listed.TransactionalIDs(), func(id string) bool { return !strings.HasPrefix(id, k.run.app) })
	if len(ids) == 0 {
		return nil, errors.New("no transactional ID starts with the app's")
	}
	described, err := k.admin.DescribeTransactions(ctx, ids...)
	for id, t := range described {
		latest, err = append(latest, transaction{id, t.StartTimestamp}), errors.Join(err, t.Err)
	}
	return latest, err
}
