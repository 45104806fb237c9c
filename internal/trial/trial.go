// Package trial runs a job with no broker, as one task for each group. Nothing that it does
// is kept, and the memory that it takes does not grow with its input.
package trial

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// Config says what to run, and where its results go. The records are only lent.
type Config struct {
	Groups []*topology.Group
	// Backend returns a new, empty one.
	Backend func() (stores.Backend, error)
	// CacheBytes is shared between the tasks.
	CacheBytes int
	Output     func(*kgo.Record) error
	// Failed is given what would be dead-lettered. Its offset is that of the input which led
	// to it, however often that was re-keyed, or else [AtTheEnd].
	Failed func(task.DeadLetter) error
}

// AtTheEnd is the offset of what no input led to.
const AtTheEnd = 0

// A Trial is used by one goroutine. After an error it is only closed.
type Trial struct {
	Config
	stages []*stage // each after those that feed it
	// readers has the ways in for each topic.
	readers map[string][]reader
	// last is the topic that was sent to last.
	last string
	now  int64
}

type reader struct {
	stage *stage
	// source is -1 for a broadcast.
	source, broadcast int
}

func (r reader) table() bool { return r.source < 0 || r.stage.Group.Inputs[r.source].Table }

// New opens the tasks.
func New(c Config) (*Trial, error) {
	t := &Trial{Config: c, readers: map[string][]reader{}, now: time.Now().UnixMilli()}
	for _, g := range c.Groups {
		s := &stage{trial: t, waiting: make([][]*kgo.Record, len(g.Sources)), reading: -1}
		s.budget = task.Budget{Pause: new(atomic.Bool), EpochBytes: 1 << 20, CacheBytes: c.CacheBytes / len(c.Groups)}
		t.stages = append(t.stages, s)
		if err := s.open(g); err != nil {
			return nil, errors.Join(err, t.Close())
		}
		for i, b := range g.Broadcasts {
			t.readers[b.Topic] = slices.Insert(t.readers[b.Topic], 0, reader{s, -1, i})
		}
		for i, topic := range g.Sources {
			t.readers[topic] = append(t.readers[topic], reader{stage: s, source: i})
		}
	}
	return t, t.Flush()
}

// IsTable reports whether the job reads a topic as a table or a broadcast.
func (t *Trial) IsTable(topic string) bool {
	return slices.ContainsFunc(t.readers[topic], reader.table)
}

// Now returns the time on the tasks' clock, which is the wall clock's at the last flush.
func (t *Trial) Now() time.Time { return time.UnixMilli(t.now) }

// Send gives the job a record of one of its inputs, whose offset is over zero. The results may
// not come until a flush.
func (t *Trial) Send(r *kgo.Record) error {
	// A record is to see the rows that came before it, and no others.
	if r.Topic != t.last && (t.IsTable(r.Topic) || t.IsTable(t.last)) {
		if err := t.Flush(); err != nil {
			return err
		}
	}
	t.last = r.Topic
	return t.deliver(r)
}

func (t *Trial) deliver(r *kgo.Record) error {
	for _, reader := range t.readers[r.Topic] {
		if err := reader.stage.take(reader, r); err != nil {
			return err
		}
	}
	return nil
}

// Flush reads the clock, and gives all the results so far.
func (t *Trial) Flush() error {
	t.now = time.Now().UnixMilli()
	// Streams wait for tables.
	for _, tables := range []bool{true, false} {
		for _, s := range t.stages {
			if s.Group.OnlyTables() != tables {
				continue
			}
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Finish moves event time to its end, which closes every window.
func (t *Trial) Finish() error {
	if err := t.Flush(); err != nil {
		return err
	}
	for _, s := range t.stages {
		s.origin = AtTheEnd
		s.EndInput()
	}
	return t.Flush()
}

// Close runs the operators' close hooks, and closes the backends.
func (t *Trial) Close() error {
	var errs []error
	for _, s := range t.stages {
		if s.Task != nil {
			errs = append(errs, s.Close())
		}
		if s.backend != nil {
			s.backend.Close()
		}
	}
	return errors.Join(errs...)
}

// unlimited returns a topic that refuses nothing of what a real one could be set to accept.
func unlimited(name string) task.Topic {
	return task.Topic{Name: name, Partitions: 1, MaxBatchBytes: math.MaxInt32, MaxAhead: math.MaxInt64, MaxBehind: math.MaxInt64}
}
