package main

import (
	"bytes"
	"fmt"

	"github.com/bytedance/sonic"
)

// A model knows what a job answers to each order. It is shown each key's outputs in order, and keeps
// nothing for each input, so a run may be of any length.
type model struct {
	// answered reports whether the input with an ID has an output. If it is nil, all have.
	answered func(id int) bool
	// read finds the input that an output value answers.
	read func(value []byte) (id int, err error)
	// verify fails if the value that was just read is wrong for its input.
	verify func(e event) error
	// clock, unless it is nil, gives the value that releases the outputs of so many inputs.
	clock func(inputs int) []byte
}

// An answer is any job's output, less the fields that are absent.
type answer struct {
	ID    int `json:"id"`
	Count int `json:"count"`
	Sum   int `json:"sum"`
	Due   int `json:"due"`
}

// No right output is negative, so a missing field shows.
const absent = -1

var strictJSON = sonic.Config{DisallowUnknownFields: true, CaseSensitive: true}.Froze()

func answerModel(in input, right func(e event) answer) model {
	var got answer
	decode := func(value []byte, a *answer) error { return strictJSON.Unmarshal(value, a) }
	if in.avro {
		decode = readAvroAnswer
	}
	return model{
		read: func(value []byte) (int, error) {
			got = answer{absent, absent, absent, absent}
			err := decode(value, &got)
			if got.Due != absent {
				return got.Due - timerDelay - firstMilli, err
			}
			return got.ID, err
		},
		verify: func(e event) error {
			if want := right(e); got != want {
				return fmt.Errorf("want %+v, unless an earlier output is lost or out of order", want)
			}
			return nil
		},
	}
}

type totals struct{ count, sum int }

func (t *totals) add(e event) answer {
	t.count++
	t.sum += e.n
	return answer{e.id, t.count, t.sum, absent}
}

// totalsModel is the count of a key's orders, and the sum of their n.
func totalsModel(in input) model {
	byKey := make([]totals, in.keys)
	return answerModel(in, func(e event) answer { return byKey[e.key].add(e) })
}

// dedupeModel is the ID of each order that is not a repeat.
func dedupeModel(in input) model {
	m := answerModel(in, func(e event) answer { return answer{e.id, absent, absent, absent} })
	m.answered = func(id int) bool { return in.event(id).id == id }
	return m
}

// listModel appends each n to its key's list. An n under 5 then empties it, and gives its length and sum.
func listModel(in input) model {
	drains := func(e event) bool { return e.n < 5 }
	// Most inputs have no output, so it goes through them itself, as far as it has been asked.
	lists, waiting, next := make([]totals, in.keys), map[int]answer{}, 0
	m := answerModel(in, func(asked event) answer {
		for ; next <= asked.id; next++ {
			e := in.event(next)
			if a := lists[e.key].add(e); drains(e) {
				waiting[e.id], lists[e.key] = a, totals{}
			}
		}
		defer delete(waiting, asked.id)
		return waiting[asked.id]
	})
	m.answered = func(id int) bool { return drains(in.event(id)) }
	return m
}

// mapModel is how often the key has had this order's n.
func mapModel(in input) model {
	counts := make([][100]int, in.keys)
	return answerModel(in, func(e event) answer {
		counts[e.key][e.n]++
		return answer{e.id, counts[e.key][e.n], absent, absent}
	})
}

// timerDelay is in milliseconds of event time, and so is also how many timers are waiting.
const timerDelay = 60_000

// timersModel is the time of a timer that each order sets. An order with a negative ID sets none.
func timersModel(in input) model {
	m := answerModel(in, func(e event) answer { return answer{absent, absent, absent, firstMilli + e.id + timerDelay} })
	m.clock = func(inputs int) []byte { return fmt.Appendf(nil, `{"id":-1,"ts":%d}`, firstMilli+inputs+timerDelay) }
	return m
}

// copyModel is the input unchanged.
func copyModel(in input) model {
	var got, want []byte
	return model{
		read: func(value []byte) (int, error) {
			var order answer
			got = value
			err := sonic.Unmarshal(value, &order)
			return order.ID, err
		},
		verify: func(e event) error {
			if want = in.appendValue(want[:0], e); !bytes.Equal(got, want) {
				return fmt.Errorf("want %s", want)
			}
			return nil
		},
	}
}
