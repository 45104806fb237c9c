package topology

import (
	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// OnBroadcast declares broadcast state: a map that each task builds for itself from
// every partition of a topic. Only handle can write it. The operator's other
// handlers read it through the result.
//
// A task catches up with the topic whenever it opens, before it takes any input.
// After that, the order between the topic's records and the input's is not fixed.
// handle has no current key, so it cannot use keyed state, and what it emits has a
// null key.
func OnBroadcast[K, Out, BK, BV, MK, MV any](
	s *Scope[K, Out], topic Topic[BK, BV],
	name string, keys codec.Codec[MK], values codec.Codec[MV],
	handle func(Record[BK, BV], *stores.Map[MK, MV]) error,
) stores.MapReader[MK, MV] {
	b := s.binding
	if err := topic.check(); err != nil {
		b.store.Reject(err)
	}
	state := stores.NewBroadcast(s.State, name, keys, values)
	b.broadcasts = append(b.broadcasts, Broadcast{Topic: topic.name, State: name})
	b.ports = append(b.ports, topic.port(false))
	b.Broadcasts = append(b.Broadcasts, topic.input(func(r Record[BK, BV]) error {
		b.store.AllowBroadcast(name)
		s.current, s.active = Record[K, struct{}]{Time: r.Time, Headers: r.Headers, NullKey: true}, true
		return s.leave(handle(r, state))
	}))
	return state
}
