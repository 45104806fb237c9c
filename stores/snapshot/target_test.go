package snapshot

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/rig"
)

func openTarget(t *testing.T, url string) Target {
	t.Helper()
	target, err := Open(url)
	rig.Check(t, err)
	t.Cleanup(target.Close)
	return target
}

func putText(ctx context.Context, target Target, name, text string) error {
	return target.Put(ctx, name, strings.NewReader(text), int64(len(text)))
}

func readText(ctx context.Context, target Target, name string) (string, error) {
	r, err := target.Open(ctx, name)
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

func randomText(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func wantText(t *testing.T, target Target, name, want string) {
	t.Helper()
	got, err := readText(t.Context(), target, name)
	rig.Check(t, err)
	if got != want {
		t.Fatalf("%s holds %d bytes, %.20q, not %d bytes, %.20q", name, len(got), got, len(want), want)
	}
}

func wantSizes(t *testing.T, target Target, folder string, want map[string]int64) {
	t.Helper()
	objects, err := target.List(t.Context(), folder)
	rig.Check(t, err)
	got := map[string]int64{}
	for _, object := range objects {
		got[object.Name] = object.Size
		if time.Since(object.Modified).Abs() > time.Hour {
			t.Errorf("%s was modified at %v", object.Name, object.Modified)
		}
	}
	if len(objects) != len(want) || !maps.Equal(got, want) {
		t.Fatalf("%s holds %v, not %v", folder, got, want)
	}
}

// everyCall has one call of each kind, which succeeds on a working target with an object f/a.
var everyCall = map[string]func(context.Context, Target) error{
	"Put":    func(ctx context.Context, target Target) error { return putText(ctx, target, "f/a", "a") },
	"Delete": func(ctx context.Context, target Target) error { return target.Delete(ctx, "f/b") },
	"Open": func(ctx context.Context, target Target) error {
		_, err := readText(ctx, target, "f/a")
		return err
	},
	"List": func(ctx context.Context, target Target) error {
		_, err := target.List(ctx, "f")
		return err
	},
}

// A cancellingReader ends a context once a number of bytes have been read.
type cancellingReader struct {
	io.ReadSeeker
	left   int
	cancel context.CancelFunc
}

func (r *cancellingReader) Read(p []byte) (int, error) {
	n, err := r.ReadSeeker.Read(p)
	if r.left -= n; r.left <= 0 {
		r.cancel()
	}
	return n, err
}

// testContract checks what the comments of Target promise. A folder with many objects
// must take the target more than one page to list.
func testContract(t *testing.T, target Target, many int) {
	ctx, large := t.Context(), randomText(12<<20+1)

	t.Run("nothing is there at first", func(t *testing.T) {
		if _, err := target.Open(ctx, "none/a"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("Open gave %v", err)
		}
		wantSizes(t, target, "none", nil)
		rig.Check(t, target.Delete(ctx, "none/a"))
	})

	t.Run("put, replace and delete", func(t *testing.T) {
		for _, text := range []string{"first", large, "", "last"} {
			rig.Check(t, putText(ctx, target, "job/0/a", text))
			wantText(t, target, "job/0/a", text)
			wantSizes(t, target, "job/0", map[string]int64{"a": int64(len(text))})
		}
		rig.Check(t, target.Delete(ctx, "job/0/a"), target.Delete(ctx, "job/0/a"))
		if _, err := target.Open(ctx, "job/0/a"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("Open gave %v", err)
		}
		wantSizes(t, target, "job/0", nil)
	})

	t.Run("a folder is not a prefix", func(t *testing.T) {
		rig.Check(t, putText(ctx, target, "task/1/a", "1"), putText(ctx, target, "task/10/b", "10"))
		wantSizes(t, target, "task/1", map[string]int64{"a": 1})
	})

	t.Run("odd names", func(t *testing.T) {
		const name = "a b+%20é&?#"
		rig.Check(t, putText(ctx, target, name+"/"+name, "odd"))
		wantText(t, target, name+"/"+name, "odd")
		wantSizes(t, target, name, map[string]int64{name: 3})
	})

	t.Run("many objects", func(t *testing.T) {
		want := map[string]int64{}
		for range many {
			want[rand.Text()] = 0
		}
		for name := range want {
			rig.Check(t, putText(ctx, target, "many/"+name, ""))
		}
		wantSizes(t, target, "many", want)
	})

	t.Run("only size bytes are stored", func(t *testing.T) {
		data := bytes.NewReader([]byte("0123456789"))
		_, err := data.Seek(2, io.SeekStart)
		rig.Check(t, err, target.Put(ctx, "size/a", data, 3))
		wantText(t, target, "size/a", "234")
	})

	t.Run("a failed put changes nothing", func(t *testing.T) {
		rig.Check(t, putText(ctx, target, "failed/a", "old"))
		if target.Put(ctx, "failed/a", strings.NewReader("short"), 6) == nil {
			t.Fatal("Put took too few bytes")
		}
		wantSizes(t, target, "failed", map[string]int64{"a": 3})

		ending, cancel := context.WithCancel(ctx)
		defer cancel()
		err := target.Put(ending, "failed/a", &cancellingReader{strings.NewReader(large), len(large) / 2, cancel}, int64(len(large)))
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("Put gave %v", err)
		}
		wantText(t, target, "failed/a", "old")
	})

	t.Run("readers see one whole version", func(t *testing.T) {
		versions := []string{"short", randomText(100_000)}
		rig.Check(t, putText(ctx, target, "race/a", versions[0]))
		writing, done := context.WithCancel(ctx)
		defer done()
		var writers sync.WaitGroup
		for _, version := range versions {
			writers.Go(func() {
				defer done()
				for range 20 {
					if err := putText(ctx, target, "race/a", version); err != nil {
						t.Error(err)
					}
				}
			})
		}
		for writing.Err() == nil {
			// A read may fail, since the version that it began with is deleted.
			if got, err := readText(ctx, target, "race/a"); err == nil && got != versions[0] && got != versions[1] {
				t.Errorf("read %d bytes that were never put", len(got))
			}
		}
		writers.Wait()
	})

	t.Run("calls end with their context", func(t *testing.T) {
		rig.Check(t, putText(ctx, target, "f/a", large))
		ending, cancel := context.WithCancel(ctx)
		defer cancel()
		r, err := target.Open(ending, "f/a")
		rig.Check(t, err)
		defer r.Close()
		cancel()
		if _, err := io.ReadAll(r); !errors.Is(err, context.Canceled) {
			t.Errorf("reading gave %v", err)
		}
		for name, call := range everyCall {
			if err := call(ending, target); !errors.Is(err, context.Canceled) {
				t.Errorf("%s gave %v", name, err)
			}
		}
	})
}
