package main

import (
	"math/rand/v2"
	"strconv"
)

// A workload is a job and the shape of its input.
type workload struct {
	name       string
	keys       int
	partitions int
	// pipeline is the job as the steps of a Weir pipeline.
	pipeline string
	model    func(input) model
	// tuning holds, by contender, the settings that suit this workload better than its usual ones.
	tuning map[string]string
}

var workloads = []workload{
	{name: "totals-10k", keys: 10_000, partitions: 6, pipeline: totalsPipeline, model: newTotalsModel},
	{name: "totals-1m", keys: 1_000_000, partitions: 6, pipeline: totalsPipeline, model: newTotalsModel, tuning: manyKeys},
	{name: "totals-wide", keys: 10_000_000, partitions: 64, pipeline: totalsPipeline, model: newTotalsModel, tuning: manyKeys},
}

// When few keys come twice between commits, Kafka Streams' cache costs more than it saves, and
// Flink does better to log its changes than to snapshot its state at every checkpoint.
var manyKeys = map[string]string{
	"kafka-streams": "statestore.cache.max.bytes=0",
	"flink-rocksdb": "state.changelog.enabled=true",
	"flink-heap":    "state.changelog.enabled=true",
}

const totalsPipeline = `
  - aggregate:
      name: totals
      fields:
        count: count()
        sum: sum(value.n)
  - map: '{"id": value.id, "count": totals.count, "sum": totals.sum}'
`

func (w workload) String() string { return w.name }

// input is an endless series of events. Each depends only on the seed and its ID, so the checker
// can make any of them again.
type input struct {
	seed uint64
	keys int
}

type event struct {
	id, key, n int
	note       uint64
}

func (in input) event(id int) event {
	var source rand.PCG
	source.Seed(in.seed, uint64(id))
	return event{
		id:   id,
		key:  int(source.Uint64() % uint64(in.keys)),
		n:    int(source.Uint64() % 100),
		note: source.Uint64(),
	}
}

func (e event) appendKey(b []byte) []byte {
	b = append(b, 'k')
	for place := 1_000_000; place > max(e.key, 1); place /= 10 {
		b = append(b, '0')
	}
	return strconv.AppendInt(b, int64(e.key), 10)
}

// appendValue appends about 100 bytes of JSON.
func (e event) appendValue(b []byte) []byte {
	const firstMilli = 1767225600000
	b = strconv.AppendInt(append(b, `{"id":`...), int64(e.id), 10)
	b = e.appendKey(append(b, `,"shop":"`...))
	b = strconv.AppendInt(append(b, `","n":`...), int64(e.n), 10)
	b = strconv.AppendInt(append(b, `,"ts":`...), firstMilli+int64(e.id), 10)
	b = strconv.AppendUint(append(b, `,"note":"paid by card, receipt `...), e.note, 36)
	return append(b, `"}`...)
}
