package topology

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// A Group is a set of co-partitioned topics and all that is downstream of them.
// It runs as one task for each partition number. Groups serve the code that runs
// a job; the job itself has no need of them.
type Group struct {
	// Sources are in the order of their declaration. The first names the group.
	Sources []string
	// Clocks has one item for each source.
	Clocks     []Clock
	Broadcasts []Broadcast
	Sinks      []string
	States     []stores.Declaration

	sources []*source
}

// A Broadcast is a topic that every task reads whole, into one of its states.
type Broadcast struct{ Topic, State string }

// Name returns the topic that the group and its tasks are named by.
func (g *Group) Name() string { return g.Sources[0] }

// Groups checks the job and splits it into its independent parts.
func (t *Topology) Groups() ([]*Group, error) {
	if len(t.sources) == 0 {
		return nil, errors.New("the job has no source")
	}
	if len(t.mistakes) > 0 {
		return nil, errors.Join(t.mistakes...)
	}
	var groups []*Group
	var mistakes []error
	declared := map[string]bool{}
	for _, leader := range t.sources {
		if leader.leader != leader {
			continue
		}
		g := new(Group)
		for _, src := range t.sources {
			if src.leader == leader {
				g.sources, g.Sources = append(g.sources, src), append(g.Sources, src.topic)
				g.Clocks = append(g.Clocks, src.clock)
			}
		}
		mistakes = append(mistakes, g.describe())
		for _, state := range g.States {
			if declared[state.Name] {
				mistakes = append(mistakes, fmt.Errorf("state %q is declared twice", state.Name))
			}
			declared[state.Name] = true
		}
		groups = append(groups, g)
	}
	return groups, errors.Join(mistakes...)
}

// describe learns the group's sinks and states by binding it to an empty store.
func (g *Group) describe() error {
	store, err := stores.Open(memory.NewBudget(0).Open())
	if err != nil {
		return err
	}
	b, err := g.bind(store, 0, func(topic string) Raw {
		if !slices.Contains(g.Sinks, topic) {
			g.Sinks = append(g.Sinks, topic)
		}
		return nil
	})
	g.States, g.Broadcasts = store.States(), b.broadcasts
	return err
}

// An Instance is a group's operators in one task. Its functions must be called
// from within [stores.Store.Run].
type Instance struct {
	Partition int32
	// Inputs and Broadcasts have the way in for each of the group's sources and
	// broadcasts.
	Inputs, Broadcasts []Raw
	// Operators has each process function after all that are upstream of it.
	Operators []*Operator

	// The task sets these, in milliseconds. While the watermark moves from Watermark
	// to NextWatermark, operators see the second one by one, as it reaches them.
	Now, Watermark, NextWatermark int64
	// RecordTime is set by each call of one of Inputs.
	RecordTime int64
}

// An Operator is one process function in one task.
type Operator struct {
	Name   string
	Timers []TimerSet
	Open   []func() error
	Close  []func()
	// Reached is set while the next watermark has reached it.
	Reached bool
}

// A TimerSet is one state of timers, with its handler.
type TimerSet struct {
	*stores.Timers
	Fire func(key []byte, at int64) error
}

// A binding is an instance in the making.
type binding struct {
	Instance
	leader     *source
	store      *stores.Store
	sink       func(topic string) Raw
	broadcasts []Broadcast
	// firing is set while a processing-time timer, for firingAt, is handled.
	firing   bool
	firingAt int64
	// handlers maps each *Stream[K, V] to its Handler[K, V], whatever K and V are.
	handlers map[any]any
}

// Bind makes the operators of one task, and declares their states in store.
func (g *Group) Bind(store *stores.Store, partition int32, sink func(topic string) Raw) (*Instance, error) {
	b, err := g.bind(store, partition, sink)
	if err == nil && (!reflect.DeepEqual(store.States(), g.States) || !slices.Equal(b.broadcasts, g.Broadcasts)) {
		err = fmt.Errorf("the job declared the states %v at first, and now %v: a setup function must declare the same each time", g.States, store.States())
	}
	return &b.Instance, err
}

func (g *Group) bind(store *stores.Store, partition int32, sink func(topic string) Raw) (*binding, error) {
	b := &binding{leader: g.sources[0], store: store, sink: sink, handlers: map[any]any{}}
	b.Partition, b.Watermark, b.NextWatermark = partition, math.MinInt64, math.MinInt64
	err := store.Setup(func() {
		for _, src := range g.sources {
			b.Inputs = append(b.Inputs, src.bind(b))
		}
	})
	// Each was added once all that is downstream of it had been.
	slices.Reverse(b.Operators)
	return b, err
}
