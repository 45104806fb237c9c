// Package topologytest runs a job in a test, with no broker and no cgo. It uses the
// same code as the service for everything but Kafka, and time moves only when the
// test moves it.
//
//	d := topologytest.New(t, job())
//	topologytest.Send(d, prices, "a", 5)
//	got := topologytest.Output(d, highs)
//
// [Run] also repeats a test with crashes and aborts.
package topologytest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// An Option changes a driver.
type Option func(*settings)

type settings struct {
	partitions      int
	start           time.Time
	manualWatermark bool
	disk            func() Disk
	seeds           int
}

// Partitions gives every topic n partitions, among which keys are placed by
// murmur2. The default is one.
func Partitions(n int) Option { return func(s *settings) { s.partitions = n } }

// StartAt sets the clock. The default is the start of 2025, in UTC.
func StartAt(now time.Time) Option { return func(s *settings) { s.start = now } }

// ManualWatermark keeps records from moving the watermark, which leaves it to
// [Driver.AdvanceWatermark].
func ManualWatermark() Option { return func(s *settings) { s.manualWatermark = true } }

// Seeds sets how many times [Run] repeats a test with faults. The default is 20.
func Seeds(n int) Option { return func(s *settings) { s.seeds = n } }

// A Disk opens one task's backend, which keeps its contents from one opening to the next.
type Disk func() (stores.Backend, error)

// Disks replaces the memory backend. empty is called whenever a task needs a new disk.
func Disks(empty func() Disk) Option { return func(s *settings) { s.disk = empty } }

func newSettings(options []Option) settings {
	s := settings{partitions: 1, start: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), disk: memoryDisk, seeds: 20}
	for _, option := range options {
		option(&s)
	}
	return s
}

// A Driver runs one job. Each call returns once the job has done all that follows
// from it. Anything that would stop the service fails the test.
type Driver struct {
	settings
	t      testing.TB
	random *rand.Rand // nil for a run with no faults
	now    int64
	tasks  []*runner
	// sent has every record of each topic, for a broadcast state that is added later.
	sent map[string][]*kgo.Record
	// ends has the offset after each partition's last record, and clock what follows from
	// those of the job's inputs.
	ends              map[partition]int64
	watch             task.Watch[partition]
	clock, tableClock int64
}

// New starts the job. It is closed when the test ends.
func New(t testing.TB, job *topology.Topology, options ...Option) *Driver {
	t.Helper()
	return start(t, job, newSettings(options), nil)
}

func start(t testing.TB, job *topology.Topology, s settings, random *rand.Rand) *Driver {
	t.Helper()
	d := &Driver{settings: s, t: t, random: random, now: s.start.UnixMilli(), sent: map[string][]*kgo.Record{}, ends: map[partition]int64{}}
	t.Cleanup(func() {
		for _, r := range d.tasks {
			r.close()
		}
	})
	d.Deploy(job)
	return d
}

func (d *Driver) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// Deploy stops the job, and starts another on its state. dropped is what the new
// one would have in WEIR_DROP_STATES.
func (d *Driver) Deploy(job *topology.Topology, dropped ...string) {
	d.t.Helper()
	groups, err := job.Groups("app")
	d.check(err)
	d.commit()
	old := d.tasks
	d.tasks = nil
	for _, r := range old {
		r.close()
		if slices.ContainsFunc(groups, func(g *topology.Group) bool { return g.Name() == r.group.Name() }) {
			continue
		}
		for _, state := range r.group.States {
			if !slices.Contains(dropped, state.Name) {
				d.check(task.MissingStateError(state.Name))
			}
		}
	}
	for _, g := range groups {
		for p := range int32(d.partitions) {
			r := &runner{driver: d, partition: p, log: newLog()}
			if i := slices.IndexFunc(old, func(o *runner) bool { return o.group.Name() == g.Name() && o.partition == p }); i >= 0 {
				r = old[i]
			}
			r.group, r.dropped = g, dropped
			d.tasks = append(d.tasks, r)
		}
	}
	d.Restart()
}

// Restart closes every task, loses its disk, and restores it from the changelog.
func (d *Driver) Restart() {
	d.t.Helper()
	d.commit()
	for _, r := range d.tasks {
		r.close()
		r.disk = d.disk()
	}
	d.observe()
	for _, r := range d.tasks {
		r.restart()
	}
	d.settle()
}

func (d *Driver) commit() {
	for _, r := range d.tasks {
		r.commit()
	}
}

// Now returns the time on the clock.
func (d *Driver) Now() time.Time { return time.UnixMilli(d.now) }

// Advance moves the clock on. Processing-time timers fire, state expires, and
// sources fall idle.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	d.now += by.Milliseconds()
	d.observe()
	for _, r := range d.tasks {
		r.do(r.tick)
	}
	d.settle()
}

// AdvanceWatermark moves the watermark of the named inputs, or of all, to at, unless it is
// there already.
func (d *Driver) AdvanceWatermark(at time.Time, topics ...string) {
	d.t.Helper()
	for _, r := range d.tasks {
		r.do(func(now int64) (bool, error) {
			for i, input := range r.group.Inputs {
				if input.Feeder == nil && !input.Table && (len(topics) == 0 || slices.Contains(topics, r.group.Sources[i])) {
					r.core.AdvanceWatermark(i, at.UnixMilli())
				}
			}
			return r.tick(now)
		})
	}
	d.settle()
}

// Watermark returns the least of the tasks' watermarks, leaving out those that only pass
// their records on to another.
func (d *Driver) Watermark() time.Time {
	least := int64(math.MaxInt64)
	for _, r := range d.tasks {
		if len(r.group.Outlets) == 0 {
			least = min(least, r.core.Watermark())
		}
	}
	return time.UnixMilli(least)
}

func (d *Driver) partitionOf(key []byte) int32 {
	if key == nil {
		return 0
	}
	return int32(task.PartitionOf(&kgo.Record{Key: key}, d.partitions))
}

// SendRaw gives the job one record as it would be in a topic. A nil key or value
// is null.
func (d *Driver) SendRaw(topic string, key, value []byte, at time.Time, headers []topology.Header) {
	d.t.Helper()
	record := &kgo.Record{
		Topic: topic, Partition: d.partitionOf(key),
		Key: slices.Clone(key), Value: slices.Clone(value), Timestamp: time.UnixMilli(at.UnixMilli()),
	}
	for _, h := range headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Key, Value: slices.Clone(h.Value)})
	}
	if !d.deliver(record) {
		d.t.Fatalf("the job does not read topic %q", topic)
	}
	d.settle()
}

// Send gives the job one record, with the clock's time as its timestamp.
func Send[K, V any](d *Driver, topic topology.Topic[K, V], key K, value V) {
	d.t.Helper()
	SendRecord(d, topic, topology.Record[K, V]{Key: key, Value: value, Time: d.Now()})
}

// SendRecord gives the job one record, with its own timestamp and headers.
func SendRecord[K, V any](d *Driver, topic topology.Topic[K, V], record topology.Record[K, V]) {
	d.t.Helper()
	d.check(topic.Encoder(func(key, value []byte, at time.Time, headers []topology.Header) error {
		d.SendRaw(topic.Name(), key, value, at, headers)
		return nil
	})(record))
}
