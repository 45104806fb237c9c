package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/examples/nexmark/batch"
)

const testInputs, testPartitions = 400, 6

type records = []kgo.Record

// A solution does a job as a contender would, from the bytes of its input.
type solution func(inputs []*kgo.Record) records

type testOrder struct{ ID, N, TS int }

// eachOrder solves a job on one key. An empty answer is no output.
func eachOrder(answer func(o testOrder, value []byte) string) solution {
	return func(inputs []*kgo.Record) (outputs records) {
		for _, r := range inputs {
			if value := answer(decode[testOrder](r.Value), r.Value); value != "" {
				outputs = append(outputs, kgo.Record{Key: r.Key, Value: []byte(value)})
			}
		}
		return outputs
	}
}

func decode[T any](value []byte) (v T) {
	if err := json.Unmarshal(value, &v); err != nil {
		panic(err)
	}
	return v
}

func solve(job string) solution {
	var count, sum int
	counts := map[int]int{}
	add := func(o testOrder, _ []byte) string {
		count, sum = count+1, sum+o.N
		// The order of the fields must not matter.
		return fmt.Sprintf(`{"sum":%d,"id":%d,"count":%d}`, sum, o.ID, count)
	}
	answers := map[string]func(testOrder, []byte) string{
		"totals": add,
		"copy":   func(_ testOrder, value []byte) string { return string(value) },
		"timers": func(o testOrder, _ []byte) string { return fmt.Sprintf(`{"due":%d}`, o.TS+60_000) },
		"dedupe": func(o testOrder, _ []byte) string {
			if counts[o.ID]++; counts[o.ID] > 1 {
				return ""
			}
			return fmt.Sprintf(`{"id":%d}`, o.ID)
		},
		"list": func(o testOrder, _ []byte) string {
			answer := add(o, nil)
			if o.N >= 5 {
				return ""
			}
			count, sum = 0, 0
			return answer
		},
		"map": func(o testOrder, _ []byte) string {
			counts[o.N]++
			return fmt.Sprintf(`{"id":%d,"count":%d}`, o.ID, counts[o.N])
		},
	}
	if answer, ok := answers[job]; ok {
		return eachOrder(answer)
	}
	return func(inputs []*kgo.Record) (outputs records) {
		var events []nexmark.Event
		for _, r := range inputs {
			events = append(events, decode[nexmark.Event](r.Value))
		}
		for _, result := range batch.Queries[job](events) {
			outputs = append(outputs, kgo.Record{Key: binary.BigEndian.AppendUint64(nil, uint64(result.Key)), Value: []byte(result.Value)})
		}
		return outputs
	}
}

// judge gives a job's script the right outputs, after a fault has changed them.
func judge(j job, fault func(records) records) error {
	// With one key, any two outputs have an order to keep.
	s := j.script(input{seed: 1, fields: shuffledOrder(1), keys: 1, repeats: j.name == dedupeJob.name})
	made := make([]*kgo.Record, testInputs)
	for id := range made {
		made[id] = s.record(id)
	}
	outputs := solve(j.name)(made)
	if want, _ := s.endBacklog(0, testInputs); want != len(outputs) {
		return fmt.Errorf("the script awaits %d outputs of %d", want, len(outputs))
	}
	a := audit{script: s, placer: newPlacer(), next: make(offsets, testPartitions)}
	for i := range outputs {
		outputs[i].Partition = int32(a.placer.Partition(&outputs[i], testPartitions))
	}
	for _, r := range fault(outputs) {
		if err := a.add(&r); err != nil {
			return err
		}
	}
	return s.finish(testInputs)
}

func rewrite(from, to string) func(records) records {
	return func(rs records) records {
		rs[0].Value = []byte(strings.Replace(string(rs[0].Value), from, to, 1))
		return rs
	}
}

func TestEachScriptFailsOnEachFault(t *testing.T) {
	faults := []struct {
		name  string
		apply func(records) records
		want  string
	}{
		{"lost first", func(rs records) records { return rs[1:] }, "lost"},
		{"lost last", func(rs records) records { return rs[:len(rs)-1] }, "lost output"},
		{"repeated", func(rs records) records { return slices.Insert(rs, 0, rs[0]) }, "repeated"},
		{"wrong key", func(rs records) records { rs[0].Key = []byte("otherkey"); return rs }, "wrong output"},
		{"wrong partition", func(rs records) records { rs[0].Partition++; return rs }, "want partition"},
		{"wrong first value", rewrite(`":`, `":1`), "wrong output"},
		{"wrong last value", rewrite(`}`, `1}`), "wrong output"},
		{"extra field", rewrite(`{`, `{"x":1,`), "wrong output"},
		{"not JSON", rewrite(`}`, ``), "wrong output"},
	}
	jobs := []job{totalsJob, copyJob, dedupeJob, listJob, mapJob, timersJob}
	for query := range nexmark.Queries {
		jobs = append(jobs, nexmarkJob(query))
	}
	for _, j := range jobs {
		if err := judge(j, slices.Clone); err != nil {
			t.Errorf("%s, right output: %v", j.name, err)
			continue
		}
		for _, fault := range faults {
			err := judge(j, fault.apply)
			if err == nil || !strings.Contains(err.Error(), fault.want) {
				t.Errorf("%s, %s: got %v, want an error with %q", j.name, fault.name, err, fault.want)
			}
		}
	}
}

func TestOutputsOfOneKeyKeepTheirOrder(t *testing.T) {
	for _, j := range []job{totalsJob, copyJob, dedupeJob, listJob, mapJob, timersJob} {
		err := judge(j, func(rs records) records { rs[0], rs[1] = rs[1], rs[0]; return rs })
		if err == nil || !strings.Contains(err.Error(), "out of order") {
			t.Errorf("%s: got %v", j.name, err)
		}
	}
}

func TestAnOutputNeedsAnInput(t *testing.T) {
	for _, id := range []int{-2, 9, testInputs} { // the tenth input is a repeat
		err := judge(dedupeJob, func(rs records) records {
			rs[len(rs)-1].Value = fmt.Appendf(nil, `{"id":%d}`, id)
			return rs
		})
		if err == nil || !strings.Contains(err.Error(), "no input has ID") {
			t.Errorf("ID %d: got %v", id, err)
		}
	}
}

func TestAvroOutputIsChecked(t *testing.T) {
	in := input{seed: 1, keys: 1, avro: true}
	first := in.event(0)
	right := binary.AppendVarint([]byte{0, 0, 0, 0, totalsSchemaID, 0, 2}, int64(first.n)) // ID 0 and a count of 1
	with := func(i int, b byte) []byte { return slices.Replace(slices.Clone(right), i, i+1, b) }
	for name, value := range map[string][]byte{
		"right":          right,
		"another schema": with(4, orderSchemaID),
		"wrong count":    with(6, 4),
		"cut short":      right[:len(right)-1],
		"too long":       append(slices.Clone(right), 0),
	} {
		err := avroJob.script(in).add(&kgo.Record{Key: first.appendKey(nil), Value: value})
		if (err == nil) != (name == "right") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
