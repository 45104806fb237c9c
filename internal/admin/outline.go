package admin

import (
	"fmt"
	"time"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// A GroupOutline is one part of a job, as people are shown it.
type GroupOutline struct {
	Sources    []string       `json:"sources"`
	Broadcasts []string       `json:"broadcasts,omitempty"`
	Operators  []string       `json:"operators,omitempty"`
	States     []StateOutline `json:"states,omitempty"`
	Sinks      []string       `json:"sinks,omitempty"`
}

// A StateOutline has its TTL in milliseconds.
type StateOutline struct {
	Name string      `json:"name"`
	Kind stores.Kind `json:"kind"`
	TTL  int64       `json:"ttl,omitempty"`
}

func (s StateOutline) String() string {
	if s.TTL > 0 {
		return fmt.Sprintf("%s: %s, for %v", s.Name, s.Kind, time.Duration(s.TTL)*time.Millisecond)
	}
	return fmt.Sprintf("%s: %s", s.Name, s.Kind)
}

// Outline returns that of each group.
func Outline(groups []*topology.Group) (outlines []GroupOutline) {
	for _, g := range groups {
		o := GroupOutline{Sources: g.Sources, Operators: g.Operators, Sinks: g.Sinks}
		for _, b := range g.Broadcasts {
			o.Broadcasts = append(o.Broadcasts, b.Topic)
		}
		for _, state := range g.States {
			o.States = append(o.States, StateOutline{state.Name, state.Kind, state.TTL.Milliseconds()})
		}
		outlines = append(outlines, o)
	}
	return outlines
}
