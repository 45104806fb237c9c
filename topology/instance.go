package topology

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/weir/weir/stores"
)

// An Instance is a group's operators in one task. Its functions must be called
// from within [stores.Store.Run].
type Instance struct {
	Partition int32
	// Inputs and Broadcasts have the way in for each of the group's sources and
	// broadcasts.
	Inputs, Broadcasts []Raw
	// Times has, for each source whose records tell their own time, a way in that does
	// no more than set RecordTime. For the others it has nil.
	Times []Raw
	// Operators has each process function after all that are upstream of it.
	Operators []*Operator

	// The task sets these, in milliseconds. While the watermark moves from Watermark
	// to NextWatermark, operators see the second one by one, as it reaches them.
	Now, Watermark, NextWatermark int64
	// Floor is the least watermark that the current record sees, and BroadcastPartition where
	// it is from if it is a broadcast.
	Floor              int64
	BroadcastPartition int32
	// Outbox is set by the task.
	Outbox Outbox
	// Ending is set once no input is to come. Event-time timers then cannot keep themselves going.
	Ending bool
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

	firing bool // one of its timers
}

// A TimerSet is one state of timers, with its handler.
type TimerSet struct {
	*stores.Timers
	Fire func(key []byte, at int64) error
	// Skip, if set, follows a Fire that failed, and keeps the operator's state in order.
	Skip func(at int64)
	// Evidence, if set, gives the value for the dead letter of a Fire that has just failed.
	Evidence func(at int64) []byte
	// Silent is set if Fire never emits.
	Silent bool
}

// A binding is an instance in the making.
type binding struct {
	Instance
	group      *Group
	store      *stores.Store
	sink       func(topic string) Raw
	broadcasts []Broadcast
	ports      []Port
	keys       map[string]func(string) ([]byte, error) // by state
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
	b := &binding{group: g, store: store, sink: sink, handlers: map[any]any{}, keys: map[string]func(string) ([]byte, error){}}
	b.Partition, b.Watermark, b.NextWatermark, b.Floor = partition, math.MinInt64, math.MinInt64, math.MinInt64
	err := store.Setup(func() {
		for _, src := range g.sources {
			b.Inputs, b.Times = append(b.Inputs, src.bind(b)), append(b.Times, nil)
			if src.times != nil {
				b.Times[len(b.Times)-1] = src.times(b)
			}
		}
	})
	// Each was added once all that is downstream of it had been.
	slices.Reverse(b.Operators)
	return b, err
}
