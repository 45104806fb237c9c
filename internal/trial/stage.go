package trial

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A stage is one group's task.
type stage struct {
	*task.Task
	trial   *Trial
	backend stores.Backend
	store   *stores.Store
	budget  task.Budget
	waiting [][]*kgo.Record
	// batch has copies of records of the source reading, whose state is quicker to read together.
	batch   []*kgo.Record
	copies  [2048]kgo.Record
	bytes   []byte
	reading int
	// origins has, for each message of the open epoch, the offset of the input that led to it.
	// origin is that of the last record to be taken.
	origins []int64
	origin  int64
}

// No real topic has a space in its name.
const deadLetters, logs = "dead letters", "a changelog"

func (s *stage) open(g *topology.Group) (err error) {
	if s.backend, err = s.trial.Backend(); err != nil {
		s.backend = nil
		return err
	}
	if s.store, err = stores.Open(s.backend); err != nil {
		return err
	}
	config := task.Config{
		Group: g, Partitions: 1, DeadLetters: new(unlimited(deadLetters)), AnnounceAtOnce: true,
		Before: func(r *kgo.Record) { s.turnOrigin(r.Offset) },
		Logs:   slices.Repeat([]task.Topic{unlimited(logs)}, len(g.States)+1),
	}
	for _, sink := range g.Sinks {
		config.Sinks = append(config.Sinks, unlimited(sink))
	}
	if s.Task, err = task.New(config, s.store); err != nil {
		return err
	}
	position, _ := task.ParsePosition(nil)
	if _, err := position.TakeOver(g, nil, s.trial.now); err != nil {
		return err
	}
	for _, b := range g.Broadcasts {
		position.States[b.State].Broadcast.Offsets = []int64{0}
	}
	err = s.Resume(position, false, s.trial.now)
	s.turnTo(-1)
	return err
}

// turnTo tells the task that one source has a backlog, that no other has, and that none is idle.
func (s *stage) turnTo(source int) {
	ends := slices.Repeat([]task.SourceEnd{{Quiet: -1}}, len(s.waiting))
	if s.reading = source; source >= 0 {
		ends[source].Stable = math.MaxInt64
	}
	s.SetEnds(task.Ends{Sources: ends})
}

func (s *stage) take(from reader, r *kgo.Record) error {
	if from.source != s.reading || len(s.batch) == len(s.copies) || len(s.bytes) > s.budget.EpochBytes {
		if err := s.drain(); err != nil {
			return err
		}
		s.turnTo(from.source)
	}
	if from.source < 0 {
		s.turnOrigin(r.Offset)
		_, err := s.Broadcast(from.broadcast, 0, []*kgo.Record{r}, r.Offset+1, s.trial.now, s.budget)
		return s.stepped(err)
	}
	c := &s.copies[len(s.batch)]
	*c = kgo.Record{Topic: r.Topic, Offset: r.Offset, Timestamp: r.Timestamp, Key: s.keep(r.Key), Value: s.keep(r.Value)}
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, kgo.RecordHeader{Key: h.Key, Value: s.keep(h.Value)})
	}
	s.batch = append(s.batch, c)
	return nil
}

func (s *stage) keep(data []byte) []byte {
	if len(data) == 0 {
		return slices.Clone(data)
	}
	s.bytes = append(s.bytes, data...)
	return s.bytes[len(s.bytes)-len(data):]
}

func (s *stage) drain() (err error) {
	if len(s.batch) == 0 {
		return nil
	}
	for s.waiting[s.reading] = s.batch; err == nil && len(s.waiting[s.reading]) > 0; {
		if !s.Ready(s.waiting) {
			return fmt.Errorf("a record of topic %q would wait for ever", s.Group.Sources[s.reading])
		}
		err = s.stepped(s.Process(s.waiting, s.trial.now, s.budget))
	}
	s.batch, s.bytes = s.batch[:0], s.bytes[:0]
	return err
}

// flush passes on all that follows from what the stage has been given.
func (s *stage) flush() error {
	err := s.drain()
	for done := false; !done && err == nil; {
		done, err = s.Tick(s.trial.now, s.budget)
		err = s.stepped(err)
	}
	if err != nil {
		return err
	}
	return s.seal()
}

// turnOrigin puts the messages so far down to the last input, and those to come to another.
func (s *stage) turnOrigin(next int64) {
	for range s.Messages() - len(s.origins) {
		s.origins = append(s.origins, s.origin)
	}
	s.origin = next
}

// stepped follows each call that may have added to the epoch.
func (s *stage) stepped(err error) error {
	s.turnOrigin(s.origin)
	if err == nil && (s.EpochSize() >= s.budget.EpochBytes || s.store.Size() > s.budget.CacheBytes) {
		return s.seal()
	}
	return err
}

// seal passes the open epoch's messages on, and makes room in the cache.
func (s *stage) seal() (err error) {
	if s.Open() {
		err = s.passOn(s.Seal(s.trial.now))
	}
	if err == nil && s.store.Size() > s.budget.CacheBytes {
		if err = s.store.Save([]byte("trial")); err == nil {
			s.store.Shrink(s.budget.CacheBytes / 2)
		}
	}
	return err
}

func (s *stage) passOn(e *task.Epoch) (err error) {
	defer e.Release()
	var r kgo.Record
	for i, origin := range s.origins {
		e.Message(i, &r)
		switch r.Offset = origin; {
		case r.Topic == deadLetters:
			failed, _ := task.ParseDeadLetter(&r) // the task has just made it
			failed.Record.Offset = origin
			err = s.trial.Failed(failed)
		case slices.Contains(s.Group.Outlets, r.Topic):
			err = s.trial.deliver(&r)
		default:
			err = s.trial.Output(&r)
		}
		if err != nil {
			return err
		}
	}
	s.origins = s.origins[:0]
	s.Committed(e)
	return nil
}
