package topology

import (
	"fmt"
	"time"

	"github.com/weir/weir/stores"
)

// sessions keeps session windows, latest first, by their start and with their end.
//
// A record that extends a session leaves its timer alone. When that fires too soon, it is
// set again for the end that the session then has.
type sessions[K, V, Acc any] struct {
	*windower[K, V, Acc]
	gap     int64
	open    *stores.Map[pair, stamped[Acc]]
	touched []session[Acc]
}

type session[Acc any] struct {
	start, end int64
	acc        Acc
}

func newSessions[K, V, Acc any](w *windower[K, V, Acc], ws Windows) *sessions[K, V, Acc] {
	format := fmt.Sprintf("sessions %v apart, late by %v", ws.gap, ws.lateness)
	open := stores.NewMap(w.scope.State, w.name, ordered{format, showing("start", pair.inverted)}, stampedCodec[Acc]{w.agg.Codec, "end"})
	return &sessions[K, V, Acc]{windower: w, gap: ws.gap.Milliseconds(), open: open}
}

// at returns the last session that starts no later than a time.
func (s *sessions[K, V, Acc]) at(at int64) (_ session[Acc], ok bool) {
	for key, value := range s.open.From(latestFirst(at)) {
		return session[Acc]{^key.first, value.at, value.value}, true
	}
	return session[Acc]{}, false
}

func (s *sessions[K, V, Acc]) add(r Record[K, V], at int64, changed func(int64)) (_ bool, err error) {
	start, end := at, at+s.gap
	s.touched = s.touched[:0]
	for key, value := range s.open.From(latestFirst(end)) {
		if value.at < at {
			break
		}
		s.touched = append(s.touched, session[Acc]{^key.first, value.at, value.value})
		start, end = min(start, ^key.first), max(end, value.at)
	}
	watermark := s.watermark()
	if end-1+s.lateness <= watermark {
		return false, nil
	}

	// The record goes between the sessions that start before it and those after.
	var before, after partial[Acc]
	timed := false
	for _, old := range s.touched {
		side := &before
		if old.start > at {
			side = &after
		}
		if *side, err = s.merge(partial[Acc]{old.acc, true}, *side); err != nil {
			return true, err
		}
		if timed = timed || old.end-1 > watermark; old.start != start {
			s.open.Remove(latestFirst(old.start))
		}
	}
	if before.acc, err = s.agg.Add(before.acc, r); err == nil {
		before, err = s.merge(partial[Acc]{before.acc, true}, after)
	}
	if err != nil {
		return true, err
	}
	s.open.Put(latestFirst(start), stamped[Acc]{end, before.acc})

	if end-1 <= watermark {
		s.timers.Set(time.UnixMilli(end - 1 + s.lateness))
		s.emit(start, end, before.acc, Late)
		return true, nil
	}
	if changed(start); !timed {
		s.timers.Set(time.UnixMilli(end - 1))
	}
	return true, nil
}

func (s *sessions[K, V, Acc]) early(changed []int64) error {
	given := s.watermark() + 1
	for _, start := range changed {
		if w, ok := s.at(start); ok && w.end > given {
			given = w.end
			s.emit(w.start, w.end, w.acc, Early)
		}
	}
	return nil
}

func (s *sessions[K, V, Acc]) fire(at int64, emit bool) error {
	w, ok := s.at(at)
	if ok && w.end-1 > at {
		s.timers.Set(time.UnixMilli(w.end - 1))
	} else if ok && w.end-1 == at {
		if s.lateness > 0 {
			s.timers.Set(time.UnixMilli(at + s.lateness))
		}
		if emit {
			s.emit(w.start, w.end, w.acc, OnTime)
		}
	}
	if s.lateness > 0 {
		w, ok = s.at(at - s.lateness)
	}
	if ok && w.end-1+s.lateness == at {
		s.open.Remove(latestFirst(w.start))
	}
	return nil
}
