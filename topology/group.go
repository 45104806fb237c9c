package topology

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// A Group is a set of co-partitioned topics and all that is downstream of them, up to
// any [KeyBy]. It runs as one task for each partition number. Groups serve the code that
// runs a job; the job itself has no need of them.
type Group struct {
	// Sources are in the order of their declaration. The first names the group.
	Sources []string
	// Inputs has one item for each source.
	Inputs     []Input
	Broadcasts []Broadcast
	// Sinks has all the topics that it writes to, and Outlets those that are internal.
	Sinks, Outlets []string
	States         []stores.Declaration
	// Views has one for each state.
	Views []stores.View
	// Ports has the codecs of its topics that are not internal, nor rescaled.
	Ports []Port
	// Operators are the names of its process functions, upstream first.
	Operators []string
	// Forwards is set if all that it does is pass a rescaled input on.
	Forwards bool

	app      string
	leader   *source
	heldBack bool
	keys     map[string]func(string) ([]byte, error)
	sources  []boundSource
}

type boundSource struct{ bind, times func(*binding) Raw }

// An Input says how a group reads one of its sources.
type Input struct {
	OutOfOrder, IdleAfter time.Duration
	// Table is set if it is to be read before the other sources, and has no watermark.
	// Joins names those that keep its rows.
	Table bool
	Joins []string
	// Feeder is the group that writes to it, if it is internal. The formats are then
	// those of its codecs, and Name is that of its KeyBy.
	Feeder                 *Group
	Name                   string
	KeyFormat, ValueFormat string
}

// A Broadcast is a topic that every task reads whole, into one of its states.
type Broadcast struct {
	Topic, State string
	// Table is set if a record is to see all that the topic had before it.
	Table bool
}

// Name returns the topic that the group and its tasks are named by.
func (g *Group) Name() string { return g.Sources[0] }

// ParseKey returns the bytes of a key of one of its states, given as for [codec.Parse].
func (g *Group) ParseKey(state, text string) ([]byte, error) { return g.keys[state](text) }

// OnlyTables reports whether all that the group does is pass tables on.
func (g *Group) OnlyTables() bool {
	return !slices.ContainsFunc(g.Inputs, func(in Input) bool { return !in.Table })
}

// RekeyTopic names the internal topic of a [KeyBy].
func RekeyTopic(app, name string) string { return app + "-" + name + "-rekey" }

// RescaledTopic names the internal topic through which a rescaled input is read.
func RescaledTopic(app, input string) string { return app + "-" + input + "-rescaled" }

// Groups checks the job, and splits it into parts that share only topics. Each comes
// after those that feed it. rescaled are the inputs to be read through an internal topic.
func (t *Topology) Groups(app string, rescaled ...string) ([]*Group, error) {
	if len(t.sources) == 0 {
		return nil, errors.New("the job has no source")
	}
	if len(t.mistakes) > 0 {
		return nil, errors.Join(t.mistakes...)
	}
	s := splitter{Topology: t, app: app, rescaled: rescaled, made: map[*source]*Group{}}
	for _, src := range t.sources {
		s.group(src.leader)
	}
	for _, src := range t.sources {
		if src.sessions {
			holdBack(s.made[src.leader])
		}
	}
	declared := map[string]bool{}
	for _, g := range s.groups {
		s.errs = append(s.errs, g.describe())
		for _, state := range g.States {
			if declared[state.Name] {
				s.errs = append(s.errs, fmt.Errorf("state %q is declared twice", state.Name))
			}
			declared[state.Name] = true
		}
	}
	return s.groups, errors.Join(s.errs...)
}

// holdBack delays the watermarks that reach a group by a millisecond. A session fires at its
// last millisecond, as in Flink, but a record of the next would still have joined it.
func holdBack(g *Group) {
	if g.heldBack {
		return
	}
	g.heldBack = true
	for i := range g.Inputs {
		if g.Inputs[i].OutOfOrder += time.Millisecond; g.Inputs[i].Feeder != nil {
			holdBack(g.Inputs[i].Feeder)
		}
	}
}

type splitter struct {
	*Topology
	app      string
	rescaled []string
	made     map[*source]*Group
	groups   []*Group
	errs     []error
}

// group returns the group that a source leads.
func (s *splitter) group(leader *source) *Group {
	if g := s.made[leader]; g != nil {
		return g
	}
	g := &Group{app: s.app, leader: leader}
	s.made[leader] = g
	for _, src := range s.sources {
		if src.leader != leader {
			continue
		}
		topic, input, bound := src.name, src.Input, boundSource{src.read, src.times}
		switch {
		case src.from != nil:
			topic, input.Name, input.Feeder = RekeyTopic(s.app, src.name), src.name, s.group(src.from.leader)
			// Its watermark would wait for itself.
			if !slices.Contains(s.groups, input.Feeder) {
				s.errs = append(s.errs, fmt.Errorf("what %q re-keys is merged or joined with a stream from before it: give that stream a KeyBy too", src.name))
			}
		case slices.Contains(s.rescaled, src.name):
			topic, bound = RescaledTopic(s.app, src.name), boundSource{bind: src.receive}
			input.Feeder = &Group{
				Sources: []string{src.name}, Inputs: []Input{src.Input}, Forwards: true, app: s.app,
				sources: []boundSource{{bind: func(b *binding) Raw { return src.forward(b, b.sink(topic)) }}},
			}
			s.groups = append(s.groups, input.Feeder)
		}
		if input.Feeder != nil {
			input.Feeder.Outlets = append(input.Feeder.Outlets, topic)
		}
		g.Sources, g.Inputs, g.sources = append(g.Sources, topic), append(g.Inputs, input), append(g.sources, bound)
	}
	s.groups = append(s.groups, g)
	return g
}

// describe learns the group's sinks and states by binding it to an empty store.
func (g *Group) describe() error {
	store, err := stores.Open(memory.NewBudget(0).Open())
	if err != nil {
		return err
	}
	g.Sinks = slices.Clone(g.Outlets)
	b, err := g.bind(store, 0, func(topic string) Raw {
		if !slices.Contains(g.Sinks, topic) {
			g.Sinks = append(g.Sinks, topic)
		}
		return nil
	})
	g.States, g.Broadcasts, g.Ports, g.keys = store.States(), b.broadcasts, b.ports, b.keys
	g.Views = store.Views()
	for _, operator := range b.Operators {
		g.Operators = append(g.Operators, operator.Name)
	}
	g.Operators = slices.Compact(g.Operators)
	return err
}
