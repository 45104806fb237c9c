package main

import (
	"fmt"
	"strings"
)

// The chart's measures, in pixels.
const (
	labelWidth, panelWidth, longestBar = 110, 250, 200
	chartTop, rowHeight, barHeight     = 56, 28, 11
)

var barColours = []string{"#0072b2", "#e69f00"}

// chart is an SVG of the ratios of records per CPU-second, with a panel for each comparison.
func (all results) chart() string {
	panels, rows := comparisons[:3], all.workloads()
	longest := 0.0
	for _, c := range panels {
		longest = max(longest, c.target)
		for _, w := range rows {
			for _, weir := range products {
				longest = max(longest, all.ratio(c, w, weir))
			}
		}
	}
	scale, bottom := longestBar/longest, chartTop+len(rows)*rowHeight

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	text := func(x float64, y int, words string) { draw(`<text x="%.0f" y="%d">%s</text>`, x, y, words) }
	bar := func(x float64, y int, length float64, product int, label string) {
		draw(`<rect x="%.0f" y="%d" width="%.1f" height="%d" fill="%s"/>`, x, y, length, barHeight, barColours[product])
		text(x+length+4, y+barHeight-1, label)
	}
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="11">`, labelWidth+len(panels)*panelWidth, bottom+8)
	draw(`<title>Weir's records per CPU-second, as a multiple of each peer's</title>`)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	for i, weir := range products {
		bar(float64(labelWidth+i*panelWidth/2), 8, barHeight, i, weir.title)
	}
	text(labelWidth+panelWidth, 7+barHeight, "Records per CPU-second. The solid line is parity, and the dashed one the target.")
	for row, w := range rows {
		text(8, chartTop+row*rowHeight+barHeight+4, w.name)
	}
	for panel, c := range panels {
		left := float64(labelWidth + panel*panelWidth)
		text(left, chartTop-12, "× "+c.title)
		draw(`<path d="M%.1f %dV%d" stroke="#999"/>`, left+scale, chartTop-4, bottom)
		draw(`<path d="M%.1f %dV%d" stroke="#999" stroke-dasharray="4"/>`, left+c.target*scale, chartTop-4, bottom)
		for row, w := range rows {
			for i, weir := range products {
				if ratio := all.ratio(c, w, weir); ratio > 0 {
					bar(left, chartTop+row*rowHeight+i*barHeight, ratio*scale, i, ratioCell(ratio))
				}
			}
		}
	}
	draw(`</svg>`)
	return svg.String()
}
