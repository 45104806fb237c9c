package stores

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"unsafe"
)

// One record's writes must fit in memory and in one transaction. These limits
// are fixed, so that no result depends on a setting.
const (
	MaxRecordWrites = 1_000_000
	MaxRecordBytes  = 64 << 20
)

// An undoLog holds what the current record overwrote.
type undoLog struct {
	steps   []undoStep
	values  []byte
	written int // bytes
	pending int // Store.pending when the record began
}

type undoStep struct {
	state  *state
	index  uint32
	oldLen uint32 // of its part of values
	flags  flags
}

// unwind is the panic with which a state call, which returns no error, leaves a
// handler. The cause is kept on the store.
type unwind struct{}

// A PanicError is a panic in user code.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Setup runs the code that declares the states. Afterwards none can be added.
func (s *Store) Setup(declare func()) error {
	err := s.Aside(declare)
	s.closed = true
	return cmp.Or(s.fault, err)
}

// Aside runs user code that may not use state, and returns why it failed.
func (s *Store) Aside(do func()) error {
	rejected, _ := s.Run(nil, func() error {
		s.active = false
		do()
		return nil
	})
	return rejected
}

// Run calls handle with key, which may be nil, as the current key.
//
// If handle returns an error, panics or is rejected, its writes are undone and
// the cause is returned as rejected. A fault is a failure of storage rather than
// of the record; the store is then of no further use.
func (s *Store) Run(key []byte, handle func() error) (rejected, fault error) {
	s.record, s.runs = s.record+1, s.runs+1
	s.key, s.active, s.rejection = key, true, nil
	if next := s.inBatch + 1; next < len(s.batch) && unsafe.SliceData(s.batch[next]) == unsafe.SliceData(key) {
		s.inBatch = next
	}
	u := &s.undo
	u.steps, u.values, u.written, u.pending = u.steps[:0], u.values[:0], 0, s.pending
	defer func() {
		if p := recover(); p != nil && p != (unwind{}) {
			rejected = &PanicError{fmt.Sprint(p), debug.Stack()}
		}
		s.key, s.active, s.broadcast = nil, false, ""
		s.record++
		if s.rejection != nil {
			rejected = s.rejection
		}
		if rejected != nil {
			s.rollback()
		}
		fault = s.fault
	}()
	return handle(), nil
}

// Fault returns the failure of storage that has ended the store's use, if there has been one.
func (s *Store) Fault() error { return s.fault }

// AllowBroadcast lets the rest of the current Run write the named broadcast state.
func (s *Store) AllowBroadcast(name string) { s.broadcast = name }

// Reject fails the current record and unwinds its handler.
func (s *Store) Reject(cause error) {
	if s.rejection == nil {
		s.rejection = cause
	}
	panic(unwind{})
}

func (s *Store) fail(cause error) {
	if s.fault == nil {
		s.fault = cause
	}
	panic(unwind{})
}

// add notes an entry as it is before a write of size bytes, unless that would be
// one too many.
func (u *undoLog) add(step undoStep, old []byte, size int) bool {
	if u.written += size; len(u.steps) == MaxRecordWrites || u.written > MaxRecordBytes {
		return false
	}
	u.steps, u.values = append(u.steps, step), append(u.values, old...)
	return true
}

func (s *Store) rollback() {
	u := &s.undo
	for _, step := range slices.Backward(u.steps) {
		st := step.state
		e := &st.entries[step.index]
		start := len(u.values) - int(step.oldLen)
		st.set(e, u.values[start:])
		u.values = u.values[:start]
		// The index may have let go of the entry meanwhile, so that flag stays as it is.
		e.flags = step.flags&^linked | e.flags&linked
		st.link(step.index)
		// An index may have passed over the backend's entry while this one hid it.
		if e.is(unread) && st.index != nil {
			s.fault = cmp.Or(s.fault, st.load([]uint32{step.index}))
		}
		if !e.is(changed) {
			if st.changed = st.changed[:len(st.changed)-1]; s.keepsCommitted {
				st.priors.truncate(len(st.changed))
			}
		}
	}
	s.pending = u.pending
}
