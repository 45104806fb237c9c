package stores

import (
	"bytes"
	"encoding/binary"
	"unsafe"
)

// Timers is a set of (time, key) pairs that can be taken in order. A job uses it
// through topology.Scope.
//
// An entry's key is the time and then the record's key, so the backend has timers
// in the order in which they fire. The cached ones are in a heap. The backend's
// are read into it a page at a time, and rest remembers how far that has come, so
// that no seek has to pass the tombstones of those that have fired.
type Timers struct {
	*state
	heap []timer
	// rest is the key from which the backend may have timers that the table lacks,
	// unless the state is whole.
	rest   []byte
	taken  uint32
	keyBuf []byte
}

// A timer holds enough of its key for most comparisons.
type timer struct {
	time, head uint64
	entry      uint32
}

// flipSign makes signed times order as unsigned bytes.
const flipSign = 1 << 63

// NewTimers declares a set of timers, of kind [KindEventTimers] or [KindProcessingTimers].
func NewTimers(scope *Scope, name string, kind Kind) *Timers {
	t := &Timers{state: scope.declare(name, kind, "timer", nil)}
	t.index = timerIndex{t}
	return t
}

func (t *Timers) entry(at int64) uint32 {
	t.keyBuf = append(binary.BigEndian.AppendUint64(t.keyBuf[:0], uint64(at)^flipSign), t.currentKey()...)
	index, _ := t.find(t.keyBuf)
	return index
}

// Set adds a timer for the current key, unless it has one at that time.
func (t *Timers) Set(at int64) {
	if index := t.entry(at); t.entries[index].valueLen == 0 {
		t.store.scratch = t.appendHeader(t.store.scratch[:0])
		t.write(index, t.store.scratch)
	}
}

// Delete removes the current key's timer at that time, if it has one.
func (t *Timers) Delete(at int64) { t.remove(t.entry(at)) }

// Next returns the time of the first timer, and whether there is one. It is called
// between records. An error is a fault of the store.
func (t *Timers) Next() (at int64, ok bool, err error) {
	for {
		first := t.first()
		if t.whole || first != nil && bytes.Compare(t.key(first), t.rest) < 0 {
			if first == nil {
				return 0, false, nil
			}
			return int64(t.heap[0].time ^ flipSign), true, nil
		}
		if t.rest, err = t.page(nil, t.rest, pageEntries, t.adopt); err != nil {
			t.store.fault = err
			return 0, false, err
		}
		t.whole = t.rest == nil
	}
}

// Take removes the timer that Next has just found, and returns its key. No failure
// of its handler brings it back.
func (t *Timers) Take() []byte {
	t.taken = t.heap[0].entry
	e := &t.entries[t.taken]
	t.change(t.taken, e, t.value(e), nil)
	return t.key(e)[8:]
}

// PutBack undoes the last Take.
func (t *Timers) PutBack() { t.change(t.taken, &t.entries[t.taken], nil, t.appendHeader(nil)) }

// first returns the earliest cached timer that has not been deleted, or nil.
func (t *Timers) first() *entry {
	for len(t.heap) > 0 {
		e := &t.entries[t.heap[0].entry]
		if e.valueLen > 0 {
			return e
		}
		e.mark(linked, false)
		t.pop()
	}
	return nil
}

func (t *Timers) less(a, b timer) bool {
	if a.time != b.time {
		return a.time < b.time
	}
	if a.head != b.head {
		return a.head < b.head
	}
	return bytes.Compare(t.key(&t.entries[a.entry]), t.key(&t.entries[b.entry])) < 0
}

// The heap is written out because container/heap would allocate for each timer.
func (t *Timers) push(item timer) {
	t.heap = append(t.heap, item)
	i := len(t.heap) - 1
	for ; i > 0 && t.less(item, t.heap[(i-1)/2]); i = (i - 1) / 2 {
		t.heap[i] = t.heap[(i-1)/2]
	}
	t.heap[i] = item
}

func (t *Timers) pop() {
	n := len(t.heap) - 1
	item, i := t.heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && t.less(t.heap[child+1], t.heap[child]) {
			child++
		}
		if !t.less(t.heap[child], item) {
			break
		}
		t.heap[i], i = t.heap[child], child
	}
	t.heap[i] = item
	t.heap = t.heap[:n]
}

// A timerIndex keeps the methods of an index out of the way of those of a state.
type timerIndex struct{ *Timers }

func (t timerIndex) link(index uint32) {
	key := t.key(&t.entries[index])
	t.push(timer{head(key), head(key[min(8, len(key)):]), index})
}

func (t timerIndex) covers(key []byte) bool { return bytes.Compare(key, t.rest) < 0 }

func (t timerIndex) size() int { return cap(t.heap) * int(unsafe.Sizeof(timer{})) }

// shrink drops every timer. The earliest are the ones worth caching, and one page
// brings them back.
func (t timerIndex) shrink(int) {
	if first := t.first(); first != nil && (t.whole || t.covers(t.key(first))) {
		t.rest, t.whole = bytes.Clone(t.key(first)), false
	}
	t.table, t.heap = table{}, nil
}
