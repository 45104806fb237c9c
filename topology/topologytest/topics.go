package topologytest

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
)

// This file holds the driver's stand-in for the topics that tasks read.

type partition struct {
	topic  string
	number int32
}

// deliver appends a record to its topic, and reports whether any task reads that.
func (d *Driver) deliver(record *kgo.Record) (read bool) {
	d.t.Helper()
	record.Offset = int64(len(d.sent[record.Topic]))
	d.sent[record.Topic] = append(d.sent[record.Topic], record)
	d.ends[partition{record.Topic, record.Partition}] = record.Offset + 1
	d.observe()
	for _, r := range d.tasks {
		read = r.send(record) || read
	}
	return read
}

// observe reads the clock, as the service does ten times a second.
func (d *Driver) observe() {
	inputs := map[partition]int64{}
	d.tableClock = 0
	var topics, tables []string
	for _, r := range d.tasks {
		for i, input := range r.group.Inputs {
			if p := (partition{r.group.Sources[i], r.partition}); input.Feeder == nil {
				if inputs[p], topics = d.ends[p], append(topics, p.topic); input.Table {
					d.tableClock, tables = d.tableClock+d.ends[p], append(tables, p.topic)
				}
			}
		}
	}
	d.watch.Dial, d.tableClock = task.Dial(topics), task.Dial(tables)+d.tableClock
	d.clock = d.watch.Observe(d.now, inputs)
}

func (r *runner) ends() task.Ends {
	d := r.driver
	ends := task.Ends{At: d.now, Clock: d.clock, TableClock: d.tableClock}
	for i, topic := range r.group.Sources {
		p := partition{topic, r.partition}
		ends.Sources = append(ends.Sources, task.SourceEnd{Stable: d.ends[p], High: d.ends[p], Quiet: d.watch.Quiet(p, r.group.Inputs[i].IdleAfter, d.now)})
	}
	return ends
}

// settle lets every task see the ends, and passes on what it has written to internal topics.
// The tasks are in the order in which they feed each other, but the streams wait for tables.
func (d *Driver) settle() {
	d.t.Helper()
	d.passOn(true)
	d.passOn(false)
}

func (d *Driver) passOn(tables bool) {
	d.t.Helper()
	for _, r := range d.tasks {
		if !task.WatchesEnds(r.group) || r.group.OnlyTables() != tables {
			continue
		}
		r.do(r.tick)
		for _, topic := range r.group.Outlets {
			r.commit()
			written := r.log.topics[topic]
			delete(r.log.topics, topic)
			for _, record := range written {
				if record.Key != nil {
					record.Partition = d.partitionOf(record.Key)
				}
				d.deliver(record)
			}
		}
	}
}
