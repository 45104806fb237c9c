package topology

import (
	"fmt"
	"time"

	"github.com/weir/weir/stores"
)

// A slider keeps tumbling and sliding windows. Window n starts at offset + n×slide.
//
// Time is cut into slices at each window's start and end, and a record is added to its
// one slice. Slide n has slice 2n up to where a window ends, if one does, and then slice
// 2n+1. So window n is the slices from 2n to 2(n+span), and is the last to have slide n.
//
// A record sets a timer only for the first of its windows, and each sets the next's.
//
// Merging a long window's slices anew at each slide would cost span times too much. So
// one firing merges them from last to first, and stores what each later window has of
// them: its front. Those windows add the slices since, their back, as they go. When the
// fronts have run out, or a late record has made them wrong, it starts again.
type slider[K, V, Acc any] struct {
	*windower[K, V, Acc]
	size, slide, offset int64
	span                int64
	parts               *stores.Map[pair, Acc]
}

// The first half of a key of parts. The second is the number of a slice or a window.
const (
	slicePart = iota
	frontPart
	backPart
)

// shortSpan is the longest for which storing fronts costs more than it saves.
const shortSpan = 6

func newSlider[K, V, Acc any](w *windower[K, V, Acc], ws Windows) *slider[K, V, Acc] {
	s := &slider[K, V, Acc]{windower: w, size: ws.size.Milliseconds(), slide: ws.slide.Milliseconds(), offset: ws.offset.Milliseconds(), span: int64(ws.size / ws.slide)}
	format := fmt.Sprintf("windows of %v each %v from %v, late by %v", ws.size, ws.slide, ws.offset, ws.lateness)
	s.parts = stores.NewMap(w.scope.State, w.name, ordered{format, s.show}, w.agg.Codec)
	return s
}

// show gives a slice's bounds to a query.
func (s *slider[K, V, Acc]) show(key pair) string {
	if key.first != slicePart {
		return fmt.Sprintf(`{"part_of":%d}`, s.start(key.second))
	}
	bound := func(slice int64) int64 { return s.start(slice>>1) + (slice&1)*(s.size%s.slide) }
	return fmt.Sprintf(`{"start":%d,"end":%d}`, bound(key.second), bound(key.second+1))
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func (s *slider[K, V, Acc]) start(window int64) int64 { return s.offset + window*s.slide }

// last returns a window's last millisecond.
func (s *slider[K, V, Acc]) last(window int64) int64 { return s.start(window) + s.size - 1 }

// after returns the first window whose last millisecond is after at.
func (s *slider[K, V, Acc]) after(at int64) int64 { return floorDiv(at-s.last(0), s.slide) + 1 }

// takesTime is false for the even slices, if windows end where others start.
func (s *slider[K, V, Acc]) takesTime(slice int64) bool { return slice&1 == 1 || s.size%s.slide > 0 }

func (s *slider[K, V, Acc]) get(kind, n int64) (p partial[Acc]) {
	if kind != slicePart || s.takesTime(n) {
		p.acc, p.ok = s.parts.Get(pair{kind, n})
	}
	return p
}

func (s *slider[K, V, Acc]) put(kind, n int64, p partial[Acc]) {
	if p.ok {
		s.parts.Put(pair{kind, n}, p.acc)
	}
}

// fold adds the slices from first to last to p.
func (s *slider[K, V, Acc]) fold(p partial[Acc], first, last int64) (_ partial[Acc], err error) {
	for n := first; n <= last && err == nil; n++ {
		p, err = s.merge(p, s.get(slicePart, n))
	}
	return p, err
}

// report gives a window's result straight from its slices.
func (s *slider[K, V, Acc]) report(window int64, timing Timing) error {
	total, err := s.fold(partial[Acc]{}, 2*window, 2*(window+s.span))
	if err == nil && total.ok {
		s.emit(s.start(window), s.last(window)+1, total.acc, timing)
	}
	return err
}

func (s *slider[K, V, Acc]) add(r Record[K, V], at int64, changed func(int64)) (bool, error) {
	watermark := s.watermark()
	first, last := s.after(at-1), floorDiv(at-s.offset, s.slide)
	kept, open := max(first, s.after(watermark-s.lateness)), max(first, s.after(watermark))
	if kept > last {
		return false, nil
	}
	slice := 2 * last
	if at-s.start(last) >= s.size%s.slide {
		slice++
	}
	old := s.get(slicePart, slice)
	acc, err := s.agg.Add(old.acc, r)
	if err != nil {
		return true, err
	}
	s.parts.Put(pair{slicePart, slice}, acc)

	if open <= last {
		if changed(open); open > first && s.span > shortSpan {
			s.parts.Remove(pair{frontPart, open})
		}
	}
	if !old.ok && open <= last {
		s.timers.Set(time.UnixMilli(s.last(open)))
	} else if !old.ok {
		s.timers.Set(time.UnixMilli(s.last(last) + s.lateness))
	}
	for window := min(last, open-1); window >= kept && err == nil; window-- {
		err = s.report(window, Late)
	}
	return true, err
}

func (s *slider[K, V, Acc]) early(changed []int64) (err error) {
	for _, window := range changed {
		if err == nil && s.last(window) > s.watermark() {
			err = s.report(window, Early)
		}
	}
	return err
}

func (s *slider[K, V, Acc]) fire(at int64, emit bool) error {
	if window := s.after(at - 1); s.last(window) == at {
		more, err := s.close(window, emit)
		if err != nil {
			return err
		}
		if more {
			s.timers.Set(time.UnixMilli(at + s.slide))
		}
		if s.lateness > 0 && s.has(2*window, 2*window+1) {
			s.timers.Set(time.UnixMilli(at + s.lateness))
		}
	}
	if window := s.after(at - s.lateness - 1); s.last(window)+s.lateness == at {
		if s.takesTime(2 * window) {
			s.parts.Remove(pair{slicePart, 2 * window})
		}
		s.parts.Remove(pair{slicePart, 2*window + 1})
	}
	return nil
}

func (s *slider[K, V, Acc]) has(first, last int64) bool {
	for n := last; n >= first; n-- {
		if s.takesTime(n) && s.parts.Contains(pair{slicePart, n}) {
			return true
		}
	}
	return false
}

// close gives a window's result on time, and reports whether the next has any of its slices.
func (s *slider[K, V, Acc]) close(window int64, emit bool) (more bool, err error) {
	end := 2 * (window + s.span)
	if s.span <= shortSpan || !emit {
		if s.span > shortSpan {
			for _, key := range []pair{{frontPart, window}, {backPart, window}, {frontPart, window + 1}} {
				s.parts.Remove(key)
			}
		}
		if emit {
			err = s.report(window, OnTime)
		}
		return s.has(2*window+2, end), err
	}

	front, back := s.get(frontPart, window), s.get(backPart, window)
	s.parts.Remove(pair{frontPart, window})
	s.parts.Remove(pair{backPart, window})
	if front.ok {
		back, err = s.fold(back, end-1, end)
	} else {
		back = partial[Acc]{}
		front, err = s.storeFronts(window)
	}
	if err != nil {
		return false, err
	}
	more = s.parts.Contains(pair{frontPart, window + 1})
	if more {
		s.put(backPart, window+1, back)
	}
	total, err := s.merge(front, back)
	if err == nil && total.ok {
		s.emit(s.start(window), s.last(window)+1, total.acc, OnTime)
	}
	return more || back.ok, err
}

// storeFronts returns a window's total, and stores what each later one has of it.
func (s *slider[K, V, Acc]) storeFronts(window int64) (front partial[Acc], err error) {
	for n := 2 * (window + s.span); n >= 2*window && err == nil; n-- {
		if front, err = s.merge(s.get(slicePart, n), front); n&1 == 0 && n > 2*window {
			s.put(frontPart, n/2, front)
		}
	}
	return front, err
}
