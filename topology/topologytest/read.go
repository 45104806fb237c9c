package topologytest

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// unread returns what has been committed to a topic since the last call, task by task.
func (d *Driver) unread(topic string) (records []*kgo.Record) {
	d.commit()
	for _, r := range d.tasks {
		all := r.log.topics[topic]
		records = append(records, all[r.log.read[topic]:]...)
		r.log.read[topic] = len(all)
	}
	return records
}

func headersOf(r *kgo.Record) (headers []topology.Header) {
	for _, h := range r.Headers {
		headers = append(headers, topology.Header(h))
	}
	return headers
}

// Output returns what the job has written to a topic since the last call. The
// records of each task are in order, and the tasks come one after another.
func Output[K, V any](d *Driver, topic topology.Topic[K, V]) (records []topology.Record[K, V]) {
	d.t.Helper()
	if !slices.ContainsFunc(d.tasks, func(r *runner) bool { return slices.Contains(r.group.Sinks, topic.Name()) }) {
		d.t.Fatalf("the job does not write topic %q", topic.Name())
	}
	decode := topic.Decoder(func(r topology.Record[K, V]) error {
		records = append(records, r)
		return nil
	})
	for _, r := range d.unread(topic.Name()) {
		d.check(decode(r.Key, r.Value, r.Timestamp, headersOf(r)))
	}
	return records
}

// Values is [Output], for the values alone.
func Values[K, V any](d *Driver, topic topology.Topic[K, V]) (values []V) {
	d.t.Helper()
	for _, r := range Output(d, topic) {
		values = append(values, r.Value)
	}
	return values
}

// A DeadLetter is a record or timer that failed.
type DeadLetter struct {
	Key, Value []byte
	Cause      string
	// Headers has the record's own, and those that say where it came from.
	Headers []topology.Header
}

// DeadLetters returns those that there have been since the last call.
func (d *Driver) DeadLetters() (letters []DeadLetter) {
	for _, r := range d.unread(deadLetterTopic) {
		letter := DeadLetter{Key: r.Key, Value: r.Value, Headers: headersOf(r)}
		for _, h := range r.Headers {
			if h.Key == "weir.error" {
				letter.Cause = string(h.Value)
			}
		}
		letters = append(letters, letter)
	}
	return letters
}

func decode[T any](d *Driver, c codec.Codec[T], data []byte) (value T) {
	d.t.Helper()
	d.check(c.Decode(data, &value))
	return value
}

// A State is what one state holds for one key, or in one task. Reading it changes
// nothing, and leaves out what has expired.
type State struct {
	driver *Driver
	items  []stores.Item
}

// KeyedState returns what the named state holds for a key.
func KeyedState[K any](d *Driver, name string, keys codec.Codec[K], key K) State {
	d.t.Helper()
	encoded, err := keys.Encode([]byte{}, &key)
	d.check(err)
	return d.state(name, d.partitionOf(encoded), encoded)
}

// OperatorState returns what the named operator or broadcast state holds in one task.
func (d *Driver) OperatorState(name string, partition int32) State {
	d.t.Helper()
	return d.state(name, partition, nil)
}

func (d *Driver) state(name string, partition int32, key []byte) State {
	d.t.Helper()
	for _, r := range d.tasks {
		if r.partition == partition && slices.ContainsFunc(r.group.States, func(s stores.Declaration) bool { return s.Name == name }) {
			s := State{driver: d}
			for page := (stores.Page{Next: []byte{}}); page.Next != nil; s.items = append(s.items, page.Items...) {
				var err error
				page, err = r.store.Read(name, key, page.Next, 1000, d.now)
				d.check(err)
			}
			return s
		}
	}
	d.t.Fatalf("the job has no state %q in partition %d", name, partition)
	return State{}
}

// AsValue reads a value or reducing state, or the accumulator of an aggregating one.
func AsValue[T any](s State, c codec.Codec[T]) (value T, ok bool) {
	s.driver.t.Helper()
	if len(s.items) == 0 {
		return value, false
	}
	return decode(s.driver, c, s.items[0].Value), true
}

// AsList reads a list state.
func AsList[T any](s State, c codec.Codec[T]) (list []T) {
	s.driver.t.Helper()
	for _, item := range s.items {
		list = append(list, decode(s.driver, c, item.Value))
	}
	return list
}

// AsMap reads a map or broadcast state.
func AsMap[K comparable, V any](s State, keys codec.Codec[K], values codec.Codec[V]) map[K]V {
	s.driver.t.Helper()
	m := map[K]V{}
	for _, item := range s.items {
		m[decode(s.driver, keys, item.MapKey)] = decode(s.driver, values, item.Value)
	}
	return m
}
