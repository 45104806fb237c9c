package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A shelf is one task's folder on a target, with what each snapshot should hold.
type shelf struct {
	*testing.T
	root       string
	repository *Repository
	taken      map[int64]map[string]string
}

func newShelf(t *testing.T) *shelf {
	s := &shelf{T: t, root: t.TempDir(), taken: map[int64]map[string]string{}}
	target, err := Open("file://" + s.root)
	must(t, err)
	s.repository = NewRepository(target)
	return s
}

func (s *shelf) folder() *Folder { return s.repository.Folder("task") }

func (s *shelf) upload(sequence int64, files map[string]string) (sent int64) {
	dir := s.TempDir()
	for name, text := range files {
		must(s.T, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var total atomic.Int64
	must(s.T, s.folder().Upload(s.Context(), dir, Manifest{Sequence: sequence}, func(n int64) { total.Add(n) }))
	s.taken[sequence] = maps.Clone(files)
	return total.Load()
}

// usable returns the sequences that can be fetched, having checked what they hold.
func (s *shelf) usable() (sequences []int64) {
	folder := s.folder()
	for m, err := range folder.Snapshots(s.Context()) {
		dir := s.TempDir()
		if err == nil {
			err = folder.Download(s.Context(), m, dir, func(int64) {})
		}
		if errors.Is(err, ErrUnusable) {
			continue
		}
		must(s.T, err)
		got := map[string]string{}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			got[entry.Name()] = string(data)
		}
		if !maps.Equal(got, s.taken[m.Sequence]) {
			s.Fatalf("snapshot %d holds %q, not %q", m.Sequence, got, s.taken[m.Sequence])
		}
		sequences = append(sequences, m.Sequence)
	}
	return sequences
}

func (s *shelf) objects(kind string) []string {
	paths, _ := filepath.Glob(filepath.Join(s.root, "task", kind, "*"))
	return paths
}

func (s *shelf) tidy(cutoff time.Duration) bool {
	more, err := s.folder().Tidy(s.Context(), time.Now().Add(cutoff))
	must(s.T, err)
	return more
}

func TestOnlyNewContentsAreUploaded(t *testing.T) {
	s := newShelf(t)
	s.upload(1, map[string]string{"1.sst": "aaaa", "CURRENT": "x", "empty": ""})
	// Another owner has other contents under the same name, and the same under another.
	if sent := s.upload(2, map[string]string{"1.sst": "bb", "2.sst": "aaaa", "3.sst": "bb", "CURRENT": "x"}); sent != 2 {
		t.Errorf("%d bytes were sent", sent)
	}
	if got := s.usable(); !slices.Equal(got, []int64{2, 1}) {
		t.Errorf("the snapshots are %v", got)
	}
}

func TestTidyWaitsForTheGraceAndKeepsTwo(t *testing.T) {
	s := newShelf(t)
	for i := range int64(5) {
		s.upload(i, map[string]string{"shared": "s", "own": fmt.Sprint("own ", i)})
	}
	for _, name := range []string{".left-by-a-crash", "notes.txt"} {
		must(t, os.WriteFile(filepath.Join(s.root, "task", "files", name), nil, 0o600))
	}
	if more := s.tidy(-time.Hour); !more || len(s.usable()) != 5 || len(s.objects("files")) != 8 {
		t.Errorf("within the grace: more is %v, with snapshots %v", more, s.usable())
	}
	if more := s.tidy(time.Hour); more || !slices.Equal(s.usable(), []int64{4, 3}) || len(s.objects("files")) != 4 {
		t.Errorf("after it: more is %v, with snapshots %v and files %v", more, s.usable(), s.objects("files"))
	}
}

// Whatever happens to the objects, a snapshot is right or is refused, and the next is whole.
func TestRandomDamage(t *testing.T) {
	for seed := range uint64(10) {
		s, random := newShelf(t), rand.New(rand.NewPCG(seed, 0))
		files := map[string]string{}
		for sequence := range int64(8) {
			files[fmt.Sprint(random.IntN(4))] = strings.Repeat(fmt.Sprint(random.Int()), 1+random.IntN(3))
			s.upload(sequence, files)
			if got := s.usable(); len(got) == 0 || got[0] != sequence {
				t.Fatalf("seed %d: after snapshot %d there are %v", seed, sequence, got)
			}
			all := slices.Concat(s.objects("files"), s.objects("manifests"))
			victim := all[random.IntN(len(all))]
			data, _ := os.ReadFile(victim)
			switch at := random.IntN(len(data)); random.IntN(4) {
			case 0:
				must(t, os.Remove(victim))
			case 1:
				must(t, os.WriteFile(victim, data[:at], 0o600))
			case 2:
				must(t, os.WriteFile(victim, append(data, 0), 0o600))
			default:
				data[at]++
				must(t, os.WriteFile(victim, data, 0o600))
			}
			s.usable()
			s.tidy(time.Duration(random.IntN(2)*2-1) * time.Hour)
		}
	}
}

func TestAManifestCannotNameFilesElsewhere(t *testing.T) {
	s := newShelf(t)
	s.upload(1, map[string]string{"a": "a"})
	for _, file := range []File{{"../a", 1, filepath.Base(s.objects("files")[0])}, {"a", 1, "../../secret"}} {
		name, data, err := (&Manifest{Sequence: 2, Files: []File{file}}).encode()
		must(t, errors.Join(err, os.WriteFile(filepath.Join(s.root, "task", "manifests", name), data, 0o600)))
	}
	if got := s.usable(); !slices.Equal(got, []int64{1}) {
		t.Errorf("the snapshots are %v", got)
	}
}

type stalling struct{ Target }

func (stalling) Open(ctx context.Context, _ string) (io.ReadCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestATransferThatStallsFails(t *testing.T) {
	s := newShelf(t)
	s.upload(1, map[string]string{"a": "a"})
	s.repository.target, s.repository.patience = stalling{s.repository.target}, 500*time.Millisecond
	var failures []error
	for _, err := range s.folder().Snapshots(t.Context()) {
		failures = append(failures, err)
	}
	if len(failures) != 1 || !strings.Contains(fmt.Sprint(failures), "has not answered") {
		t.Errorf("got %v", failures)
	}
}
