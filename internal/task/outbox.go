package task

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// An outbox lets the job merge a record into one that the open epoch already has.
type outbox struct {
	*Task
	// places has, by a hash of its key and time, where a message may be. Each is checked when it
	// is used, so none need be cleared, and a collision only loses a merge.
	places []uint32
	held   int
	heldAt int64
	// amended has the messages as they were before the current record.
	amended []amendment
}

type amendment struct {
	index int
	was   message
}

var outboxSeed = maphash.MakeSeed()

// Held implements topology.Outbox.
func (o *outbox) Held(topic string, key []byte, at int64) ([]byte, bool) {
	const places = 1 << 14
	if o.places == nil {
		o.places = make([]uint32, places)
	}
	index := len(o.Logs) + slices.Index(o.Group.Sinks, topic)
	place := &o.places[(maphash.Bytes(outboxSeed, key)+maphash.Comparable(outboxSeed, at+int64(index)))%places]
	// A late record stays behind the announcement that makes it so.
	if e := o.epoch; int(*place) < e.Len() && (!o.started || at > o.announced.Watermark) {
		m := &e.messages[*place]
		if data := e.data[m.start:]; int(m.topic) == index && int(m.keyLen) == len(key) && bytes.Equal(data[:m.keyLen], key) {
			if was, value, err := unwrap(data[m.keyLen:][:m.valueLen]); err == nil && was == at {
				o.held, o.heldAt = int(*place), at
				return value, true
			}
		}
	}
	*place = uint32(o.epoch.Len())
	return nil, false
}

// Amend implements topology.Outbox.
func (o *outbox) Amend(value []byte) error {
	e := o.epoch
	m := &e.messages[o.held]
	key := e.data[m.start:][:m.keyLen]
	o.envelope = wrap(o.envelope[:0], o.heldAt, value)
	if bytes.Equal(o.envelope, e.data[m.start:][m.keyLen:][:m.valueLen]) {
		return nil
	}
	if err := o.admit(&o.topics[m.topic], key, len(key)+len(o.envelope), m.time); err != nil {
		return err
	}
	o.amended = append(o.amended, amendment{o.held, *m})
	m.start, m.valueLen = uint32(len(e.data)), int32(len(o.envelope))
	e.data = append(append(e.data, key...), o.envelope...)
	return nil
}

// settle follows each record or timer, and undoes what one that failed has amended.
func (o *outbox) settle(failed bool) {
	for i := len(o.amended) - 1; failed && i >= 0; i-- {
		o.epoch.messages[o.amended[i].index] = o.amended[i].was
	}
	o.amended = o.amended[:0]
}
