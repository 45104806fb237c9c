package chaos

import (
	"cmp"
	"fmt"
	"slices"
)

// A model is the job in plain Go, with no faults.
type model struct {
	rule        int64
	keys        map[string]*keyState
	partitions  map[int32]*partitionState
	outputs     map[string][]string
	echoes      map[string][]int64
	deadLetters int
}

type keyState struct {
	last, sum, count int64
	list             []int64
	counts           map[int64]int64
}

type partitionState struct {
	batch  int
	timers []timer // in order, since times only rise
}

type timer struct {
	at  int64
	key string
}

func newModel(rule int64) *model {
	return &model{
		rule: rule, keys: map[string]*keyState{}, partitions: map[int32]*partitionState{},
		outputs: map[string][]string{}, echoes: map[string][]int64{},
	}
}

func (m *model) add(partition int32, key string, id, n int64) {
	if n%97 == 0 {
		m.deadLetters++
		return
	}
	k := cmp.Or(m.keys[key], &keyState{counts: map[int64]int64{}})
	p := cmp.Or(m.partitions[partition], new(partitionState))
	m.keys[key], m.partitions[partition] = k, p

	previous := k.last
	k.last, k.sum, k.count, k.list = id, k.sum+n, k.count+1, append(k.list, n)
	k.counts[n%5]++
	delete(k.counts, n%13)
	if p.batch++; n%10 == 0 {
		p.batch = 1
	}
	p.timers = append(slices.DeleteFunc(p.timers, func(t timer) bool { return t.key == key }), timer{id + 500, key})
	m.outputs[key] = append(m.outputs[key], fmt.Sprint(id, previous, k.list, k.counts, k.sum, k.sum/k.count, p.batch, m.rule))
	m.echoes[key] = append(m.echoes[key], id)

	for ; p.timers[0].at < id; p.timers = p.timers[1:] {
		t := p.timers[0]
		m.outputs[t.key] = append(m.outputs[t.key], fmt.Sprint("timer ", t.at, m.keys[t.key].list))
		m.keys[t.key].list = nil
	}
}
