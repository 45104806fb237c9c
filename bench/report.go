package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table is a header and then its rows. The first column names the row, and the others are figures.
type table [][]string

// String is the table in Markdown.
func (t table) String() string {
	var text strings.Builder
	for i, cells := range t {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "|---|%s\n", strings.Repeat("--:|", len(cells)-1))
		}
	}
	return text.String()
}

func heading(w workload) string {
	return fmt.Sprintf("### %s: %s keys, %d partitions\n\n", w, grouped(w.in.keys), w.partitions)
}

func sorted[T any](runs []T, figure func(T) float64) []float64 {
	figures := make([]float64, len(runs))
	for i, run := range runs {
		figures[i] = figure(run)
	}
	slices.Sort(figures)
	return figures
}

func median[T any](runs []T, figure func(T) float64) float64 {
	figures := sorted(runs, figure)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// percentile is in milliseconds, of times in ascending order.
func percentile(times []time.Duration, percent int) string {
	return fmt.Sprintf("%.2f", 1000*times[min(len(times)*percent/100, len(times)-1)].Seconds())
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// grouped rounds x to a whole number, with commas between thousands.
func grouped[N int | float64](x N) string {
	digits := strconv.FormatFloat(float64(x), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
