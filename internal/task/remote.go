package task

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// This file holds what a task owes to codecs that depend on a service.

// blameless reports whether a failure is no fault of its record or timer.
func blameless(err error) bool {
	return errors.Is(err, codec.ErrUnavailable) || errors.Is(err, codec.ErrMisconfigured)
}

// CheckKeys refuses a group that keeps state by keys from a schema registry. State goes by a key's
// bytes, so a new schema ID would start every key afresh.
func CheckKeys(g *topology.Group) error {
	state := slices.IndexFunc(g.States, func(d stores.Declaration) bool { return d.Kind.Keyed() })
	for _, port := range g.Ports {
		if state >= 0 && port.Key.Remote != nil && !port.Writes && slices.Contains(g.Sources, port.Topic) {
			return fmt.Errorf("state %q would go by the bytes of the keys of topic %q, which change with their schema's ID: "+
				"put a KeyBy before it, and do not declare the topic Murmur2", g.States[state].Name, port.Topic)
		}
	}
	return nil
}
