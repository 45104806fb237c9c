package main

import (
	"math/rand/v2"
	"strconv"
)

// input is an endless series of events. Each depends only on the seed and its ID, so the checker
// can make any of them again.
type input struct {
	seed uint64
	keys int
	// fills makes the first events take each key once.
	fills bool
	// noteBytes, if not 0, is the length of a random note, which takes the place of the usual one.
	noteBytes int
}

type event struct {
	id, key, n int
	note       uint64
	noteBytes  int
}

func (in input) event(id int) event {
	var source rand.PCG
	source.Seed(in.seed, uint64(id))
	e := event{
		id:        id,
		key:       int(source.Uint64() % uint64(in.keys)),
		n:         int(source.Uint64() % 100),
		note:      source.Uint64(),
		noteBytes: in.noteBytes,
	}
	if in.fills && id < in.keys {
		// Keys in order would spare RocksDB its compactions. Steps of a prime that is greater than
		// their number reach each one once.
		const prime = 2_654_435_761
		e.key = id * prime % in.keys
	}
	return e
}

func (e event) appendKey(b []byte) []byte {
	b = append(b, 'k')
	for place := 1_000_000; place > max(e.key, 1); place /= 10 {
		b = append(b, '0')
	}
	return strconv.AppendInt(b, int64(e.key), 10)
}

// appendValue appends about 100 bytes of JSON, or more with a long note.
func (e event) appendValue(b []byte) []byte {
	const firstMilli = 1767225600000
	b = strconv.AppendInt(append(b, `{"id":`...), int64(e.id), 10)
	b = e.appendKey(append(b, `,"shop":"`...))
	b = strconv.AppendInt(append(b, `","n":`...), int64(e.n), 10)
	b = strconv.AppendInt(append(b, `,"ts":`...), firstMilli+int64(e.id), 10)
	b = e.appendNote(append(b, `,"note":"`...))
	return append(b, `"}`...)
}

func (e event) appendNote(b []byte) []byte {
	if e.noteBytes == 0 {
		return strconv.AppendUint(append(b, "paid by card, receipt "...), e.note, 36)
	}
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var source rand.PCG
	source.Seed(e.note, 0)
	for range e.noteBytes {
		b = append(b, letters[source.Uint64()%uint64(len(letters))])
	}
	return b
}
