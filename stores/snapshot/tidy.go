package snapshot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// kept is how many snapshots stay whatever their age: the newest, and one in case
// that is damaged.
const kept = 2

// Clear deletes every snapshot, the manifests first, so that none is left without its files.
func (f *Folder) Clear(ctx context.Context) error {
	for _, folder := range []string{f.manifests, f.files} {
		objects, err := f.list(ctx, folder)
		for _, o := range objects {
			err = cmp.Or(err, f.delete(ctx, folder, o.Name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Tidy deletes the snapshots that were superseded before cutoff, and then the files
// from before cutoff that no snapshot has. What is later may be in the middle of a
// transfer, and more reports that there is some of that.
func (f *Folder) Tidy(ctx context.Context, cutoff time.Time) (more bool, err error) {
	manifests, others, err := f.listManifests(ctx)
	if err != nil {
		return true, err
	}
	needed := map[string]bool{}
	for i, o := range manifests {
		if i >= kept && manifests[i-1].Modified.Before(cutoff) {
			if err := f.delete(ctx, f.manifests, o.Name); err != nil {
				return true, err
			}
			continue
		}
		more = more || i >= kept
		m, err := f.manifest(ctx, o.Name)
		switch {
		case errors.Is(err, errVersion):
			return false, nil // there is no telling which files it needs
		case errors.Is(err, ErrUnusable):
			continue
		case err != nil:
			return true, err
		}
		needed[o.Name] = true
		for _, file := range m.Files {
			needed[file.SHA256] = true
		}
	}
	maps.DeleteFunc(f.read, func(name string, _ *Manifest) bool { return !needed[name] })

	files, err := f.list(ctx, f.files)
	for folder, objects := range map[string][]Object{f.files: files, f.manifests: others} {
		for _, o := range slices.DeleteFunc(objects, func(o Object) bool {
			return needed[o.Name] || !sumText.MatchString(o.Name) && !strings.HasPrefix(o.Name, ".")
		}) {
			if o.Modified.Before(cutoff) {
				err = cmp.Or(err, f.delete(ctx, folder, o.Name))
			} else {
				more = true
			}
		}
	}
	return more || err != nil, err
}
