package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// filesAtOnce is how many files one snapshot transfers at a time.
const filesAtOnce = 4

// A fileVersion tells whether a local file has changed.
type fileVersion struct {
	name           string
	size, modified int64
}

// Upload makes a snapshot of the checkpoint in dir. It sets m's files, and tells sent
// the size of each one that the target lacked.
func (f *Folder) Upload(ctx context.Context, dir string, m Manifest, sent func(bytes int64)) error {
	objects, err := f.list(ctx, f.files)
	if err != nil {
		return err
	}
	there := map[string]int64{}
	for _, o := range objects {
		there[o.Name] = o.Size
	}
	if m.Files, err = f.describe(ctx, dir); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for _, file := range m.Files {
		if size, ok := there[file.SHA256]; ok && size == file.Size {
			continue
		}
		there[file.SHA256] = file.Size
		group.Go(func() error {
			local, err := os.Open(filepath.Join(dir, file.Name))
			if err != nil {
				return err
			}
			defer local.Close()
			if err = f.put(groupCtx, f.files+"/"+file.SHA256, local, file.Size); err == nil {
				sent(file.Size)
			}
			return err
		})
	}
	name, data, err := m.encode()
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	return f.put(ctx, f.manifests+"/"+name, bytes.NewReader(data), int64(len(data)))
}

func (f *Folder) describe(ctx context.Context, dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []File
	sums := map[fileVersion]string{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		version := fileVersion{info.Name(), info.Size(), info.ModTime().UnixNano()}
		if sums[version] = f.sums[version]; sums[version] == "" {
			if sums[version], err = sumFile(filepath.Join(dir, info.Name())); err != nil {
				return nil, err
			}
		}
		files = append(files, File{info.Name(), info.Size(), sums[version]})
	}
	f.sums = sums
	return files, nil
}

func sumFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Download puts a snapshot's files in the folder dir, and tells received of the bytes
// as they come. The files are not synced: a backend notices what a crash has damaged.
func (f *Folder) Download(ctx context.Context, m *Manifest, dir string, received func(bytes int64)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for _, file := range m.Files {
		group.Go(func() error {
			return f.fetch(ctx, f.files, file.SHA256, file.SHA256, file.Size, func(r io.Reader) error {
				local, err := os.Create(filepath.Join(dir, file.Name))
				if err != nil {
					return err
				}
				_, err = io.CopyBuffer(struct{ io.Writer }{local}, meter{r, received}, make([]byte, 256<<10))
				return cmp.Or(err, local.Close())
			})
		})
	}
	return group.Wait()
}

// fetch passes an object of up to limit bytes to read, and checks its sum. A damaged
// object is deleted, since its name would keep a sound one from being uploaded.
func (f *Folder) fetch(ctx context.Context, folder, name, want string, limit int64, read func(io.Reader) error) error {
	sum := sha256.New()
	err := f.transfer(ctx, func(ctx context.Context, moved func(int64)) error {
		object, err := f.target.Open(ctx, folder+"/"+name)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %s/%s is missing", ErrUnusable, folder, name)
		}
		if err != nil {
			return err
		}
		defer object.Close()
		return read(io.TeeReader(meter{io.LimitReader(object, limit+1), moved}, sum))
	})
	if err == nil && hex.EncodeToString(sum.Sum(nil)) != want {
		return errors.Join(fmt.Errorf("%w: %s/%s fails its checksum", ErrUnusable, folder, name), f.delete(ctx, folder, name))
	}
	return err
}

func (f *Folder) put(ctx context.Context, name string, data io.ReadSeeker, size int64) error {
	return f.transfer(ctx, func(ctx context.Context, moved func(int64)) error {
		return f.target.Put(ctx, name, struct {
			meter
			io.Seeker
		}{meter{data, moved}, data}, size)
	})
}

// transfer waits for its turn, and ends do if that stops reporting progress.
func (r *Repository) transfer(ctx context.Context, do func(ctx context.Context, moved func(int64)) error) error {
	select {
	case r.transfers <- struct{}{}:
		defer func() { <-r.transfers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(r.patience, func() { cancel(fmt.Errorf("the target has not answered for %v", r.patience)) })
	defer stalled.Stop()
	if err := do(ctx, func(int64) { stalled.Reset(r.patience) }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// A meter reports what is read through it.
type meter struct {
	io.Reader
	moved func(bytes int64)
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.moved(int64(n))
	return n, err
}
