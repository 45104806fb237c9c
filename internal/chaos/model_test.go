package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"math"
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
	// passed has the records that did not fail, in the order of their IDs.
	passed []number
}

const outOfOrder = 700

type number struct{ id, n int64 }

type keyState struct {
	last, sum, count int64
	list             []int64
	counts           map[int64]int64
}

type partitionState struct {
	batch  int
	latest int64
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

	m.passed, p.latest = append(m.passed, number{id, n}), id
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

	for ; p.timers[0].at < id-outOfOrder; p.timers = p.timers[1:] {
		t := p.timers[0]
		m.outputs[t.key] = append(m.outputs[t.key], fmt.Sprint("timer ", t.at, m.keys[t.key].list))
		m.keys[t.key].list = nil
	}
}

// windows returns, by key, the sums of the windows that every partition has passed.
func (m *model) windows() map[string][]string {
	watermark := int64(math.MaxInt64)
	for _, p := range m.partitions {
		watermark = min(watermark, p.latest-outOfOrder-1)
	}
	sums := map[int64]map[string]int64{}
	for _, r := range m.passed {
		for start := r.id / 200 * 200; start > r.id-2000; start -= 200 {
			if sums[start] == nil {
				sums[start] = map[string]int64{}
			}
			sums[start][fmt.Sprint(r.n%7)] += r.n
		}
	}
	results := map[string][]string{}
	for _, start := range slices.Sorted(maps.Keys(sums)) {
		for key, sum := range sums[start] {
			if start+2000-1 <= watermark {
				results[key] = append(results[key], fmt.Sprint(start, sum))
			}
		}
	}
	return sorted(results)
}

// pairs returns the join's results, by key.
func (m *model) pairs() map[string][]string {
	results := map[string][]string{}
	for i, odd := range m.passed {
		for _, even := range m.passed[max(0, i-10):min(len(m.passed), i+21)] {
			if key := fmt.Sprint(odd.n % 11); odd.n%2 == 1 && even.n%2 == 0 && odd.n%11 == even.n%11 && even.id >= odd.id-10 && even.id <= odd.id+20 {
				results[key] = append(results[key], fmt.Sprint(odd.id, even.id, " label ", key))
			}
		}
	}
	return sorted(results)
}

// sorted is for results whose order is not fixed, since their records came from several tasks.
func sorted(byKey map[string][]string) map[string][]string {
	for _, results := range byKey {
		slices.Sort(results)
	}
	return byKey
}
