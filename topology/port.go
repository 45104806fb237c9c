package topology

import (
	"slices"

	"github.com/weir/weir/codec"
)

// A Port is one of the job's own topics, as commands see it.
type Port struct {
	Topic string
	// Writes is set for a sink.
	Writes     bool
	Key, Value codec.View
}

// Remotes returns those of its codecs that depend on a service.
func (p Port) Remotes() []codec.Remote {
	return slices.DeleteFunc([]codec.Remote{p.Key.Remote, p.Value.Remote}, func(r codec.Remote) bool { return r == nil })
}

func (t Topic[K, V]) port(writes bool) Port {
	return Port{t.name, writes, codec.ViewOf(t.key), codec.ViewOf(t.value)}
}

func (t Topic[K, V]) sink(b *binding) Handler[K, V] {
	b.ports = append(b.ports, t.port(true))
	return t.Encoder(b.sink(t.name))
}
