package topology

import (
	"errors"
	"fmt"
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
	Sinks   []string
	States  []stores.Declaration

	sources []*source
}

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
	_, err = g.bind(store, func(topic string) Raw {
		if !slices.Contains(g.Sinks, topic) {
			g.Sinks = append(g.Sinks, topic)
		}
		return nil
	})
	g.States = store.States()
	return err
}

// A binding ties the operators of one task to its store and sinks.
type binding struct {
	store *stores.Store
	sink  func(topic string) Raw
	// handlers maps each *Stream[K, V] to its Handler[K, V], whatever K and V are.
	handlers map[any]any
}

// Bind makes the operators of one task, declares their states in store, and
// returns the way in for each of the group's sources. These must be called from
// within [stores.Store.Run].
func (g *Group) Bind(store *stores.Store, sink func(topic string) Raw) ([]Raw, error) {
	inputs, err := g.bind(store, sink)
	if err == nil && !slices.Equal(store.States(), g.States) {
		err = fmt.Errorf("the job declared the states %v at first, and now %v: a setup function must declare the same each time", g.States, store.States())
	}
	return inputs, err
}

func (g *Group) bind(store *stores.Store, sink func(topic string) Raw) (inputs []Raw, err error) {
	b := &binding{store, sink, map[any]any{}}
	err = store.Setup(func() {
		for _, src := range g.sources {
			inputs = append(inputs, src.bind(b))
		}
	})
	return inputs, err
}
