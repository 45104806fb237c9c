package memory

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/stores"
)

// A checkpoint is a series of runs with consecutive numbers: a base, which has every
// entry, and then deltas. A run is one zstd frame that holds the format's version and,
// for each change, the key and the value after their lengths. An empty value deletes.
const (
	runVersion = 1
	base       = ".base"
	delta      = ".delta"
	// maxDeltas bounds the files of a checkpoint.
	maxDeltas = 200
	// maxField is above the size of any Kafka record.
	maxField = 128 << 20
)

// runs are the files of the last checkpoint, which the next one adds to.
type runs struct {
	dir   string
	names []string
	last  int
	// changes counts those in the deltas.
	changes int
	// whole is false if changes have been taken from the backend, but not written.
	whole bool
}

// OpenDir returns a backend that keeps its last checkpoint in dir, and starts from that.
func (b *Budget) OpenDir(dir string) (*Backend, error) {
	backend := &Backend{budget: b, runs: &runs{dir: dir, whole: true}}
	if err := backend.load(); err != nil {
		backend.Close()
		return nil, err
	}
	return backend, nil
}

func (r *runs) list() ([]string, error) {
	files, err := os.ReadDir(r.dir)
	var names []string
	for _, file := range files {
		if kind := filepath.Ext(file.Name()); kind == base || kind == delta {
			names = append(names, file.Name())
		}
	}
	return names, err
}

func (b *Backend) load() error {
	r := b.runs
	names, err := r.list()
	if err != nil {
		return err
	}
	// A crash may have left the runs from before the last base.
	for i, name := range slices.Backward(names) {
		if strings.HasSuffix(name, base) {
			names = names[i:]
			break
		}
	}
	for i, name := range names {
		var number int
		if _, err := fmt.Sscanf(name, "%d", &number); err != nil || i == 0 && filepath.Ext(name) != base || i > 0 && number != r.last+1 {
			return fmt.Errorf("%w: a file before %s is missing", stores.ErrDamaged, filepath.Join(r.dir, name))
		}
		changes := 0
		err := readRun(filepath.Join(r.dir, name), func(key, value []byte) error {
			changes++
			b.put(string(key), value)
			return b.checkBudget()
		})
		if err != nil {
			return err
		}
		r.add(name, number, changes)
	}
	if len(names) > 0 {
		b.changed = map[string]struct{}{}
	}
	return nil
}

func (r *runs) add(name string, number, changes int) {
	if filepath.Ext(name) == base {
		r.names, r.changes, changes = nil, 0, 0
	}
	r.names, r.last, r.changes = append(r.names, name), number, r.changes+changes
}

// Checkpoint implements stores.Backend. The tree is copied only as it is written to.
func (b *Backend) Checkpoint(dir string) (finish func() error, err error) {
	r, entries, changed := b.runs, b.entries.Copy(), b.changed
	kind, changes := base, entries.Scan
	if changed != nil && r.whole && len(r.names) <= maxDeltas && r.changes+len(changed) <= entries.Len() {
		kind, changes = delta, func(yield func(string, []byte) bool) {
			for key := range changed {
				if value, _ := entries.Get(key); !yield(key, value) {
					return
				}
			}
		}
	}
	b.changed, r.whole = map[string]struct{}{}, false

	return func() error {
		// The file is not synced. If a crash damages it, its checksum will show that.
		name, incoming := fmt.Sprintf("%010d%s", r.last+1, kind), filepath.Join(r.dir, "incoming.run")
		if err := writeRun(incoming, changes); err != nil {
			return err
		}
		if err := os.Rename(incoming, filepath.Join(r.dir, name)); err != nil {
			return err
		}
		r.add(name, r.last+1, len(changed))
		r.whole = true
		return r.link(dir)
	}, os.Mkdir(dir, 0o700)
}

// link gives dir the current runs, and removes the others.
func (r *runs) link(dir string) error {
	names, err := r.list()
	for _, name := range names {
		if path := filepath.Join(r.dir, name); slices.Contains(r.names, name) {
			err = cmp.Or(err, os.Link(path, filepath.Join(dir, name)))
		} else {
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return err
}

func writeRun(path string, changes iter.Seq2[string, []byte]) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	w, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10))
	if err != nil {
		return err
	}
	buf := []byte{runVersion}
	for key, value := range changes {
		buf = append(binary.AppendUvarint(buf, uint64(len(key))), key...)
		if buf = append(binary.AppendUvarint(buf, uint64(len(value))), value...); len(buf) < 64<<10 {
			continue
		}
		if _, err := w.Write(buf); err != nil {
			return err
		}
		buf = buf[:0]
	}
	_, err = w.Write(buf)
	return cmp.Or(err, w.Close(), file.Close())
}

func readRun(path string, apply func(key, value []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	frame, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<20))
	if err != nil {
		return err
	}
	defer frame.Close()
	r := bufio.NewReader(frame)
	if version, _ := r.ReadByte(); version != runVersion {
		return fmt.Errorf("%w: %s is not in format version %d", stores.ErrDamaged, path, runVersion)
	}
	for key, value := []byte(nil), []byte(nil); ; {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		if key, err = readField(r, key); err == nil {
			value, err = readField(r, value)
		}
		if err != nil {
			return fmt.Errorf("%w: %s: %w", stores.ErrDamaged, path, err)
		}
		if err := apply(key, value); err != nil {
			return err
		}
	}
}

// readField returns nil for an empty field.
func readField(r *bufio.Reader, buf []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil || size == 0 {
		return nil, err
	}
	if size > maxField {
		return nil, errors.New("a length is too great")
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err = io.ReadFull(r, buf)
	return buf, err
}
