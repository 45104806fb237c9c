package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Unless the umask says otherwise, instances may run as different users of one group.
const (
	folderMode = 0o770
	fileMode   = 0o660
)

// A fileTarget is a folder, usually on a mount that all instances share.
type fileTarget struct{ root string }

func openFile(u *url.URL) (Target, error) {
	if u.Host != "" || u.User != nil || u.Path == "" {
		return nil, errors.New("a file URL needs an absolute path and no host: write three slashes, as in file:///var/lib/snapshots")
	}
	if _, err := parameters(u); err != nil {
		return nil, err
	}
	return fileTarget{root: u.Path}, nil
}

func (f fileTarget) Put(ctx context.Context, name string, data io.ReadSeeker, size int64) error {
	path := filepath.Join(f.root, name)
	folder := filepath.Dir(path)
	return detachWrite(ctx, data, size, func(data io.Reader) error {
		if err := makeFolder(folder); err != nil {
			return err
		}
		pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithPermissions(fileMode))
		if err != nil {
			return err
		}
		defer func() { _ = pending.Cleanup() }() // what stays is listed, under a name with a dot
		if _, err := io.Copy(pending, data); err != nil {
			return err
		}
		if err := pending.CloseAtomicallyReplace(); err != nil {
			return err
		}
		return syncFolder(folder)
	})
}

// makeFolder is os.MkdirAll, but what it makes survives a loss of power.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (f fileTarget) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return detachRead(ctx, func() (io.ReadCloser, error) { return os.Open(filepath.Join(f.root, name)) })
}

func (f fileTarget) List(ctx context.Context, folder string) ([]Object, error) {
	return detach(ctx, func() ([]Object, error) {
		dir, err := os.Open(filepath.Join(f.root, folder))
		if err != nil {
			return nil, unlessMissing(err)
		}
		defer dir.Close()
		infos, err := dir.Readdir(0) // which skips a file that is deleted meanwhile
		return objectsOf(infos), err
	})
}

func (f fileTarget) Delete(ctx context.Context, name string) error {
	return detachErr(ctx, func() error { return unlessMissing(os.Remove(filepath.Join(f.root, name))) })
}

func (fileTarget) Close() {}

func objectsOf(infos []fs.FileInfo) (objects []Object) {
	for _, info := range infos {
		if !info.IsDir() {
			objects = append(objects, Object{Name: info.Name(), Size: info.Size(), Modified: info.ModTime()})
		}
	}
	return objects
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
