package task

import (
	"encoding/binary"
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/topology"
)

// A buffer holds messages with next to no pointers for the collector to follow. Its pages are shared by
// all tasks, so one that is busy for a while neither copies what it has nor keeps the room afterwards.
type buffer struct {
	// The first page is small, and the buffer's own: most epochs of most tasks need no more.
	pages   [][]byte
	filled  int // the bytes in all pages but the last
	places  []place
	headers []kgo.RecordHeader
}

// A place is where a message starts.
type place struct{ page, offset uint32 }

const (
	firstPageSize = 1 << 10
	pageSize      = 32 << 10
)

var pages = sync.Pool{New: func() any { return new([pageSize]byte) }}

// A message is kept as its time, these numbers of four bytes each, its key and its value.
const (
	topicAt = 8 + 4*iota
	// A negative length is null. That of a key is -2-n for partition n.
	keyLenAt
	valueLenAt
	firstHeaderAt
	endHeaderAt
	keyAt
)

type message []byte

func (m message) number(at int) int { return int(int32(binary.LittleEndian.Uint32(m[at:]))) }

func (m message) setNumber(at, n int) { binary.LittleEndian.PutUint32(m[at:], uint32(n)) }

func (m message) time() int64 { return int64(binary.LittleEndian.Uint64(m)) }

func (m message) contents() (key, value []byte) {
	rest := m[keyAt:]
	if n := m.number(keyLenAt); n >= 0 {
		key, rest = rest[:n:n], rest[n:]
	}
	if n := m.number(valueLenAt); n >= 0 {
		value = rest[:n:n]
	}
	return key, value
}

func (b *buffer) message(i int) message { return b.pages[b.places[i].page][b.places[i].offset:] }

func (b *buffer) size() int {
	return b.filled + len(b.pages[len(b.pages)-1]) + len(b.places)*int(unsafe.Sizeof(place{})) + len(b.headers)*int(unsafe.Sizeof(kgo.RecordHeader{}))
}

// reserve returns room for size bytes.
func (b *buffer) reserve(size int) (place, []byte) {
	last := len(b.pages) - 1
	if page := b.pages[last]; size > cap(page)-len(page) {
		if b.filled, last = b.filled+cap(page), last+1; size > pageSize {
			b.pages = append(b.pages, make([]byte, 0, size))
		} else {
			b.pages = append(b.pages, pages.Get().(*[pageSize]byte)[:0])
		}
	}
	start := len(b.pages[last])
	b.pages[last] = b.pages[last][:start+size]
	return place{uint32(last), uint32(start)}, b.pages[last][start:]
}

func (b *buffer) add(topic int, key, value []byte, at int64, headers []topology.Header) message {
	where, room := b.reserve(keyAt + len(key) + len(value))
	b.places = append(b.places, where)
	m := message(room)
	binary.LittleEndian.PutUint64(m, uint64(at))
	m.setNumber(topicAt, topic)
	m.setNumber(keyLenAt, nullableLen(key))
	m.setNumber(valueLenAt, nullableLen(value))
	m.setNumber(firstHeaderAt, len(b.headers))
	m.setNumber(endHeaderAt, len(b.headers)+len(headers))
	copy(m[keyAt+copy(m[keyAt:], key):], value)
	for _, h := range headers {
		if h.Value != nil {
			_, room := b.reserve(len(h.Value))
			h.Value = room[:copy(room, h.Value)]
		}
		b.headers = append(b.headers, kgo.RecordHeader(h))
	}
	return m
}

// addFor adds a message with no key, for one partition.
func (b *buffer) addFor(topic int, partition int32, value []byte, at int64) {
	b.add(topic, nil, value, at, nil).setNumber(keyLenAt, -2-int(partition))
}

// replace gives the i-th message another value. Its old place stays good.
func (b *buffer) replace(i int, value []byte) {
	old := b.message(i)
	key, _ := old.contents()
	where, room := b.reserve(keyAt + len(key) + len(value))
	copy(room[copy(room, old[:keyAt+len(key)]):], value)
	message(room).setNumber(valueLenAt, len(value))
	b.places[i] = where
}

// truncate drops every message from the n-th on. They count in the size until the reset.
func (b *buffer) truncate(n int) { b.places = b.places[:n] }

func (b *buffer) reset() {
	for _, page := range b.pages {
		if cap(page) == pageSize {
			pages.Put((*[pageSize]byte)(page[:pageSize]))
		}
	}
	clear(b.pages[1:])
	clear(b.headers)
	*b = buffer{pages: append(b.pages[:0], b.pages[0][:0]), places: b.places[:0], headers: b.headers[:0]}
}

func nullableLen(b []byte) int {
	if b == nil {
		return -1
	}
	return len(b)
}
