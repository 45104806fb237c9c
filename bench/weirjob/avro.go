package main

import (
	"os"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/topology"
)

func avroTotals() *topology.Topology {
	client := registry.FromEnv()
	orders := registry.Avro[order](client, registry.Schema{Text: os.Getenv("BENCH_INPUT_SCHEMA"), Subject: input + "-value"})
	results := registry.Avro[result](client, registry.Schema{Text: os.Getenv("BENCH_OUTPUT_SCHEMA"), Subject: output + "-value", Sink: true})
	t := topology.New("bench")
	topology.Process(topology.Source(t, topology.NewTopic(input, codec.String, orders)), "totals", countAndSum).
		Sink(topology.NewTopic(output, codec.String, results))
	return t
}
