package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A comparison is the ratio of Weir's figure to the best of some others'.
type comparison struct {
	title  string
	figure figure
	others []contender
	// target is the least that the ratio should be.
	target float64
}

var comparisons = []comparison{
	{"Kafka Streams", perCPUSecond, []contender{kafkaStreams}, 3},
	{"Flink on RocksDB", perCPUSecond, []contender{flinkRocksDB}, 3},
	{"the best peer", perCPUSecond, peers, 2},
	{"the best peer, in wall time", perSecond, peers, 2},
}

// ratio is 0 if a figure is missing. The best of only some of the others would flatter Weir.
func (all results) ratio(c comparison, w workload, weir contender) float64 {
	best := 0.0
	for _, other := range c.others {
		theirs := all.of(w, other).median(c.figure)
		if theirs == 0 && w.admits(other) {
			return 0
		}
		best = max(best, theirs)
	}
	return all.of(w, weir).median(c.figure) / best
}

// meanRatio is the geometric mean, over the workloads that have a ratio.
func (all results) meanRatio(c comparison, weir contender) float64 {
	var logs, n float64
	for _, w := range all.workloads() {
		if ratio := all.ratio(c, w, weir); ratio > 0 {
			logs, n = logs+math.Log(ratio), n+1
		}
	}
	if n == 0 {
		return 0
	}
	return math.Exp(logs / n)
}

const noFigure, failedCell = "–", "failed"

func (all results) cell(f figure) string {
	if all.failed() {
		return failedCell
	}
	if all.median(f) == 0 {
		return noFigure
	}
	return grouped(all.median(f))
}

func ratioCell(ratio float64) string {
	if ratio == 0 {
		return noFigure
	}
	return fmt.Sprintf("%.1f", ratio)
}

// slashed puts a figure of each contender in one cell.
func slashed(contenders []contender, cell func(contender) string) string {
	cells := make([]string, len(contenders))
	for i, c := range contenders {
		cells[i] = cell(c)
	}
	return strings.Join(cells, " / ")
}

func (all results) summary() string {
	compared := slices.Concat(products, peers)
	header, means := []string{"Workload"}, []string{"Geometric mean"}
	for _, c := range compared {
		header, means = append(header, c.title), append(means, "")
	}
	for _, c := range comparisons {
		header = append(header, "× "+c.title)
		means = append(means, slashed(products, func(weir contender) string { return ratioCell(all.meanRatio(c, weir)) }))
	}
	t := table{append(header, "Peak RSS, MiB")}
	for _, w := range all.workloads() {
		row := []string{w.name}
		for _, c := range compared {
			row = append(row, all.of(w, c).cell(perCPUSecond))
		}
		for _, c := range comparisons {
			row = append(row, slashed(products, func(weir contender) string { return ratioCell(all.ratio(c, w, weir)) }))
		}
		t = append(t, append(row, slashed(compared, func(c contender) string { return all.of(w, c).cell(peakMiB) })))
	}
	return "### Summary\n\nMedians of records per CPU-second. Ratios are the Go API's and then the pipeline's, " +
		"and RSS is in the order of the columns.\n\n" + append(t, append(means, "")).String()
}

// details has what the summary leaves out.
func (all results) details() string {
	t := table{{"Workload and contender", "Runs", "Records per CPU-second", "Range", "Records per second", "ms per commit"}}
	for _, w := range all.workloads() {
		for _, c := range contenders {
			if runs := all.of(w, c); len(runs) > 0 {
				rates := sorted(runs, perCPUSecond)
				t = append(t, []string{
					w.name + ", " + c.title, grouped(len(runs)), runs.cell(perCPUSecond),
					grouped(rates[0]) + "–" + grouped(rates[len(rates)-1]), runs.cell(perSecond), runs.cell(commitMillis),
				})
			}
		}
	}
	return "### Throughput\n\n" + t.String()
}
