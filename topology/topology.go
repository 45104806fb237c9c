// Package topology is how a job says what it does: which topics it reads, what
// happens to each record, and where the results go. It does no I/O; package
// processor runs what it declares.
package topology

import "time"

// A Topology is a job. Build it on one goroutine, then hand it to the processor.
// Mistakes made while building it are reported together when it starts.
type Topology struct {
	name     string
	sources  []*source
	mistakes []error
}

// New returns an empty job. Its name is the default application ID.
func New(name string) *Topology { return &Topology{name: name} }

// Name returns the name given to [New].
func (t *Topology) Name() string { return t.name }

func (t *Topology) mistake(err error) {
	if err != nil {
		t.mistakes = append(t.mistakes, err)
	}
}

// A Record is one Kafka record, decoded.
type Record[K, V any] struct {
	Key   K
	Value V
	// Time is the Kafka timestamp, unless the topic has [Topic.TimeFrom].
	Time    time.Time
	Headers []Header
	// NullKey tells a null key, for which Key is zero, from an empty one. A null
	// key stays null on its way to a sink, and cannot enter keyed state.
	NullKey bool
}

// A Header is one Kafka record header. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// A Handler takes one record. If it returns an error or panics, everything that
// the input record caused is undone, and that record is dead-lettered.
type Handler[K, V any] func(Record[K, V]) error
