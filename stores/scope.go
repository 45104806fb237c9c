package stores

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"
)

// A Kind is a kind of state.
type Kind string

// The names are stored in each task's position.
const (
	KindValue            Kind = "value"
	KindList             Kind = "list"
	KindMap              Kind = "map"
	KindReducing         Kind = "reducing"
	KindAggregating      Kind = "aggregating"
	KindEventTimers      Kind = "event-timers"
	KindProcessingTimers Kind = "processing-timers"
	KindOperatorList     Kind = "operator-list"
	KindUnionList        Kind = "union-list"
	KindBroadcast        Kind = "broadcast"
)

// Keyed reports whether the kind is kept for each key, rather than for each task.
func (k Kind) Keyed() bool { return k != KindOperatorList && k != KindUnionList && k != KindBroadcast }

// KeyOf returns the record's key in the key of an entry, or nil for operator state.
func (k Kind) KeyOf(entry []byte) []byte {
	switch k {
	case KindValue, KindReducing, KindAggregating:
		return entry
	case KindEventTimers, KindProcessingTimers:
		return entry[min(8, len(entry)):]
	case KindList, KindMap:
		_, n := binary.Uvarint(entry)
		return groupOf(entry)[max(0, n):]
	}
	return nil
}

// A Declaration describes a state. Its kind and format must stay the same for its
// stored entries to keep their meaning.
type Declaration struct {
	Name   string
	Kind   Kind
	Format string
	// Fields is the codec's, if it is a [codec.FieldLister].
	Fields map[string]string
	// TTL is zero if entries do not expire.
	TTL                          time.Duration
	RefreshOnRead, ReturnExpired bool
}

// A Scope is where one operator declares its states.
//
// A state's name is unique in the job and names its changelog topic, so it must
// stay the same between deployments.
type Scope struct {
	store *Store
	keyed bool
	keys  Form
}

// NewScope returns a scope for one operator.
func (s *Store) NewScope() *Scope { return &Scope{store: s} }

// NewScopeWithKeys is NewScope for an operator whose states are to have a [View].
func (s *Store) NewScopeWithKeys(keys Form) *Scope { return &Scope{store: s, keys: keys} }

// Keyed reports whether the operator has declared keyed state or timers.
func (sc *Scope) Keyed() bool { return sc.keyed }

var stateName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func (sc *Scope) declare(name string, kind Kind, format string, options []Option) *state {
	s := sc.store
	switch {
	case !stateName.MatchString(name):
		s.Reject(fmt.Errorf("%q cannot name a state: use up to 100 ASCII letters, digits, '.', '_' and '-', starting with a letter or digit", name))
	case s.closed:
		s.fail(fmt.Errorf("state %q was declared in a handler: declare it in the setup function", name))
	case slices.ContainsFunc(s.states, func(st *state) bool { return st.Name == name }):
		s.Reject(fmt.Errorf("state %q is declared twice", name))
	}
	st := &state{
		Name: name, Kind: kind, Format: format,
		store: s, keyed: kind.Keyed(), prefix: append([]byte(name), 0), maxEntry: math.MaxInt32, whole: s.mark == nil, keyForm: sc.keys,
	}
	for _, option := range options {
		option(st)
	}
	if st.TTL == 0 && (st.RefreshOnRead || st.ReturnExpired) {
		s.Reject(fmt.Errorf("state %q has an option for its TTL, but no TTL", name))
	}
	s.states = append(s.states, st)
	sc.keyed = sc.keyed || st.keyed
	return st
}
