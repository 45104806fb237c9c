package main

import (
	"math"
	"math/rand/v2"
	"strconv"
)

// firstMilli is the time of the first input. Each order is a millisecond after the last.
const firstMilli = 1767225600000

// input is an endless series of events. Each depends only on the seed and its ID, so the checker
// can make any of them again.
type input struct {
	seed   uint64
	fields fieldOrder
	keys   int
	// avro is set if orders and answers are in Avro, and not JSON.
	avro bool
	// textKeys is set if the contender writes a number in a key as text, which a pipeline must.
	textKeys bool
	// fills makes the first events take each key once.
	fills bool
	// zipf makes a key's share of the events fall as one over its rank. Otherwise all are equal.
	zipf bool
	// repeats makes every tenth event a copy, ID and all, of one of the 10,000 before it.
	repeats bool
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
	draw := source.Uint64()
	if in.repeats && id%10 == 9 {
		return in.event(id - 1 - int(draw%uint64(min(id, 10_000))))
	}
	e := event{
		id:        id,
		key:       int(draw % uint64(in.keys)),
		n:         int(source.Uint64() % 100),
		note:      source.Uint64(),
		noteBytes: in.noteBytes,
	}
	switch {
	case in.fills && id < in.keys:
		e.key = in.scatter(id)
	case in.zipf:
		e.key = in.scatter(int(math.Pow(float64(in.keys+1), float64(draw>>11)/(1<<53))) - 1)
	}
	return e
}

// scatter gives each rank a key of its own. Keys in order would spare RocksDB its compactions, and
// put the hot ones in the same blocks. Steps of a prime that is greater than their number reach each once.
func (in input) scatter(rank int) int {
	const prime = 2_654_435_761
	return rank * prime % in.keys
}

func (e event) appendKey(b []byte) []byte {
	b = append(b, 'k')
	for place := 1_000_000; place > max(e.key, 1); place /= 10 {
		b = append(b, '0')
	}
	return strconv.AppendInt(b, int64(e.key), 10)
}

// appendValue appends about 100 bytes of JSON, or more with a long note.
func (in input) appendValue(b []byte, e event) []byte {
	if in.avro {
		return e.appendAvro(b)
	}
	return in.fields.appendObject(b, 5, func(b []byte, field int) []byte {
		switch field {
		case 0:
			return strconv.AppendInt(append(b, `"id":`...), int64(e.id), 10)
		case 1:
			return append(e.appendKey(append(b, `"shop":"`...)), '"')
		case 2:
			return strconv.AppendInt(append(b, `"n":`...), int64(e.n), 10)
		case 3:
			return strconv.AppendInt(append(b, `"ts":`...), firstMilli+int64(e.id), 10)
		}
		return append(e.appendNote(append(b, `"note":"`...)), '"')
	})
}

func (e event) appendNote(b []byte) []byte {
	if e.noteBytes == 0 {
		return strconv.AppendUint(append(b, "paid by card, receipt "...), e.note, 36)
	}
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var source rand.PCG
	source.Seed(e.note, 0)
	end := len(b) + e.noteBytes
	for len(b) < end {
		x := source.Uint64()
		b = append(b, letters[x&63], letters[x>>8&63], letters[x>>16&63], letters[x>>24&63],
			letters[x>>32&63], letters[x>>40&63], letters[x>>48&63], letters[x>>56&63])
	}
	return b[:end]
}

// A fieldOrder is a permutation of the fields of the largest JSON object. Nil leaves them in order.
type fieldOrder []int

var usualOrder = fieldOrder{0, 1, 2, 3, 4}

func shuffledOrder(seed uint64) fieldOrder {
	return rand.New(rand.NewPCG(seed, 0)).Perm(len(usualOrder))
}

func (o fieldOrder) appendObject(b []byte, fields int, appendField func(b []byte, field int) []byte) []byte {
	if o == nil {
		o = usualOrder
	}
	separator := byte('{')
	for _, field := range o {
		if field < fields {
			b, separator = appendField(append(b, separator), field), ','
		}
	}
	return append(b, '}')
}
