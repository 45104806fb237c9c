package main

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A job is what every contender does to the input. Their programs know it by its name.
type job struct {
	name string
	// steps are those of a Weir pipeline, if the job can be one. source and sink add to their settings.
	source, steps, sink string
	// avro is set if the job reads and writes Avro.
	avro bool
	// sparse is set if there are far fewer outputs than inputs.
	sparse bool
	script func(input) script
}

// A script is one run's input, and the judge of its output.
type script interface {
	// record makes an input. They are made in order.
	record(id int) *kgo.Record
	// endBacklog follows the last input of a backlog, and says how many outputs the backlog must give.
	// If some of them wait on event time, clock is a value that releases them once every partition has it.
	endBacklog(from, to int) (outputs int, clock []byte)
	// add takes the next output of some partition.
	add(output *kgo.Record) error
	// finish is called after the last output.
	finish(inputs int) error
}

const (
	aggregateStep = "  - aggregate: {name: totals, fields: {count: count(), sum: sum(value.n)%s}}\n"
	answerStep    = `  - map: '{"id": value.id, "count": totals.count, "sum": totals.sum}'`
)

// The models say what each job answers.
var (
	totalsJob = job{name: "totals", script: orders(totalsModel), steps: fmt.Sprintf(aggregateStep+answerStep, "")}
	avroJob   = job{
		name: "avro", script: totalsJob.script, avro: true,
		source: ", format: avro, schema: " + wantedSchema, steps: totalsJob.steps, sink: ", format: avro, schema: " + totalsSchema,
	}
	// notesJob also keeps each key's last note, and paddingJob random bytes, so that their state is large.
	notesJob   = job{name: "notes", script: orders(totalsModel), steps: fmt.Sprintf(aggregateStep+answerStep, ", note: last(value.note)")}
	paddingJob = job{name: "padding", script: orders(totalsModel)}
	dedupeJob  = job{name: "dedupe", script: orders(dedupeModel), steps: `
  - dedupe: {name: seen, by: value.id, ttl: 1h}
  - map: '{"id": value.id}'`}
	listJob   = job{name: "list", script: orders(listModel), sparse: true}
	mapJob    = job{name: "map", script: orders(mapModel)}
	timersJob = job{name: "timers", script: orders(timersModel)}
	// copyJob is what the floor does in place of a workload's job.
	copyJob = job{name: "copy", script: orders(copyModel)}
)

func (j job) pipeline(source, sink string) string {
	return fmt.Sprintf("source: {topic: %s}\nsteps:\n%s\nsink: {topic: %s}\n", source+j.source, j.steps, sink+j.sink)
}
