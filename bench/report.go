package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A row is one contender's runs on one workload.
type row struct {
	contender contender
	runs      []measurement
}

func (m measurement) perCPUSecond() float64 { return float64(m.records) / m.cpu.Seconds() }
func (m measurement) perSecond() float64    { return float64(m.records) / m.wall.Seconds() }
func (m measurement) peakMiB() float64      { return float64(m.peakRSS) / (1 << 20) }

// commitMillis is the commit interval that the contender kept to in fact. One that commits less
// often than it was told to saves work by it.
func (m measurement) commitMillis() float64 { return 1000 * m.wall.Seconds() / m.commits }

func (m measurement) String() string {
	return fmt.Sprintf("%s records per CPU-second, %s per second, %.0f ms per commit, %.0f MiB",
		grouped(m.perCPUSecond()), grouped(m.perSecond()), m.commitMillis(), m.peakMiB())
}

func (r row) sorted(figure func(measurement) float64) []float64 {
	figures := make([]float64, len(r.runs))
	for i, m := range r.runs {
		figures[i] = figure(m)
	}
	slices.Sort(figures)
	return figures
}

func (r row) median(figure func(measurement) float64) float64 {
	figures := r.sorted(figure)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// report is a workload's results in Markdown.
func report(s settings, w workload, rows []row) string {
	peers := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.contender.role != peer })
	header := []string{"Contender", "Records per CPU-second", "Range", "Records per second", "Peak RSS, MiB", "ms per commit", "Slowest restart, s"}
	for _, p := range peers {
		header = append(header, "× "+p.contender.title)
	}

	lines := []string{
		fmt.Sprintf("### %s: %s keys, %d partitions\n", w, grouped(float64(w.keys)), w.partitions),
		fmt.Sprintf("%s records after a warm-up of %s; compression %s; seed %d; runs: %d. "+
			"Figures are medians, and ratios are of records per CPU-second.\n",
			grouped(float64(s.records)), grouped(float64(s.warmUp)), s.compression, s.seed, s.runs),
		tableLine(header),
		"|---|" + strings.Repeat("--:|", len(header)-1),
	}
	for _, r := range rows {
		rate, rates := r.median(measurement.perCPUSecond), r.sorted(measurement.perCPUSecond)
		cells := []string{
			r.contender.title,
			grouped(rate),
			grouped(rates[0]) + "–" + grouped(rates[len(rates)-1]),
			grouped(r.median(measurement.perSecond)),
			grouped(r.median(measurement.peakMiB)),
			grouped(r.median(measurement.commitMillis)),
			"",
		}
		if slowest := slices.Max(r.sorted(func(m measurement) float64 { return m.restart.Seconds() })); slowest > 0 {
			cells[len(cells)-1] = fmt.Sprintf("%.2f", slowest)
		}
		for _, p := range peers {
			ratio := ""
			if r.contender.role == product {
				ratio = fmt.Sprintf("%.2f", rate/p.median(measurement.perCPUSecond))
			}
			cells = append(cells, ratio)
		}
		lines = append(lines, tableLine(cells))
	}
	return strings.Join(lines, "\n") + "\n"
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

// grouped rounds x to a whole number, with commas between thousands.
func grouped(x float64) string {
	digits := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
