package conformance

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"
)

// The state of one key, as a job sees it. Weir's handles and the model's both fit.
type handles struct {
	value interface {
		Get() (int64, bool)
		Set(int64)
		Clear()
	}
	list, taskList interface {
		Add(...int64)
		Replace(...int64)
		All() iter.Seq[int64]
		Clear()
	}
	dict interface {
		Get(int64) (int64, bool)
		Put(int64, int64)
		Remove(int64)
		All() iter.Seq2[int64, int64]
		IsEmpty() bool
		Clear()
	}
	timers [2]interface {
		Set(time.Time)
		Delete(time.Time)
	} // in event time and in processing time
	clocks func() [2]int64
}

// A model is the whole of Weir's state model as one map, with nothing cached,
// logged or restored.
type model struct {
	cells          map[address]cell
	ttl            int64 // 0: none
	refresh        bool
	now, watermark int64
	key            string
	sequence       int64
}

type address struct {
	state, key string
	index      int64
}

type cell struct{ value, writtenAt int64 }

// A modelState is one state of a model, seen as a map from integers.
type modelState struct {
	*model
	name    string
	expires bool
}

func (s modelState) at(index int64) address {
	if s.name == "task list" {
		return address{s.name, "", index}
	}
	return address{s.name, s.key, index}
}

func (s modelState) live(a address) bool {
	c, ok := s.cells[a]
	return ok && (!s.expires || s.ttl == 0 || s.now < c.writtenAt+s.ttl)
}

func (s modelState) Put(index, value int64) { s.cells[s.at(index)] = cell{value, s.now} }
func (s modelState) Remove(index int64)     { delete(s.cells, s.at(index)) }

func (s modelState) Get(index int64) (int64, bool) {
	if !s.live(s.at(index)) {
		return 0, false
	}
	value := s.cells[s.at(index)].value
	if s.refresh {
		s.Put(index, value)
	}
	return value, true
}

func (s modelState) indexes() (indexes []int64) {
	for a := range s.cells {
		if a == s.at(a.index) && s.live(a) {
			indexes = append(indexes, a.index)
		}
	}
	slices.Sort(indexes)
	return indexes
}

func (s modelState) IsEmpty() bool { return len(s.indexes()) == 0 }

func (s modelState) Clear() {
	maps.DeleteFunc(s.cells, func(a address, _ cell) bool { return a == s.at(a.index) })
}

func (s modelState) All() iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for _, index := range s.indexes() {
			if value, ok := s.Get(index); ok && !yield(index, value) {
				return
			}
		}
	}
}

type (
	modelValue  struct{ modelState }
	modelList   struct{ modelState }
	modelTimers struct{ modelState }
)

func (v modelValue) Get() (int64, bool)   { return v.modelState.Get(0) }
func (v modelValue) Set(value int64)      { v.Put(0, value) }
func (t modelTimers) Set(at time.Time)    { t.Put(at.UnixMilli(), 0) }
func (t modelTimers) Delete(at time.Time) { t.Remove(at.UnixMilli()) }

func (l modelList) Add(values ...int64) {
	for _, value := range values {
		l.sequence++
		l.Put(l.sequence, value)
	}
}

func (l modelList) Replace(values ...int64) {
	l.Clear()
	l.Add(values...)
}

func (l modelList) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, value := range l.modelState.All() {
			if !yield(value) {
				return
			}
		}
	}
}

var timerStates = [2]string{"event", "processing"}

func (m *model) handles() handles {
	h := handles{
		value: modelValue{modelState{m, "value", true}}, dict: modelState{m, "map", true},
		list: modelList{modelState{m, "list", true}}, taskList: modelList{modelState{m, "task list", false}},
		clocks: func() [2]int64 { return [2]int64{m.watermark, m.now} },
	}
	for i, name := range timerStates {
		h.timers[i] = modelTimers{modelState{m, name, false}}
	}
	return h
}

// takeTimer removes the first timer of a kind that is due.
func (m *model) takeTimer(kind int) (first address, ok bool) {
	first.index = math.MaxInt64
	for a := range m.cells {
		if a.state == timerStates[kind] && a.index <= m.handles().clocks()[kind] && cmp.Or(cmp.Compare(a.index, first.index), cmp.Compare(a.key, first.key)) < 0 {
			first, ok = a, true
		}
	}
	delete(m.cells, first)
	return first, ok
}
