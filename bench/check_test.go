package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const testInputs, testPartitions = 50, 6

// With one key, any two outputs have an order to keep.
var testInput = input{seed: 1, keys: 1}

func rightOutputs(value func(e event, count, sum int) []byte) []kgo.Record {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	outputs := make([]kgo.Record, testInputs)
	sum := 0
	for id := range outputs {
		e, r := testInput.event(id), &outputs[id]
		sum += e.n
		r.Key, r.Value = e.appendKey(nil), value(e, id+1, sum)
		r.Partition = int32(partitioner.Partition(r, testPartitions))
	}
	return outputs
}

func checkAll(m model, inputs int, outputs []kgo.Record) error {
	c := newChecker(testInput, testPartitions, m)
	for i := range outputs {
		if err := c.add(&outputs[i]); err != nil {
			return err
		}
	}
	return c.finish(inputs)
}

func TestChecker(t *testing.T) {
	type records = []kgo.Record
	rewrite := func(pairs ...string) func(records) records {
		return func(rs records) records {
			rs[7].Value = []byte(strings.NewReplacer(pairs...).Replace(string(rs[7].Value)))
			return rs
		}
	}
	faults := []struct {
		name  string
		apply func(records) records
		want  string
	}{
		{"lost", func(rs records) records { return slices.Delete(rs, 7, 8) }, "lost"},
		{"lost last", func(rs records) records { return rs[:len(rs)-1] }, "lost output"},
		{"repeated", func(rs records) records { return slices.Insert(rs, 7, rs[7]) }, "repeated"},
		{"repeated in place of another", func(rs records) records { rs[8] = rs[7]; return rs }, "repeated"},
		{"swapped", func(rs records) records { rs[7], rs[8] = rs[8], rs[7]; return rs }, "out of order"},
		{"wrong key", func(rs records) records { rs[7].Key = []byte("other"); return rs }, "want key"},
		{"wrong partition", func(rs records) records { rs[7].Partition++; return rs }, "want partition"},
		{"negative ID", rewrite(`"id":`, `"id":-`), "no input has ID"},
		{"wrong sum or n", rewrite(`"sum":`, `"sum":1`, `"n":`, `"n":1`), "want {"},
		{"wrong count or time", rewrite(`"count":`, `"count":1`, `"ts":`, `"ts":1`), "want {"},
		{"extra field", rewrite(`{`, `{"x":1,`), "wrong output"},
		{"not JSON", rewrite(`}`, ``), "wrong output"},
	}
	jobs := []struct {
		name  string
		model func(input) model
		value func(e event, count, sum int) []byte
	}{
		{"totals", newTotalsModel, func(e event, count, sum int) []byte {
			// The order of the fields must not matter.
			return fmt.Appendf(nil, `{"sum":%d,"id":%d,"count":%d}`, sum, e.id, count)
		}},
		{"copy", newCopyModel, func(e event, _, _ int) []byte { return e.appendValue(nil) }},
	}

	for _, job := range jobs {
		if err := checkAll(job.model(testInput), testInputs, rightOutputs(job.value)); err != nil {
			t.Errorf("%s, right output: %v", job.name, err)
		}
		err := checkAll(job.model(testInput), testInputs-1, rightOutputs(job.value))
		if err == nil || !strings.Contains(err.Error(), "no input has ID") {
			t.Errorf("%s, an output with no input: got %v", job.name, err)
		}
		for _, fault := range faults {
			err := checkAll(job.model(testInput), testInputs, fault.apply(rightOutputs(job.value)))
			if err == nil || !strings.Contains(err.Error(), fault.want) {
				t.Errorf("%s, %s: got %v, want an error with %q", job.name, fault.name, err, fault.want)
			}
		}
	}
}
