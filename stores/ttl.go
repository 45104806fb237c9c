package stores

import (
	"fmt"
	"math"
	"time"
)

// An Option changes how a keyed state behaves.
type Option func(*state)

// TTL makes each value, list element and map entry expire when d has passed on the
// wall clock since it was written. An expired item is never returned, and leaves
// the disk and the changelog without being read.
//
// A later deployment may add, change or remove a TTL. It then applies to what is
// stored, by the time of each write; what had already expired stays gone.
func TTL(d time.Duration) Option {
	return func(st *state) {
		if d < time.Millisecond {
			st.store.Reject(fmt.Errorf("state %q has a TTL of %v, which is under a millisecond", st.Name, d))
		}
		st.TTL = d.Truncate(time.Millisecond)
	}
}

// RefreshOnRead makes a read of a live item restart its [TTL], as a write does.
// Each such read is then a write to the changelog.
func RefreshOnRead() Option { return func(st *state) { st.RefreshOnRead = true } }

// ReturnExpired lets a read see an item whose [TTL] has passed, if it has not been
// cleaned up yet. Results then depend on when clean-up ran.
func ReturnExpired() Option { return func(st *state) { st.ReturnExpired = true } }

// An Expiry is what a task's position keeps about the ages of one state's
// entries. Both times are in milliseconds.
type Expiry struct {
	// Floor is the time before which every write has expired. It never falls, so
	// nothing returns when a clock goes back or a TTL is raised.
	Floor int64 `json:"floor,omitempty"`
	// Newest is no earlier than the last write.
	Newest int64 `json:"newest,omitempty"`
}

// At returns e as it is at a later time, under ttl.
func (e Expiry) At(now int64, ttl time.Duration) Expiry {
	if ttl > 0 {
		e.Floor = max(e.Floor, now-ttl.Milliseconds()+1)
	}
	return e
}

// Expiry returns a state's, as of the store's time.
func (s *Store) Expiry(state int) Expiry { return s.states[state].expiry }

// SetExpiry sets a state's, as the task opens.
func (s *Store) SetExpiry(state int, e Expiry) { s.states[state].expiry = e }

// SetTime sets the clock, in milliseconds, by which entries are stamped and expire.
func (s *Store) SetTime(now int64) {
	s.now = now
	for _, st := range s.states {
		st.expiry = st.expiry.At(now, st.TTL)
	}
}

// Expire lets the backend drop a state's entries from before floor, which must
// have been committed. With sweep, it is to do so soon.
func (s *Store) Expire(state int, floor int64, sweep bool) {
	prefix := s.states[state].prefix
	s.backend.Expire(prefix, after(prefix), floor, sweep)
}

// Discard is Expire for all the entries of a state that is no longer declared.
func (s *Store) Discard(name string, sweep bool) {
	prefix := append([]byte(name), 0)
	s.backend.Expire(prefix, after(prefix), math.MaxInt64, sweep)
}

// expired does not touch the value of a state with no floor, which spares a scan a miss of the
// processor's cache for each entry.
func (st *state) expired(value []byte) bool {
	return st.expiry.Floor > 0 && WrittenAt(value) < st.expiry.Floor
}

// visible reports whether a read may return value.
func (st *state) visible(value []byte) bool {
	return value != nil && (st.ReturnExpired || !st.expired(value))
}

// visit applies the TTL's rules to a read of an entry, and returns what its codec
// wrote, or nil. The result is valid until the next use of the store.
//
// An expired entry that will never be returned is not deleted. Nothing can see it,
// and the backend and the broker each drop it for nothing.
func (st *state) visit(key, value []byte) []byte {
	switch {
	case !st.visible(value):
		return nil
	case st.expired(value):
		st.store.scratch = append(st.store.scratch[:0], value...)
		value = st.store.scratch
		st.put(key, nil)
	case st.RefreshOnRead && WrittenAt(value) < st.store.now:
		st.store.scratch = append(st.appendHeader(st.store.scratch[:0]), Payload(value)...)
		value = st.store.scratch
		st.put(key, value)
	}
	return Payload(value)
}
