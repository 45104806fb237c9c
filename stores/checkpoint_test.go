package stores_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// openers has, for each kind of backend, the way to open a folder.
var openers = map[string]func(t *testing.T, dir string) (stores.Backend, error){
	"memory": func(_ *testing.T, dir string) (stores.Backend, error) {
		return memory.NewBudget(math.MaxInt64).OpenDir(dir)
	},
}

func contents(b stores.Backend) (map[string]string, error) {
	all := map[string]string{}
	return all, b.Scan(nil, []byte{0xff}, func(key, value []byte) bool {
		all[string(key)] = string(value)
		return true
	})
}

func writeRandomly(t *testing.T, b stores.Backend, model map[string]string, random *rand.Rand) {
	changes := map[string][]byte{}
	for range 1 + random.IntN([]int{5, 50, 1000}[random.IntN(3)]) {
		key := fmt.Sprint(random.IntN(500))
		model[key] = fmt.Sprint(random.Int())
		if changes[key] = []byte(model[key]); random.IntN(4) == 0 {
			changes[key] = nil
			delete(model, key)
		}
	}
	check(t, b.Write(func(yield func(key, value []byte) bool) {
		for _, key := range slices.Sorted(maps.Keys(changes)) {
			if !yield([]byte(key), changes[key]) {
				return
			}
		}
	}))
}

func TestACheckpointHoldsWhatTheBackendDidThen(t *testing.T) {
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			random, model := rand.New(rand.NewPCG(1, 2)), map[string]string{}
			b, err := open(t, t.TempDir())
			check(t, err)
			for range 40 {
				writeRandomly(t, b, model, random)
				dir, then := filepath.Join(t.TempDir(), "checkpoint"), maps.Clone(model)
				finish, err := b.Checkpoint(dir)
				check(t, err)
				if random.IntN(6) == 0 {
					continue // it is never finished
				}
				finished := make(chan error)
				go func() { finished <- finish() }()
				writeRandomly(t, b, model, random)
				check(t, <-finished)

				opened, err := open(t, dir)
				check(t, err)
				if got, err := contents(opened); err != nil || !maps.Equal(got, then) {
					t.Fatalf("the checkpoint has %d entries, and the backend had %d: %v", len(got), len(then), err)
				}
				// Half of the time, the work goes on from the checkpoint.
				if random.IntN(2) == 0 {
					b, opened, model = opened, b, then
				}
				opened.Close()
			}
			b.Close()
		})
	}
}

func TestDamagedRunsAreNoticed(t *testing.T) {
	dir, open := t.TempDir(), openers["memory"]
	b, err := open(t, dir)
	check(t, err)
	for _, keys := range []string{"abcdefgh", "a", "b"} {
		check(t, b.Write(func(yield func(key, value []byte) bool) {
			for _, key := range []byte(keys) {
				yield([]byte{key}, []byte(keys))
			}
		}))
		finish, err := b.Checkpoint(filepath.Join(t.TempDir(), "checkpoint"))
		check(t, err, finish())
	}
	want, _ := contents(b)
	runs, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(runs) != 3 {
		t.Fatalf("the runs are %v", runs)
	}
	refused := func(how string) {
		b, err := open(t, dir)
		if err == nil {
			// A few bits of a frame's header make no difference.
			if got, _ := contents(b); !maps.Equal(got, want) {
				t.Fatalf("%s went unnoticed", how)
			}
		} else if !errors.Is(err, stores.ErrDamaged) {
			t.Fatalf("%s gave %v", how, err)
		}
	}
	for i, run := range runs {
		data, err := os.ReadFile(run)
		check(t, err)
		for at := range data {
			check(t, os.WriteFile(run, data[:at], 0o600))
			refused("a cut")
			changed := slices.Clone(data)
			changed[at]++
			check(t, os.WriteFile(run, changed, 0o600))
			refused("a change")
		}
		// Without the last, the others are an earlier checkpoint.
		if check(t, os.Remove(run)); i < len(runs)-1 {
			refused("a missing run")
		}
		check(t, os.WriteFile(run, data, 0o600))
	}
}
