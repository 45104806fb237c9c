package topologytest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

// No real topic has a space in its name.
const (
	deadLetterTopic = "dead letters"
	positionTopic   = "the position"
)

func changelogOf(state string) string { return "the changelog of " + state }

// A log is what one task has committed.
type log struct {
	topics   map[string][]*kgo.Record
	read     map[string]int // by the test
	position []byte
}

func newLog() *log { return &log{topics: map[string][]*kgo.Record{}, read: map[string]int{}} }

// compacted returns the last value of each key in a state's changelog.
func (l *log) compacted(state string) map[string][]byte {
	values := map[string][]byte{}
	for _, r := range l.topics[changelogOf(state)] {
		if values[string(r.Key)] = r.Value; r.Value == nil {
			delete(values, string(r.Key))
		}
	}
	return values
}

// union returns the elements that all the tasks of a group have committed to a list.
func (d *Driver) union(g *topology.Group, state string) (union [][]byte) {
	for _, r := range d.tasks {
		if r.group == g {
			elements := r.log.compacted(state)
			for _, key := range slices.Sorted(maps.Keys(elements)) {
				union = append(union, elements[key])
			}
		}
	}
	return union
}

type keptBackend struct{ stores.Backend }

func (keptBackend) Close() {}

func memoryDisk() Disk {
	backend := keptBackend{memory.NewBudget(math.MaxInt64).Open()}
	return func() (stores.Backend, error) { return backend, nil }
}

// A runner stands in for the service around one task.
type runner struct {
	driver    *Driver
	group     *topology.Group
	partition int32
	dropped   []string
	log       *log
	disk      Disk

	backend stores.Backend
	store   *stores.Store
	core    *task.Task
	// pending is what the task has been given since its last commit, the last of
	// which it may not have finished. A crash does it all again.
	pending []step
	budget  task.Budget
	// broadcasts is how many records of each broadcast's topic it has consumed.
	broadcasts []int64
}

// A step is one thing for a task to do. It is called until it says that it has
// finished, and must do no harm if it has been partly committed.
type step struct {
	now  int64
	ends task.Ends
	run  func(now int64) (done bool, err error)
}

func (d *Driver) destination(name string) task.Topic {
	const kafkaDefault = 1048588
	return task.Topic{Name: name, Partitions: int32(d.partitions), MaxBatchBytes: kafkaDefault, MaxAhead: math.MaxInt64, MaxBehind: math.MaxInt64}
}

// restart opens the task at the driver's time, and catches up with the broadcasts.
func (r *runner) restart() {
	r.open(r.driver.now)
	r.commit()
	for i, b := range r.group.Broadcasts {
		for _, record := range r.driver.sent[b.Topic] {
			r.broadcast(i, record)
		}
	}
	for i, input := range r.group.Inputs {
		for _, record := range r.driver.sent[r.group.Sources[i]] {
			if len(input.Joins) > 0 && record.Offset >= r.core.Offset(i) {
				r.send(record)
			}
		}
	}
	r.do(r.tick)
}

func (r *runner) open(now int64) {
	d := r.driver
	d.t.Helper()
	var err error
	r.backend, err = r.disk()
	d.check(err)
	r.store, err = stores.Open(r.backend)
	d.check(err)
	config := task.Config{Group: r.group, Partition: r.partition, Partitions: int32(d.partitions), DeadLetters: new(d.destination(deadLetterTopic))}
	config.ManualWatermark, config.AnnounceAtOnce = d.manualWatermark, true
	config.DeadLetters.MaxBatchBytes = math.MaxInt32
	for _, state := range r.group.States {
		config.Logs = append(config.Logs, d.destination(changelogOf(state.Name)))
	}
	config.Logs = append(config.Logs, d.destination(positionTopic))
	for _, sink := range r.group.Sinks {
		config.Sinks = append(config.Sinks, d.destination(sink))
	}
	r.core, err = task.New(config, r.store)
	d.check(err)

	position, err := task.ParsePosition(r.log.position)
	d.check(err)
	changed, err := position.TakeOver(r.group, r.dropped, now)
	d.check(err)
	for _, name := range r.dropped {
		delete(r.log.topics, changelogOf(name))
	}
	for _, at := range position.Sources {
		if at.Rewind {
			at.Offset = 0
		}
	}
	r.broadcasts = nil
	for _, b := range r.group.Broadcasts {
		// Here a broadcast topic is one partition.
		at := position.States[b.State].Broadcast
		at.Offsets = append(at.Offsets, 0)[:1]
		r.broadcasts = append(r.broadcasts, at.Offsets[0])
	}
	applied := map[string]int{}
	if mark := r.store.Mark(); mark != nil {
		d.check(json.Unmarshal(mark, &applied))
	}
	for i, state := range r.group.States {
		name := changelogOf(state.Name)
		for _, record := range r.log.topics[name][applied[name]:] {
			d.check(r.store.Apply(i, record.Key, record.Value))
		}
		if state.Kind == stores.KindUnionList {
			d.check(r.store.SetUnion(i, d.union(r.group, state.Name)))
		}
	}
	d.check(r.core.Resume(position, changed, now))
}

func (r *runner) close() {
	if r.core != nil {
		err := r.core.Close()
		r.core = nil
		r.driver.check(err)
	}
	if r.backend != nil {
		r.backend.Close()
		r.backend = nil
	}
}

// commitUpTo commits the open epoch, and forgets all steps but the last few.
func (r *runner) commitUpTo(unfinished int) {
	r.pending = r.pending[len(r.pending)-unfinished:]
	if r.core == nil || !r.core.Open() {
		return
	}
	e := r.core.Seal(r.driver.now)
	for i := range e.Len() {
		record := new(kgo.Record)
		e.Message(i, record)
		record.Key, record.Value, record.Headers = bytes.Clone(record.Key), bytes.Clone(record.Value), slices.Clone(record.Headers)
		for i := range record.Headers {
			record.Headers[i].Value = bytes.Clone(record.Headers[i].Value)
		}
		if record.Topic != positionTopic {
			r.log.topics[record.Topic] = append(r.log.topics[record.Topic], record)
		}
	}
	r.log.position = e.Position
	r.core.Committed(e)
	e.Release()
}

func (r *runner) commit() { r.commitUpTo(0) }

// save follows a commit, and leaves about so many bytes in the cache.
func (r *runner) save(cacheBytes int) {
	applied := map[string]int{}
	for name, records := range r.log.topics {
		applied[name] = len(records)
	}
	mark, err := json.Marshal(applied)
	r.driver.check(err)
	r.driver.check(r.store.Save(mark))
	r.store.Shrink(cacheBytes)

	// A state that shows what has expired is never cleaned up, so that faults do not
	// change what it shows.
	committed, err := task.ParsePosition(r.log.position)
	r.driver.check(err)
	for _, state := range r.group.States {
		if state.ReturnExpired {
			delete(committed.States, state.Name)
		}
	}
	r.core.Expire(committed, map[string]int64{})
}

func (r *runner) tick(now int64) (bool, error) { return r.core.Tick(now, r.budget) }

// send gives the task a record, and reports whether the job reads its topic.
func (r *runner) send(record *kgo.Record) (read bool) {
	r.driver.t.Helper()
	for i, b := range r.group.Broadcasts {
		if b.Topic == record.Topic {
			r.broadcast(i, record)
			read = true
		}
	}
	source := slices.Index(r.group.Sources, record.Topic)
	if source >= 0 && record.Partition == r.partition {
		r.do(func(now int64) (bool, error) {
			if r.core.Offset(source) > record.Offset {
				return r.tick(now)
			}
			waiting := make([][]*kgo.Record, len(r.group.Sources))
			if waiting[source] = []*kgo.Record{record}; !r.core.Ready(waiting) {
				return false, fmt.Errorf("a record of topic %q would wait for ever", record.Topic)
			}
			return false, r.core.Process(waiting, now, r.budget)
		})
	}
	return read || source >= 0
}

func (r *runner) broadcast(index int, record *kgo.Record) {
	r.do(func(now int64) (done bool, err error) {
		if r.broadcasts[index] <= record.Offset {
			r.broadcasts[index] = record.Offset + 1
			_, err = r.core.Broadcast(index, 0, []*kgo.Record{record}, record.Offset+1, now, r.budget)
		}
		return true, err
	})
}

// do runs one step to its end, through whatever faults are drawn on the way.
func (r *runner) do(run func(now int64) (done bool, err error)) {
	d := r.driver
	d.t.Helper()
	r.pending = append(r.pending, step{d.now, r.ends(), run})
	for next := len(r.pending) - 1; ; {
		r.budget = task.Budget{Pause: new(atomic.Bool), EpochBytes: math.MaxInt, CacheBytes: math.MaxInt}
		last := next == len(r.pending)-1
		r.budget.Pause.Store(last && d.chance(2))
		r.core.SetEnds(r.pending[next].ends)
		done, err := r.pending[next].run(r.pending[next].now)
		d.check(err)
		switch {
		case !last && done:
			next++
		case !last:
		case r.harm():
			next = 0
		case done:
			return
		default:
			next = len(r.pending) - 1
		}
	}
}
