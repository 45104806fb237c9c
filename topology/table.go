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
	source  *source
	changes *Stream[K, stamped[*V]]
	// rows has a row's partition for its stamp.
	rows stampedCodec[*V]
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
	return Table[K, V]{changes.source, attach(changes, func(b *binding, next Handler[K, stamped[*V]]) Handler[K, *V] {
		return func(r Record[K, *V]) error { return next(withValue(&r, stamped[*V]{int64(b.Partition), r.Value})) }
	}), stampedCodec[*V]{inner: nullable.value}}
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
	table.source.Joins = append(table.source.Joins, name)
	both := meet(place(in, name+".stream", keys, values), place(table.changes, name+".table", keys, table.rows))
	both.timed = in.timed
	timed := table.changes.timed
	return Process(both, name, func(s *Scope[K, Out]) Handler[K, either[V, stamped[*T]]] {
		format := ordered{fmt.Sprintf("times in table %s, its own: %t", table.source.name, timed), showing("time", pair.inverted)}
		rows := &versions[T]{timed: timed, onlyLatest: in.timed && !timed, watermark: s.watermark}
		rows.latest = stores.NewValue(s.State, name, stampedCodec[stamped[*T]]{inner: table.rows})
		rows.earlier = stores.NewMap(s.State, name+".earlier", format, stampedCodec[stamped[*T]]{inner: table.rows})
		rows.timers = s.sweepers(name+".timers", rows.sweep)
		return func(r Record[K, either[V, stamped[*T]]]) error {
			if r.Value.isRight {
				rows.write(version[T]{r.Time.UnixMilli(), r.Value.right})
				return nil
			}
			row, known := rows.asOf(r.Time.UnixMilli())
			if !known {
				return tooLate(s, r.Time)
			}
			return join(s, withValue(&r, r.Value.left), row)
		}
	})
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
		nullable := withTombstones(table)
		values := stampedCodec[stamped[*T]]{inner: stampedCodec[*T]{inner: nullable.value}}
		rows := OnBroadcast(s, nullable, name, table.key, values, func(r Record[TK, *T], rows *stores.Map[TK, version[T]]) error {
			if r.NullKey {
				return errors.New("the key is null, and a row needs one")
			}
			// A delete is kept, since an older row may be yet to come from another partition.
			row := version[T]{r.Time.UnixMilli(), stamped[*T]{int64(s.binding.BroadcastPartition), r.Value}}
			if old, ok := rows.Get(r.Key); !ok || follows(&row, old) {
				rows.Put(r.Key, row)
			}
			return nil
		})
		s.binding.broadcasts[len(s.binding.broadcasts)-1].Table = true
		return func(r Record[K, V]) error {
			k, err := key(r)
			if err != nil {
				return fmt.Errorf("choosing a row: %w", err)
			}
			row, _ := rows.Get(k)
			return join(s, r, row.value.value)
		}
	})
}
