package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A recoveryResult is one contender's outcomes, by scenario.
type recoveryResult struct {
	contender contender
	outcomes  map[string][]outcome
}

func (o outcome) firstSeconds() float64 { return o.first.Seconds() }
func (o outcome) everySeconds() float64 { return o.every.Seconds() }

func recoveryReport(s settings, w workload, results []recoveryResult) string {
	var peers map[string][]outcome
	if i := slices.IndexFunc(results, func(r recoveryResult) bool { return r.contender.role == peer }); i >= 0 {
		peers = results[i].outcomes
	}
	seconds := func(figure float64) string {
		if figure == 0 {
			return ""
		}
		return fmt.Sprintf("%.2f", figure)
	}

	t := table{{"Scenario", "Contender", "First task, s", "Every partition, s", "Slowest, s", "× Kafka Streams", "In the slowest run"}}
	for _, sc := range s.recovery.scenarios {
		for _, r := range results {
			runs := r.outcomes[sc.name]
			if len(runs) == 0 {
				continue
			}
			every, ratio := median(runs, outcome.everySeconds), ""
			if versus := peers[cmp.Or(sc.versus, sc.name)]; r.contender.role == product && len(versus) > 0 {
				ratio = fmt.Sprintf("%.1f", median(versus, outcome.everySeconds)/every)
			}
			slowest := slices.MaxFunc(runs, func(a, b outcome) int { return cmp.Compare(a.every, b.every) })
			t = append(t, []string{
				sc.title, r.contender.title, seconds(median(runs, outcome.firstSeconds)), seconds(every),
				seconds(slowest.everySeconds()), ratio, slowest.remark,
			})
		}
	}
	return fmt.Sprintf("%s%s records a second; snapshots every %v; session timeout %v; transaction timeout %v; compression %s; "+
		"seed %d; runs: %d. Figures are medians of the time until a read_committed reader gets a new output: from the start "+
		"of the process, or in a failover from when the group notices. For an added instance, they are of the longest wait "+
		"on any partition. Ratios are of \"every partition\"; with snapshots, to Kafka Streams' restore without.\n\n%s",
		heading(w), grouped(s.recovery.rate), s.recovery.snapshotInterval, s.sessionTimeout, s.transactionTimeout,
		s.compression, s.seed, s.recovery.runs, t)
}
