package stores_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores"
)

// A kind declares a state, and returns one record's work on it and a way to read
// how many records a key has had.
type kind func(scope *stores.Scope, options ...stores.Option) (work func(), count func() int64)

func first(n int64, _ bool) int64 { return n }

var kinds = map[string]kind{
	"value": func(s *stores.Scope, options ...stores.Option) (func(), func() int64) {
		v := stores.NewValue(s, "s", codec.Int64, options...)
		return func() { v.Set(first(v.Get()) + 1) }, func() int64 { return first(v.Get()) }
	},
	"reducing": func(s *stores.Scope, options ...stores.Option) (func(), func() int64) {
		r := stores.NewReducing(s, "s", codec.Int64, func(a, b int64) int64 { return a + b }, options...)
		return func() { r.Add(1) }, func() int64 { return first(r.Get()) }
	},
	"aggregating": func(s *stores.Scope, options ...stores.Option) (func(), func() int64) {
		type tally struct{ Sum, Count int64 }
		a := stores.NewAggregating(s, "s", codec.Struct[tally](),
			func(t tally, n int64) tally { return tally{t.Sum + n, t.Count + 1} }, func(t tally) int64 { return t.Count }, options...)
		return func() { a.Add(7) }, func() int64 { return first(a.Get()) }
	},
	"map": func(s *stores.Scope, options ...stores.Option) (func(), func() int64) {
		m := stores.NewMap(s, "s", codec.String, codec.Int64, options...)
		return func() { m.Put("item", first(m.Get("item"))+1) }, func() int64 { return first(m.Get("item")) }
	},
	// A read of a short list, and a write of it.
	"list": func(s *stores.Scope, options ...stores.Option) (func(), func() int64) {
		l := stores.NewList(s, "s", codec.Int64, options...)
		count := func() (last int64) {
			for n := range l.All() {
				last = n
			}
			return last
		}
		return func() { l.Replace(count() + 1) }, count
	},
}

func benchKeys(n int) [][]byte {
	keys := make([][]byte, n)
	for i, k := range rand.New(rand.NewPCG(1, 0)).Perm(n) {
		keys[i] = fmt.Appendf(nil, "k%07d", k)
	}
	return keys
}

// A bed runs records on a store as a task does. Commits and saves are not timed.
type bed struct {
	*testing.B
	store *stores.Store
}

func newBed(b *testing.B, backend string) bed {
	store, err := stores.Open(backends[backend](b)())
	check(b, err)
	store.SetTime(time.Now().UnixMilli())
	b.ReportAllocs()
	return bed{b, store}
}

func (b bed) run(keys [][]byte, work func()) {
	for batch := range slices.Chunk(keys, 1024) {
		if err := b.store.Prefetch(batch, math.MaxInt); err != nil {
			b.Fatal(err)
		}
		for _, key := range batch {
			if rejected, fault := b.store.Run(key, func() error { work(); return nil }); rejected != nil || fault != nil {
				b.Fatal(rejected, fault)
			}
		}
	}
}

func (b bed) settle(cacheBytes int) {
	b.StopTimer()
	defer b.StartTimer()
	b.store.Seal(func(int, []byte, []byte) {})
	if b.store.Size() > cacheBytes {
		check(b, b.store.Save([]byte("mark")))
		b.store.Shrink(cacheBytes / 2)
	}
}

// rounds passes b.N keys to do, going through all of them again and again.
func rounds(b *testing.B, keys [][]byte, do func([][]byte)) {
	b.ResetTimer()
	for left := b.N; left > 0; left -= len(keys) {
		do(keys[:min(left, len(keys))])
	}
	b.StopTimer()
}

const cachedKeys, uncachedKeys = 10_000, 200_000

// BenchmarkGoMap is the yardstick: a count in a Go map.
func BenchmarkGoMap(b *testing.B) {
	keys, counts := benchKeys(cachedKeys), map[string]int64{}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = string(key)
	}
	rounds(b, keys, func(keys [][]byte) {
		for _, name := range names[:len(keys)] {
			counts[name]++
		}
	})
	if want := int64(b.N+cachedKeys-1) / cachedKeys; counts[names[0]] != want {
		b.Fatalf("the count is %d, not %d", counts[names[0]], want)
	}
}

// BenchmarkNoState is what each of the figures below includes: a record that does nothing.
func BenchmarkNoState(b *testing.B) {
	bed, records := newBed(b, "memory"), 0
	rounds(b, benchKeys(cachedKeys), func(keys [][]byte) { bed.run(keys, func() { records++ }) })
	if records != b.N {
		b.Fatalf("%d records of %d ran", records, b.N)
	}
}

// BenchmarkUpdate reads, changes and writes each kind of state, once for each record.
func BenchmarkUpdate(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		for _, backend := range slices.Sorted(maps.Keys(backends)) {
			for _, c := range []struct {
				name             string
				keys, cacheBytes int
				options          []stores.Option
			}{
				{"cached", cachedKeys, 16 << 20, nil},
				{"cached-ttl", cachedKeys, 16 << 20, []stores.Option{stores.TTL(time.Hour)}},
				{"uncached", uncachedKeys, 0, nil},
			} {
				b.Run(name+"/"+backend+"/"+c.name, func(b *testing.B) {
					bed, keys := newBed(b, backend), benchKeys(c.keys)
					work, count := kinds[name](bed.store.NewScope(), c.options...)
					pass := func(keys [][]byte) {
						bed.run(keys, work)
						bed.settle(c.cacheBytes)
					}
					pass(keys)
					rounds(b, keys, pass)
					bed.run(keys[:1], func() {
						if want := int64(1 + (b.N+c.keys-1)/c.keys); count() != want {
							b.Errorf("the count is %d, not %d", count(), want)
						}
					})
				})
			}
		}
	}
}

// BenchmarkAppend adds to lists that have a given length, among as many elements in all.
func BenchmarkAppend(b *testing.B) {
	const total = 100_000
	for _, backend := range slices.Sorted(maps.Keys(backends)) {
		for _, cache := range []string{"cached", "uncached"} {
			for _, length := range []int{10, total} {
				b.Run(fmt.Sprint(backend, "/", cache, "/", length), func(b *testing.B) {
					keys := benchKeys(total / length)
					// Each round starts afresh, and is too short to change the lengths much.
					rounds(b, slices.Repeat(keys, length/10), func(round [][]byte) {
						b.StopTimer()
						bed := newBed(b, backend)
						list := stores.NewList(bed.store.NewScope(), "s", codec.Int64)
						add := func() { list.Add(1) }
						bed.run(slices.Repeat(keys, length), add)
						bed.settle(map[string]int{"cached": math.MaxInt}[cache])
						bed.run(round, add)
						b.StopTimer()
						bed.run(keys[:1], func() {
							if got, want := len(slices.Collect(list.All())), length+(len(round)+len(keys)-1)/len(keys); got != want {
								b.Errorf("the list has %d elements, not %d", got, want)
							}
						})
					})
				})
			}
		}
	}
}

// BenchmarkTimer sets a timer for each record, and later fires it.
func BenchmarkTimer(b *testing.B) {
	for _, backend := range slices.Sorted(maps.Keys(backends)) {
		for cache, cacheBytes := range map[string]int{"cached": 64 << 20, "uncached": 0} {
			b.Run(backend+"/"+cache, func(b *testing.B) {
				bed, random := newBed(b, backend), rand.New(rand.NewPCG(1, 0))
				timers, now := stores.NewTimers(bed.store.NewScope(), "s", stores.KindEventTimers), int64(0)
				rounds(b, benchKeys(cachedKeys), func(keys [][]byte) {
					now += 1000
					bed.run(keys, func() { timers.Set(now + random.Int64N(1000)) })
					bed.settle(cacheBytes)
					fired := 0
					for _, ok, _ := timers.Next(); ok; _, ok, _ = timers.Next() {
						timers.Take()
						fired++
					}
					if fired != len(keys) {
						b.Fatalf("%d timers of %d fired", fired, len(keys))
					}
				})
			})
		}
	}
}

// BenchmarkQueue adds to a map of a given size, and takes its first entry.
func BenchmarkQueue(b *testing.B) {
	for _, size := range []int64{10, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			bed, key, next := newBed(b, "memory"), benchKeys(1), int64(0)
			m := stores.NewMap(bed.store.NewScope(), "s", codec.Int64, codec.Int64)
			put := func() { m.Put(next, 0); next++ }
			bed.run(slices.Repeat(key, int(size)), put)
			rounds(b, slices.Repeat(key, cachedKeys), func(keys [][]byte) {
				bed.run(keys, func() {
					for first := range m.All() {
						if m.Remove(first); first != next-size {
							b.Errorf("the first key is %d, not %d", first, next-size)
						}
						break
					}
					put()
				})
				bed.settle(64 << 20)
			})
		})
	}
}
