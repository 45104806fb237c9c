package task

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// An outbox lets the job merge a record into one that the open epoch already has.
type outbox struct {
	*Task
	// hints has, by a hash of its key and time, where a message may be. Each is checked when it
	// is used, so none need be cleared, and a collision only loses a merge.
	hints  []hint
	held   int
	heldAt int64
	// amended has the messages as they were before the current record.
	amended []amendment
}

// A hint's hash spares a look at most messages that are not the one.
type hint struct{ hash, index uint32 }

type amendment struct {
	index int
	was   place
}

var outboxSeed = maphash.MakeSeed()

// Held implements topology.Outbox.
func (o *outbox) Held(topic string, key []byte, at int64) ([]byte, bool) {
	const hints = 1 << 14
	if o.hints == nil {
		o.hints = make([]hint, hints)
	}
	index := len(o.Logs) + slices.Index(o.Group.Sinks, topic)
	hash := maphash.Bytes(outboxSeed, key) + maphash.Comparable(outboxSeed, at+int64(index))
	h := &o.hints[hash%hints]
	// A late record stays behind the announcement that makes it so.
	if e := o.epoch; h.hash == uint32(hash>>32) && int(h.index) < e.Len() && (!o.started || at > o.announced.Watermark) {
		m := e.message(int(h.index))
		if heldKey, held := m.contents(); m.number(topicAt) == index && heldKey != nil && bytes.Equal(heldKey, key) {
			if was, value, err := unwrap(held); err == nil && was == at {
				o.held, o.heldAt = int(h.index), at
				return value, true
			}
		}
	}
	*h = hint{uint32(hash >> 32), uint32(o.epoch.Len())}
	return nil, false
}

// Amend implements topology.Outbox.
func (o *outbox) Amend(value []byte) error {
	e := o.epoch
	m := e.message(o.held)
	key, held := m.contents()
	if o.envelope = wrap(o.envelope[:0], o.heldAt, value); bytes.Equal(o.envelope, held) {
		return nil
	}
	if err := o.admit(&o.topics[m.number(topicAt)], key, len(key)+len(o.envelope), m.time()); err != nil {
		return err
	}
	o.amended = append(o.amended, amendment{o.held, e.places[o.held]})
	e.replace(o.held, o.envelope)
	return nil
}

// settle follows each record or timer, and undoes what one that failed has amended.
func (o *outbox) settle(failed bool) {
	for i := len(o.amended) - 1; failed && i >= 0; i-- {
		o.epoch.places[o.amended[i].index] = o.amended[i].was
	}
	o.amended = o.amended[:0]
}
