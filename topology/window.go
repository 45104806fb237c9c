package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// Windows says how records are grouped in event time. All but EarlyEvery is part of the
// stored state's format, so a change needs a new name.
type Windows struct{ size, slide, gap, offset, lateness, early time.Duration }

// Tumbling windows follow each other, from the start of 1970 in UTC.
func Tumbling(size time.Duration) Windows { return Windows{size: size, slide: size} }

// Sliding windows start at each multiple of slide. size may be up to 100,000 times that.
func Sliding(size, slide time.Duration) Windows { return Windows{size: size, slide: slide} }

// Sessions last until gap after their last record. Records up to gap apart share one.
func Sessions(gap time.Duration) Windows { return Windows{gap: gap} }

// Offset returns tumbling or sliding windows that start d later. For days in UTC+2, d is
// minus two hours.
func (w Windows) Offset(d time.Duration) Windows {
	w.offset = d
	return w
}

// AllowedLateness returns windows that are kept until the watermark is d past their end.
// Until then, each late record gives another result, with the full total.
func (w Windows) AllowedLateness(d time.Duration) Windows {
	w.lateness = d
	return w
}

// EarlyEvery returns windows that also give their total so far, every d on the wall
// clock, if it has changed. Of a record's sliding windows, only the first to end does.
func (w Windows) EarlyEvery(d time.Duration) Windows {
	w.early = d
	return w
}

// maxOverlap keeps the work of one firing within what a timer may write.
const maxOverlap = 100_000

// Check reports why the windows cannot be used.
func (w Windows) Check() error {
	const ms = time.Millisecond
	for _, d := range []time.Duration{w.size, w.slide, w.gap, w.offset, w.lateness, w.early} {
		if d%ms != 0 {
			return fmt.Errorf("%v is not a whole number of milliseconds", d)
		}
	}
	switch {
	case w.gap <= 0 && (w.size <= 0 || w.slide <= 0):
		return errors.New("a window's size, slide and gap must be positive")
	case w.gap > 0 && w.offset != 0:
		return errors.New("sessions take no offset")
	case w.lateness < 0 || w.early < 0:
		return errors.New("allowed lateness and the period of early results cannot be negative")
	case w.gap == 0 && w.size/w.slide > maxOverlap:
		return fmt.Errorf("a window's size may be %d times its slide at most", maxOverlap)
	}
	return nil
}

// An Aggregator folds a window's records into an accumulator, which starts as the zero
// Acc. Its functions may change their first argument, and must be safe for concurrent use.
type Aggregator[K, V, Acc any] struct {
	Codec codec.Codec[Acc]
	Add   func(Acc, Record[K, V]) (Acc, error)
	// Merge combines an accumulator with that of a later time. Tumbling windows need none.
	Merge func(earlier, later Acc) (Acc, error)
}

// Windowed is a window's result, for the times from Start up to but not including End.
type Windowed[Acc any] struct {
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Value  Acc       `json:"value"`
	Timing Timing    `json:"timing"`
}

// Timing says where the watermark was when a result was given.
type Timing string

// A window gives any number of early results, then at most one on time, and then any
// number of late ones. Each has the full total.
const (
	Early  Timing = "early"
	OnTime Timing = "on_time"
	Late   Timing = "late"
)

// Window aggregates each key's records by their time. A window gives its result when the
// watermark reaches its last millisecond, which is then the result's time. Empty windows
// give none. The name is a state's.
//
// A record whose windows have all been dropped goes to late or, if nothing reads that,
// is dead-lettered.
func Window[K, V, Acc any](in *Stream[K, V], name string, windows Windows, agg Aggregator[K, V, Acc]) (results *Stream[K, Windowed[Acc]], late *Stream[K, V]) {
	err := windows.Check()
	if agg.Codec == nil || agg.Add == nil || agg.Merge == nil && (windows.gap > 0 || windows.size > windows.slide) {
		err = errors.New("the aggregator needs a Codec, an Add and, for windows that overlap or merge, a Merge")
	}
	if err != nil {
		in.topology.mistake(fmt.Errorf("window %q: %w", name, err))
	}
	late, in.source.sessions = Side[V](in), in.source.sessions || windows.gap > 0
	return Process(in, name, func(s *Scope[K, Windowed[Acc]]) Handler[K, V] {
		w := &windower[K, V, Acc]{scope: s, name: name, agg: agg, lateness: windows.lateness.Milliseconds()}
		var kind windowKind[K, V]
		if windows.gap > 0 {
			k := newSessions(w, windows)
			kind = windowKind[K, V]{k.add, k.fire, k.early}
		} else {
			k := newSlider(w, windows)
			kind = windowKind[K, V]{k.add, k.fire, k.early}
		}
		w.timers = s.EventTimers(name+".timers", func(t Timer[K]) error { return kind.fire(t.Time.UnixMilli(), true) })
		w.timers.operator = nil
		s.operator.Timers[0].Skip = func(at int64) { _ = kind.fire(at, false) } // only the job's code fails
		s.operator.Timers[0].Evidence = w.showEmitting
		changed, setAside := w.earlyResults(windows.early, kind), lateOutput(s, late)

		return func(r Record[K, V]) error {
			at := r.Time.UnixMilli()
			taken, err := kind.add(r, at, changed)
			if err == nil && !taken && at+w.lateness <= w.watermark() {
				return setAside(r)
			}
			return err
		}
	}), late
}

// A windowKind keeps the windows of the current key. Times are in milliseconds.
type windowKind[K, V any] struct {
	// add reports whether any window took r. If one that is yet to fire did, it tells
	// changed a number that stands for it.
	add func(r Record[K, V], at int64, changed func(int64)) (taken bool, err error)
	// fire handles a timer. Unless emit is set, it calls none of the job's code.
	fire func(at int64, emit bool) error
	// early gives the totals of the windows with these numbers, which ascend, if they
	// are yet to fire.
	early func(changed []int64) error
}

// A windower is what every kind of window has.
type windower[K, V, Acc any] struct {
	scope    *Scope[K, Windowed[Acc]]
	name     string
	agg      Aggregator[K, V, Acc]
	lateness int64
	timers   Timers
	// emitting is set while a result is on its way downstream, and stays so if that fails.
	emitting Windowed[Acc]
}

// watermark stays far enough from the ends of int64 to be computed with.
func (w *windower[K, V, Acc]) watermark() int64 {
	const far = 1 << 61
	return min(max(w.scope.watermark(), -far), far)
}

func (w *windower[K, V, Acc]) emit(start, end int64, acc Acc, timing Timing) {
	at := end - 1
	if timing == Early {
		at = max(start, w.watermark()+1) // the end may be further ahead than a topic allows
	}
	w.emitting = Windowed[Acc]{time.UnixMilli(start), time.UnixMilli(end), acc, timing}
	w.scope.EmitWith(w.emitting, time.UnixMilli(at), nil)
	w.emitting = Windowed[Acc]{}
}

// showEmitting returns, as JSON, the result that has just failed, if it is of the timer's window.
func (w *windower[K, V, Acc]) showEmitting(at int64) []byte {
	result := w.emitting
	if result.Timing != OnTime || result.End.UnixMilli() != at+1 {
		return nil
	}
	w.emitting = Windowed[Acc]{}
	value, err := w.agg.Codec.Encode(nil, &result.Value)
	if err == nil {
		value, err = codec.Show(w.agg.Codec, value)
	}
	if err != nil {
		return nil
	}
	return fmt.Appendf(nil, `{"start":%d,"end":%d,"value":%s}`, result.Start.UnixMilli(), at+1, value)
}

// A partial is an accumulator that may have had no records.
type partial[Acc any] struct {
	acc Acc
	ok  bool
}

func (w *windower[K, V, Acc]) merge(earlier, later partial[Acc]) (_ partial[Acc], err error) {
	if !earlier.ok {
		return later, nil
	}
	if later.ok {
		earlier.acc, err = w.agg.Merge(earlier.acc, later.acc)
	}
	return earlier, err
}

// earlyResults returns the function that notes a window as changed.
func (w *windower[K, V, Acc]) earlyResults(period time.Duration, kind windowKind[K, V]) func(int64) {
	if period == 0 {
		return func(int64) {}
	}
	s := w.scope
	changed := stores.NewMap(s.State, w.name+".changed", ordered{"number", showing("window", pair.plain)}, codec.String)
	timers := s.ProcessingTimers(w.name+".early", func(Timer[K]) error {
		var windows []int64
		for window := range changed.All() {
			windows = append(windows, window.first)
		}
		changed.Clear()
		return kind.early(windows)
	})
	s.operator.Timers[1].Skip = func(int64) { changed.Clear() }
	return func(window int64) {
		if key := (pair{first: window}); !changed.Contains(key) {
			changed.Put(key, "")
			timers.Set(s.Now().Truncate(period).Add(period))
		}
	}
}

// lateOutput returns what to do with a record that an operator has no more use for.
func lateOutput[K, Out, V any](s *Scope[K, Out], late *Stream[K, V]) Handler[K, V] {
	if len(late.readers) > 0 {
		return late.handler(s.binding)
	}
	return func(r Record[K, V]) error { return tooLate(s, r.Time) }
}

func tooLate[K, Out any](s *Scope[K, Out], at time.Time) error {
	return fmt.Errorf("it is late: its time is %s, and the watermark has reached %s", at.UTC().Format(time.RFC3339Nano), s.Watermark().UTC().Format(time.RFC3339Nano))
}
