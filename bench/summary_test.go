package main

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"
)

func TestReportFromSeveralFiles(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")}
	for i, r := range []result{
		{Workload: "list", Contender: "weir-go", PerCPUSecond: 700},
		{Workload: "list", Contender: "weir-go", PerCPUSecond: 900},
		{Workload: "list", Contender: "kafka-streams", PerCPUSecond: 100},
		{Workload: "list", Contender: "flink-rocksdb", PerCPUSecond: 200},
		{Workload: "list", Contender: "flink-heap", PerCPUSecond: 400},
		{Workload: "map", Contender: "weir-go", PerCPUSecond: 200},
		{Workload: "map", Contender: "kafka-streams", PerCPUSecond: 100},
		{Workload: "map", Contender: "flink-rocksdb", PerCPUSecond: 200},
		{Workload: "map", Contender: "flink-heap", Failure: "out of memory"},
	} {
		r.PerSecond = r.PerCPUSecond
		if err := r.appendTo(paths[i%2]); err != nil {
			t.Fatal(err)
		}
	}
	all, err := readResults(paths)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{
		"| list | 800 | – | 100 | 200 | 400 | 8.0 / – | 4.0 / – | 2.0 / – | 2.0 / – |",
		"| map | 200 | – | 100 | 200 | failed | 2.0 / – | 1.0 / – | – / – | – / – |",
		"| Geometric mean |  |  |  |  |  | 4.0 / – | 2.0 / – | 2.0 / – | 2.0 / – |",
	} {
		if !strings.Contains(all.summary(), row) {
			t.Errorf("there is no row %s in\n%s", row, all.summary())
		}
	}
	if err := xml.Unmarshal([]byte(all.chart()), new(struct{})); err != nil || !strings.Contains(all.chart(), ">8.0<") {
		t.Errorf("the chart is wrong (%v):\n%s", err, all.chart())
	}
}
