package stores_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// backends has, for each kind, a function that makes an empty one, and returns
// the way to open it again after a crash.
var backends = map[string]func(t testing.TB) (reopen func() stores.Backend){
	"memory": func(testing.TB) func() stores.Backend {
		b := memory.NewBudget(math.MaxInt64).Open()
		return func() stores.Backend { return b }
	},
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type change struct {
	state      int
	key, value []byte
}

// A subject is a store with two states, driven as the processor drives one, beside
// the maps that it must equal.
type subject struct {
	t      *testing.T
	reopen func() stores.Backend
	store  *stores.Store
	values [2]*stores.Value[string]
	log    []change

	committed, current map[string]string // by state and key
}

// restore opens the store, and replays what its mark says that it lacks.
func (s *subject) restore() {
	var err error
	s.store, err = stores.Open(s.reopen())
	check(s.t, err, s.store.Setup(func() {
		// One name starts with the other, which must not mix their keys.
		s.values[0] = stores.NewValue(s.store.NewScope(), "ab", codec.String)
		s.values[1] = stores.NewValue(s.store.NewScope(), "a", codec.String)
	}))
	applied := 0
	if mark := s.store.Mark(); mark != nil {
		_, err = fmt.Sscan(string(mark), &applied)
	}
	for _, c := range s.log[applied:] {
		check(s.t, err, s.store.Apply(c.state, c.key, c.value))
	}
	s.current = maps.Clone(s.committed)
}

func (s *subject) commit() {
	pending, sealed := s.store.Pending(), 0
	s.store.Seal(func(state int, key, value []byte) {
		s.log = append(s.log, change{state, slices.Clone(key), slices.Clone(value)})
		sealed += len(key) + len(value)
	})
	if pending < sealed {
		s.t.Fatalf("%d bytes were pending, and %d sealed", pending, sealed)
	}
	s.committed = maps.Clone(s.current)
}

// record runs a few random operations under one key, and may then fail.
func (s *subject) record(random *rand.Rand, key string) {
	before, fail := maps.Clone(s.current), random.IntN(5) == 0
	var mismatch error
	rejected, fault := s.store.Run([]byte(key), func() error {
		for range 1 + random.IntN(4) {
			state := random.IntN(2)
			value, name := s.values[state], fmt.Sprint(state, key)
			switch random.IntN(5) {
			case 0:
				value.Clear()
				delete(s.current, name)
			case 1, 2:
				s.current[name] = strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(1<<random.IntN(16)))
				value.Set(s.current[name])
			default:
				got, ok := value.Get()
				if want, has := s.current[name]; got != want || ok != has {
					mismatch = fmt.Errorf("%q: got %.20q, %v; want %.20q, %v", name, got, ok, want, has)
				}
			}
		}
		if fail {
			panic("on purpose")
		}
		return nil
	})
	check(s.t, fault, mismatch)
	if fail != (rejected != nil) {
		s.t.Fatalf("the record's outcome is %v", rejected)
	}
	if fail {
		s.current = before
	}
}

func TestStoreEqualsAMap(t *testing.T) {
	keys := []string{"", "\x00", "b", "b\x00", "b\x00\x00", "\xff"}
	for i := range 40 {
		keys = append(keys, fmt.Sprint("a long shared start ", i%4, " and a long middle ", i))
	}
	for name, create := range backends {
		for seed := range uint64(10) {
			t.Run(fmt.Sprint(name, " seed ", seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				s := &subject{t: t, reopen: create(t), committed: map[string]string{}}
				s.restore()
				for range 1500 {
					switch n := random.IntN(100); {
					case n < 1:
						s.restore()
					case n < 4:
						s.commit()
						check(t, s.store.Save(fmt.Append(nil, len(s.log))))
						s.store.Shrink(random.IntN(1 << random.IntN(18)))
					case n < 10:
						s.commit()
					case n < 15:
						var batch [][]byte
						for range random.IntN(20) {
							batch = append(batch, []byte(keys[random.IntN(len(keys))]))
						}
						check(t, s.store.Prefetch(batch, math.MaxInt))
					default:
						s.record(random, keys[random.IntN(len(keys))])
					}
				}
			})
		}
	}
}

// A countingBackend counts the calls that read it.
type countingBackend struct {
	stores.Backend
	reads int
	scans [][]byte // where each began
}

func (b *countingBackend) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	b.scans = append(b.scans, slices.Clone(from))
	return b.Backend.Scan(from, to, yield)
}

func (b *countingBackend) Get(keys [][]byte, found func(int, []byte)) error {
	b.reads++
	return b.Backend.Get(keys, found)
}

type counter struct {
	store *stores.Store
	value *stores.Value[int64]
}

func newCounter(t testing.TB, backend stores.Backend) counter {
	store, err := stores.Open(backend)
	check(t, err)
	return counter{store, stores.NewValue(store.NewScope(), "n", codec.Int64)}
}

func (c counter) add(key []byte) {
	_, _ = c.store.Run(key, func() error { // the counts show whether it ran
		n, _ := c.value.Get()
		c.value.Set(n + 1)
		return nil
	})
}

func TestShrinkKeepsHotKeysAndPrefetchReadsTheRestAtOnce(t *testing.T) {
	backend := &countingBackend{Backend: memory.NewBudget(math.MaxInt64).Open()}
	c := newCounter(t, backend)
	var keys [][]byte
	for i := range 20_000 {
		keys = append(keys, fmt.Append(nil, i))
	}
	hot, cold := keys[:100], keys[100:600]
	for _, key := range slices.Concat(hot, hot, keys) {
		c.add(key)
	}
	c.store.Seal(func(int, []byte, []byte) {})
	check(t, c.store.Save([]byte("mark")))
	const limit = 200_000
	if c.store.Shrink(limit); c.store.Size() > limit {
		t.Errorf("the cache holds %d bytes", c.store.Size())
	}

	backend.reads = 0
	for _, key := range hot {
		c.add(key)
	}
	check(t, c.store.Prefetch(cold, limit))
	for _, key := range cold {
		c.add(key)
	}
	if backend.reads != 1 {
		t.Errorf("the backend was read %d times", backend.reads)
	}
}

func TestCachedUpdateDoesNotAllocate(t *testing.T) {
	c, key := newCounter(t, memory.NewBudget(0).Open()), []byte("k")
	if n := testing.AllocsPerRun(1000, func() { c.add(key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestValuesAreCopied(t *testing.T) {
	store, err := stores.Open(memory.NewBudget(0).Open())
	value := stores.NewValue(store.NewScope(), "v", codec.Struct[map[string]int]())
	rejected, fault := store.Run([]byte("k"), func() error {
		set := map[string]int{"n": 1}
		value.Set(set)
		set["n"] = 2
		got, _ := value.Get()
		got["extra"] = 3
		if got, _ = value.Get(); !maps.Equal(got, map[string]int{"n": 1}) {
			return fmt.Errorf("got %v", got)
		}
		return nil
	})
	check(t, err, rejected, fault)
}

func TestStoredBytesThatCannotBeReadAreAFault(t *testing.T) {
	c := newCounter(t, memory.NewBudget(0).Open())
	if c.store.Apply(0, []byte("k"), []byte("\x02......12345678")) == nil {
		t.Error("an entry of a later version was taken")
	}
	check(t, c.store.Apply(0, []byte("k"), []byte("\x01......short")))
	if _, fault := c.store.Run([]byte("k"), func() error { c.value.Get(); return nil }); fault == nil {
		t.Error("a value that does not decode was not a fault")
	}
}

func TestMemoryBackendStopsWhenItOutgrowsItsBudget(t *testing.T) {
	c := newCounter(t, memory.NewBudget(1000).Open())
	for i := range 100 {
		c.add(fmt.Append(nil, i))
	}
	c.store.Seal(func(int, []byte, []byte) {})
	if err := c.store.Save([]byte("mark")); err == nil || !strings.Contains(err.Error(), "WEIR_MEMORY_LIMIT") {
		t.Errorf("got %v", err)
	}
}

// A seek from the start would pass the tombstone of every timer that has fired.
func TestTimersAreNeverScannedTwice(t *testing.T) {
	backend := &countingBackend{Backend: memory.NewBudget(math.MaxInt64).Open()}
	store, err := stores.Open(backend)
	timers := stores.NewTimers(store.NewScope(), "t", stores.KindEventTimers)
	evict := func() {
		store.Seal(func(int, []byte, []byte) {})
		check(t, store.Save([]byte("mark")))
		store.Shrink(0)
	}
	const total = 10_000
	rejected, fault := store.Run([]byte("k"), func() error {
		for at := range int64(total + 1) {
			timers.Set(at)
		}
		return nil
	})
	check(t, err, rejected, fault)
	for want := range int64(total) {
		if want%1000 == 0 {
			evict()
		}
		if at, ok, err := timers.Next(); at != want || !ok || err != nil {
			t.Fatalf("got %d, %v, %v; want %d", at, ok, err, want)
		}
		timers.Take()
	}
	if len(backend.scans) > total/200 || !slices.IsSortedFunc(backend.scans, bytes.Compare) {
		t.Errorf("the scans began at %x", backend.scans)
	}
}

func TestASweepFreesWhatHasExpiredAndNothingElse(t *testing.T) {
	for name, create := range backends {
		t.Run(name, func(t *testing.T) {
			backend := create(t)()
			store, err := stores.Open(backend)
			check(t, err)
			lists := []*stores.List[int64]{
				stores.NewList(store.NewScope(), "a", codec.Int64, stores.TTL(time.Hour)),
				stores.NewList(store.NewScope(), "ab", codec.Int64),
			}
			for now := range int64(10) {
				store.SetTime(now)
				rejected, fault := store.Run([]byte("k"), func() error { lists[0].Add(now); lists[1].Add(now); return nil })
				check(t, rejected, fault)
			}
			store.Seal(func(int, []byte, []byte) {})
			check(t, store.Save([]byte("mark")))
			store.Expire(0, 7, true)

			const want = "[7 8 9 0 1 2 3 4 5 6 7 8 9]"
			var left []int64
			rig.Eventually(t, "the sweep", func() bool {
				left = nil
				check(t, backend.Scan([]byte("a"), []byte("b"), func(_, value []byte) bool {
					left = append(left, stores.WrittenAt(value))
					return true
				}))
				return len(left) < 20
			})
			if fmt.Sprint(left) != want {
				t.Errorf("what is left was written at %v", left)
			}
		})
	}
}

func TestAnUndoneWriteDoesNotHideWhatItNeverRead(t *testing.T) {
	store, err := stores.Open(memory.NewBudget(math.MaxInt64).Open())
	m := stores.NewMap(store.NewScope(), "m", codec.String, codec.Int64)
	run := func(do func() error) error {
		rejected, fault := store.Run([]byte("k"), do)
		check(t, fault)
		return rejected
	}
	check(t, err, run(func() error { m.Put("a", 1); return nil }))
	store.Seal(func(int, []byte, []byte) {})
	check(t, store.Save([]byte("mark")))
	store.Shrink(0)
	if run(func() error { m.Put("a", 2); return fmt.Errorf("failing with %v", maps.Collect(m.All())) }) == nil {
		t.Fatal("the record did not fail")
	}
	check(t, run(func() error {
		if got := maps.Collect(m.All()); got["a"] != 1 {
			return fmt.Errorf("got %v", got)
		}
		return nil
	}))
}

func TestALargeMapIsReadOnlyAsFarAsItIsUsed(t *testing.T) {
	const size = 20_000
	backend := &countingBackend{Backend: memory.NewBudget(math.MaxInt64).Open()}
	store, err := stores.Open(backend)
	check(t, err)
	m := stores.NewMap(store.NewScope(), "m", codec.Int64, codec.Int64)
	run := func(do func()) {
		rejected, fault := store.Run([]byte("k"), func() error { do(); return nil })
		check(t, rejected, fault)
	}
	for n := range int64(size) {
		run(func() { m.Put(n, n) })
	}
	store.Seal(func(int, []byte, []byte) {})
	check(t, store.Save([]byte("mark")))
	store.Shrink(0)

	// As a queue, and then cleared, it is never read from its start again.
	for n := range int64(size / 2) {
		run(func() {
			m.Put(size+n, 0)
			for first := range m.All() {
				if m.Remove(first); first != n {
					t.Errorf("the first key is %d, not %d", first, n)
				}
				break
			}
		})
	}
	run(m.Clear)
	for range 1000 {
		run(func() {
			if !m.IsEmpty() {
				t.Error("it is not empty")
			}
		})
	}
	if pages := len(backend.scans); pages > size/100 {
		t.Errorf("%d pages were read", pages)
	}
}

func TestExpiredRecordsTakeNoRoomInARestore(t *testing.T) {
	c := newCounter(t, memory.NewBudget(1000).Open())
	c.store.SetExpiry(0, stores.Expiry{Floor: 2})
	for i := range 100 {
		check(t, c.store.Apply(0, fmt.Append(nil, i), []byte("\x01\x00\x00\x00\x00\x00\x0112345678")))
	}
	check(t, c.store.Save([]byte("mark")))
}
