package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// A Table is a topic in which each record replaces its key's row, and a tombstone deletes it.
type Table[K, V any] struct {
	changes *Stream[K, *V]
	rows    codec.Codec[*V]
}

// withTombstones returns the topic with a nil pointer for null. A tombstone has no
// contents to tell its time, so it goes by its Kafka timestamp.
func withTombstones[K, V any](topic Topic[K, V]) Topic[K, *V] {
	t := Topic[K, *V]{name: topic.name, key: topic.key, idleAfter: topic.idleAfter, murmur2: topic.murmur2}
	if topic.value != nil {
		t.value = codec.Nullable(topic.value)
	}
	if topic.time != nil {
		t.time = func(r Record[K, *V]) (time.Time, error) {
			if r.Value == nil {
				return r.Time, nil
			}
			return topic.time(withValue(&r, *r.Value))
		}
	}
	return t
}

// NewTable reads a topic as a table, whose rows are shared out between tasks by their keys.
func NewTable[K, V any](t *Topology, topic Topic[K, V]) Table[K, V] {
	nullable := withTombstones(topic)
	changes := Source(t, nullable)
	changes.source.Table = true
	return Table[K, V]{changes, nullable.value}
}

// JoinTable joins each record with its key's row, and drops those that have none. A record
// waits until all that the table's topic had before it has been read.
//
// It sees the row as it was at the record's time, so a backfill gives what a live run did.
// Without [Topic.TimeFrom], a table has only the times at which it was written, so a record
// from before a key's first row sees that row; and if the stream does have times of its
// own, every record sees the latest row.
//
// As in an [IntervalJoin], each side goes through an internal topic unless its keys are
// known to be in place. values is for that. join must be safe for concurrent use.
func JoinTable[K, V, T, Out any](in *Stream[K, V], table Table[K, T], name string, values codec.Codec[V], join func(Record[K, V], T) (Out, error)) *Stream[K, Out] {
	return joinTable(in, table, name, values, inner(join))
}

// LeftJoinTable is [JoinTable], but a record with no row is joined with nil.
func LeftJoinTable[K, V, T, Out any](in *Stream[K, V], table Table[K, T], name string, values codec.Codec[V], join func(Record[K, V], *T) (Out, error)) *Stream[K, Out] {
	return joinTable(in, table, name, values, outer(join))
}

// A rowJoin emits what a record and its row, which may be nil, make.
type rowJoin[K, V, T, Out any] func(*Scope[K, Out], Record[K, V], *T) error

func outer[K, V, T, Out any](join func(Record[K, V], *T) (Out, error)) rowJoin[K, V, T, Out] {
	return func(s *Scope[K, Out], r Record[K, V], row *T) error {
		out, err := join(r, row)
		if err == nil {
			s.Emit(out)
		}
		return err
	}
}

func inner[K, V, T, Out any](join func(Record[K, V], T) (Out, error)) rowJoin[K, V, T, Out] {
	emit := outer(func(r Record[K, V], row *T) (Out, error) { return join(r, *row) })
	return func(s *Scope[K, Out], r Record[K, V], row *T) error {
		if row == nil {
			return nil
		}
		return emit(s, r, row)
	}
}

func joinTable[K, V, T, Out any](in *Stream[K, V], table Table[K, T], name string, values codec.Codec[V], join rowJoin[K, V, T, Out]) *Stream[K, Out] {
	keys := table.changes.key
	if in.placed {
		keys = in.key
	}
	both := meet(place(in, name+".stream", keys, values), place(table.changes, name+".table", keys, table.rows))
	both.timed = in.timed
	return Process(both, name, func(s *Scope[K, Out]) Handler[K, either[V, *T]] {
		rows := &versions[T]{timed: table.changes.timed, onlyLatest: in.timed && !table.changes.timed, watermark: s.watermark}
		rows.latest = stores.NewValue(s.State, name, stampedCodec[*T]{inner: table.rows})
		rows.earlier = stores.NewMap(s.State, name+".earlier", ordered{"time", showing("time", pair.inverted)}, stampedCodec[*T]{inner: table.rows})
		rows.timers = s.sweepers(name+".timers", rows.sweep)
		return func(r Record[K, either[V, *T]]) error {
			if r.Value.isRight {
				rows.write(stamped[*T]{r.Time.UnixMilli(), r.Value.right})
				return nil
			}
			return join(s, withValue(&r, r.Value.left), rows.asOf(r.Time.UnixMilli()))
		}
	})
}

// versions are the current key's rows, each from its time on. A nil one is a delete. The
// table is read ahead of the stream, so it keeps those that a record after the watermark
// could see.
type versions[T any] struct {
	// timed is set if the rows tell their own times.
	timed, onlyLatest bool
	watermark         func() int64
	latest            *stores.Value[stamped[*T]]
	earlier           *stores.Map[pair, stamped[*T]]
	timers            Timers
}

func (v *versions[T]) write(row stamped[*T]) {
	old, ok := v.latest.Get()
	if ok && !v.timed {
		row.at = max(row.at, old.at) // as for compaction, the last to be written counts
	}
	if ok && row.at < old.at {
		row, old = old, row
	}
	keepsOld := ok && old.at < row.at && row.at > v.watermark() && !v.onlyLatest
	if keepsOld {
		v.earlier.Put(latestFirst(old.at), old)
	}
	if v.onlyLatest && row.value == nil {
		v.latest.Clear()
		return
	}
	if v.latest.Set(row); keepsOld || row.value == nil {
		v.timers.Set(time.UnixMilli(row.at))
	}
}

func (v *versions[T]) asOf(at int64) *T {
	row, ok := v.latest.Get()
	if !ok || row.at <= at || v.onlyLatest {
		return row.value
	}
	for _, earlier := range v.earlier.From(latestFirst(at)) {
		return earlier.value
	}
	// A late record gets the oldest that is left.
	if v.timed && at > v.watermark() {
		return nil
	}
	for _, earlier := range v.earlier.All() {
		row = earlier
	}
	return row.value
}

// sweep drops the rows that had been replaced by a time, and a delete that is the last.
func (v *versions[T]) sweep(at int64) {
	latest, ok := v.latest.Get()
	replaced := !ok || latest.at <= at
	if replaced && latest.value == nil {
		v.latest.Clear()
	}
	for key := range v.earlier.From(latestFirst(at)) {
		if replaced {
			v.earlier.Remove(key)
		}
		replaced = true
	}
}

// Lookup joins each record with a row of a small table, which every task holds in full,
// and drops those that have none. key says which row, so nothing is re-keyed. A record sees
// the latest row, and waits until all that the topic had before it has been read.
//
// The name is a state's. key and join must be safe for concurrent use.
func Lookup[K, V, TK, T, Out any](in *Stream[K, V], table Topic[TK, T], name string, key func(Record[K, V]) (TK, error), join func(Record[K, V], T) (Out, error)) *Stream[K, Out] {
	return lookup(in, table, name, key, inner(join))
}

// LeftLookup is [Lookup], but a record with no row is joined with nil.
func LeftLookup[K, V, TK, T, Out any](in *Stream[K, V], table Topic[TK, T], name string, key func(Record[K, V]) (TK, error), join func(Record[K, V], *T) (Out, error)) *Stream[K, Out] {
	return lookup(in, table, name, key, outer(join))
}

func lookup[K, V, TK, T, Out any](in *Stream[K, V], table Topic[TK, T], name string, key func(Record[K, V]) (TK, error), join rowJoin[K, V, T, Out]) *Stream[K, Out] {
	in.topology.mistake(table.check())
	return Process(in, name, func(s *Scope[K, Out]) Handler[K, V] {
		rows := OnBroadcast(s, withTombstones(table), name, table.key, table.value, func(r Record[TK, *T], rows *stores.Map[TK, T]) error {
			switch {
			case r.NullKey:
				return errors.New("the key is null, and a row needs one")
			case r.Value == nil:
				rows.Remove(r.Key)
			default:
				rows.Put(r.Key, *r.Value)
			}
			return nil
		})
		s.binding.broadcasts[len(s.binding.broadcasts)-1].Table = true
		return func(r Record[K, V]) error {
			k, err := key(r)
			if err != nil {
				return fmt.Errorf("choosing a row: %w", err)
			}
			if row, ok := rows.Get(k); ok {
				return join(s, r, &row)
			}
			return join(s, r, nil)
		}
	})
}
