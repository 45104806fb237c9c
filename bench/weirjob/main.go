// Command weirjob has the benchmark's jobs, written with Weir's Go API. BENCH_JOB names one.
package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/processor"
	"github.com/weir/weir/topology"
)

var input, output = os.Getenv("BENCH_INPUT"), os.Getenv("BENCH_OUTPUT")

func main() { processor.MainFunc(job) }

func job() (*topology.Topology, error) {
	switch name := os.Getenv("BENCH_JOB"); name {
	case "totals":
		return process("totals", jsonTopic[order](input), countAndSum), nil
	case "avro":
		return avroTotals(), nil
	case "notes":
		return process("totals", jsonTopic[notedOrder](input), keepNote), nil
	case "padding":
		size, err := strconv.Atoi(os.Getenv("BENCH_PADDING"))
		if err != nil {
			return nil, fmt.Errorf("BENCH_PADDING: %w", err)
		}
		return process("totals", jsonTopic[order](input), keepPadding(size)), nil
	case "dedupe":
		return process(name, jsonTopic[identity](input), dedupe), nil
	case "list":
		return process(name, jsonTopic[order](input), appendToList), nil
	case "map":
		return process(name, jsonTopic[order](input), countInMap), nil
	case "timers":
		return process(name, jsonTopic[timedOrder](input).TimeFrom(orderTime), setTimers), nil
	default:
		return nexmark.Job(name, input, output)
	}
}

func jsonTopic[V any](name string) topology.Topic[string, V] {
	return topology.NewTopic(name, codec.String, codec.JSON[V]())
}

func process[In, Out any](name string, in topology.Topic[string, In], setup func(*topology.Scope[string, Out]) topology.Handler[string, In]) *topology.Topology {
	t := topology.New("bench")
	topology.Process(topology.Source(t, in), name, setup).Sink(jsonTopic[Out](output))
	return t
}
