package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A result is one run of the throughput suite, and one line of a file of results.
type result struct {
	Time        time.Time `json:"time"`
	Workload    string    `json:"workload"`
	Contender   string    `json:"contender"`
	Seed        uint64    `json:"seed"`
	Shuffled    bool      `json:"shuffled"`
	Compression string    `json:"compression"`
	WarmUp      int       `json:"warm_up"`
	Records     int       `json:"records"`

	PerCPUSecond float64 `json:"per_cpu_second,omitempty"`
	PerSecond    float64 `json:"per_second,omitempty"`
	PeakMiB      float64 `json:"peak_mib,omitempty"`
	CommitMillis float64 `json:"commit_ms,omitempty"`
	Failure      string  `json:"failure,omitempty"`
}

func newResult(r *run, m measurement, failure error) result {
	res := result{
		Time: time.Now().UTC().Truncate(time.Second), Workload: r.workload.name, Contender: r.contender.name,
		Seed: r.seed, Shuffled: r.shuffle, Compression: r.compression, WarmUp: r.workload.warmUp, Records: r.workload.records,
	}
	if failure != nil {
		res.Failure, _, _ = strings.Cut(failure.Error(), "\n")
	} else {
		res.PerCPUSecond, res.PerSecond, res.PeakMiB, res.CommitMillis = m.perCPUSecond(), m.perSecond(), m.peakMiB(), m.commitMillis()
	}
	return res
}

func (r result) appendTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

type results []result

func readResults(paths []string) (all results, _ error) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			var r result
			if err := json.Unmarshal([]byte(line), &r); err != nil {
				return nil, fmt.Errorf("read %s: %w", path, err)
			}
			all = append(all, r)
		}
	}
	return all, nil
}

// reportSuite runs nothing, and reports on the results of earlier runs.
func reportSuite(_ context.Context, s settings) error {
	all, err := readResults(strings.Split(s.results, ","))
	if err != nil {
		return err
	}
	return all.report(s.chart)
}

func (all results) report(chart string) error {
	fmt.Printf("%s\n%s\n", all.details(), all.summary())
	if chart == "" {
		return nil
	}
	return os.WriteFile(chart, []byte(all.chart()), 0o644)
}

// workloads are those that have results, in the order of their table.
func (all results) workloads() []workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
		return !slices.ContainsFunc(all, func(r result) bool { return r.Workload == w.name })
	})
}

func (all results) of(w workload, c contender) results {
	return slices.DeleteFunc(slices.Clone(all), func(r result) bool { return r.Workload != w.name || r.Contender != c.name })
}

func (all results) failed() bool {
	return slices.ContainsFunc(all, func(r result) bool { return r.Failure != "" })
}

// A figure is one of a result's measures.
type figure func(result) float64

func perCPUSecond(r result) float64 { return r.PerCPUSecond }
func perSecond(r result) float64    { return r.PerSecond }
func peakMiB(r result) float64      { return r.PeakMiB }
func commitMillis(r result) float64 { return r.CommitMillis }

// median is 0 if there are no runs, or if any failed.
func (all results) median(f figure) float64 {
	if len(all) == 0 || all.failed() {
		return 0
	}
	return median(all, f)
}
