// Package snapshot keeps checkpoints of stores outside their instance, so that a
// task whose disk is lost need not replay its whole changelog. It serves the code
// that runs jobs.
//
// Each task has a folder on a [Target]:
//
//	files/<SHA-256>                      a file of one or more checkpoints
//	manifests/<sequence>-<SHA-256>.json  a snapshot, written after its files
//
// Since names follow from contents, only new files are uploaded, and two instances
// that both think they own a task cannot spoil each other's snapshots.
package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	manifestVersion  = 1
	maxManifestBytes = 16 << 20
)

// A Manifest describes one snapshot.
type Manifest struct {
	Version int `json:"version"`
	// Sequence orders the snapshots of a task.
	Sequence int64 `json:"sequence"`
	// Backend is the kind that can open the files.
	Backend string `json:"backend"`
	// Mark is the store's, which says what committed state the files hold.
	Mark  json.RawMessage `json:"mark"`
	Files []File          `json:"files"`
	// Name is set when a manifest is read.
	Name string `json:"-"`
}

// A File is one file of a checkpoint.
type File struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Size returns the bytes in all the files.
func (m *Manifest) Size() (size int64) {
	for _, f := range m.Files {
		size += f.Size
	}
	return size
}

// ErrUnusable marks a failure that is one snapshot's, rather than the target's.
var ErrUnusable = errors.New("the snapshot cannot be used")

// A Repository is a target, with the limits that all of a process's tasks share.
type Repository struct {
	target    Target
	transfers chan struct{}
	// patience is how long the target may make no progress.
	patience time.Duration
}

// NewRepository does not close target.
func NewRepository(target Target) *Repository {
	return &Repository{target: target, transfers: make(chan struct{}, 8), patience: 15 * time.Second}
}

// A Folder holds the snapshots of one task. One goroutine uses it at a time.
type Folder struct {
	*Repository
	files, manifests string
	// sums spares reading a local file again, and read a manifest.
	sums map[fileVersion]string
	read map[string]*Manifest
}

// Folder returns the folder with that path on the target.
func (r *Repository) Folder(path string) *Folder {
	return &Folder{Repository: r, files: path + "/files", manifests: path + "/manifests", read: map[string]*Manifest{}}
}

var (
	manifestName = regexp.MustCompile(`^\d{19}-([0-9a-f]{64})\.json$`)
	sumText      = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (f *Folder) list(ctx context.Context, folder string) ([]Object, error) {
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	return f.target.List(ctx, folder)
}

func (f *Folder) delete(ctx context.Context, folder, name string) error {
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	return f.target.Delete(ctx, folder+"/"+name)
}

// listManifests returns the manifests, newest first, and apart from them what else
// is in their folder.
func (f *Folder) listManifests(ctx context.Context) (manifests, others []Object, err error) {
	objects, err := f.list(ctx, f.manifests)
	for _, o := range objects {
		if manifestName.MatchString(o.Name) {
			manifests = append(manifests, o)
		} else {
			others = append(others, o)
		}
	}
	slices.SortFunc(manifests, func(a, b Object) int {
		return cmp.Or(cmp.Compare(b.Name[:19], a.Name[:19]), b.Modified.Compare(a.Modified))
	})
	return manifests, others, err
}

// Snapshots yields the manifests, newest first. An error that is not [ErrUnusable]
// is the last.
func (f *Folder) Snapshots(ctx context.Context) iter.Seq2[*Manifest, error] {
	return func(yield func(*Manifest, error) bool) {
		objects, _, err := f.listManifests(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, o := range objects {
			if m, err := f.manifest(ctx, o.Name); !yield(m, err) || err != nil && !errors.Is(err, ErrUnusable) {
				return
			}
		}
	}
}

var errVersion = fmt.Errorf("%w: its manifest is not in format version %d", ErrUnusable, manifestVersion)

func (f *Folder) manifest(ctx context.Context, name string) (*Manifest, error) {
	if m := f.read[name]; m != nil {
		return m, nil
	}
	var data []byte
	err := f.fetch(ctx, f.manifests, name, manifestName.FindStringSubmatch(name)[1], maxManifestBytes, func(r io.Reader) (err error) {
		data, err = io.ReadAll(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	m := &Manifest{Name: name}
	if json.Unmarshal(data, m) != nil || m.Version != manifestVersion || slices.ContainsFunc(m.Files, func(file File) bool {
		return !filepath.IsLocal(file.Name) || file.Name == "." || file.Name != filepath.Base(file.Name) || !sumText.MatchString(file.SHA256)
	}) {
		return nil, errVersion
	}
	f.read[name] = m
	return m, nil
}

func (m *Manifest) encode() (name string, data []byte, err error) {
	m.Version = manifestVersion
	data, err = json.Marshal(m)
	return fmt.Sprintf("%019d-%x.json", m.Sequence, sha256.Sum256(data)), data, err
}
