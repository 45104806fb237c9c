package topology

import (
	"time"

	"github.com/weir/weir/stores"
)

// A version is a row from some time on, with the partition that it came from. A nil row is a delete.
type version[T any] = stamped[stamped[*T]]

// follows reports whether a row replaces another. In one partition the last to be written
// does, as for compaction, and its time is raised to match. A key is in two if its topic has
// grown, and then only the times tell.
func follows[T any](row *version[T], old version[T]) bool {
	if row.value.at == old.value.at {
		row.at = max(row.at, old.at)
	}
	return row.at >= old.at
}

// versions are the current key's rows. The table is read ahead of the stream, so it keeps
// those that a record could see which is up to grace behind the watermark.
type versions[T any] struct {
	// timed is set if the rows tell their own times.
	timed, onlyLatest bool
	watermark         func() int64
	latest            *stores.Value[version[T]]
	earlier           *stores.Map[pair, version[T]]
	timers            Timers
}

const grace = int64(time.Minute / time.Millisecond)

func (v *versions[T]) write(row version[T]) {
	old, ok := v.latest.Get()
	if ok && (v.timed && row.at < old.at || !v.timed && !follows(&row, old)) {
		row, old = old, row
	}
	keepsOld := ok && old.at < row.at && row.at+grace > v.watermark() && !v.onlyLatest
	if keepsOld {
		v.earlier.Put(latestFirst(old.at), old)
	}
	// The watermark moves only when the table has caught up, so a delete outlasts any older
	// row that is yet to come from another partition.
	switch v.latest.Set(row); {
	case v.onlyLatest && row.value.value == nil:
		v.timers.Set(time.UnixMilli(max(v.watermark(), 0) + 1))
	case keepsOld || row.value.value == nil:
		v.timers.Set(time.UnixMilli(row.at + grace))
	}
}

// asOf returns the row at a time, unless that may have been dropped.
func (v *versions[T]) asOf(at int64) (_ *T, known bool) {
	row, ok := v.latest.Get()
	if ok && row.at <= at || v.onlyLatest {
		return row.value.value, true
	}
	if ok {
		for _, earlier := range v.earlier.From(latestFirst(at)) {
			return earlier.value.value, true
		}
	}
	if v.timed || !ok {
		return nil, !v.timed || at+grace > v.watermark()
	}
	for _, earlier := range v.earlier.All() {
		row = earlier
	}
	return row.value.value, true
}

// sweep drops the rows that had been replaced by grace before a time, and a delete that is the last.
func (v *versions[T]) sweep(at int64) {
	at -= grace
	latest, ok := v.latest.Get()
	replaced := !ok || latest.at <= at || v.onlyLatest
	if replaced && latest.value.value == nil {
		v.latest.Clear()
	}
	for key := range v.earlier.From(latestFirst(at)) {
		if replaced {
			v.earlier.Remove(key)
		}
		replaced = true
	}
}
