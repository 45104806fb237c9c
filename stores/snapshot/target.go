package snapshot

import (
	"context"
	"io"
	"time"
)

// A Target is where snapshots are kept. Names are paths with slashes, below the
// target's root. It is safe for concurrent use, and a call returns soon after its
// context has ended.
type Target interface {
	// Put stores size bytes under name, replacing what was there. Readers see all of
	// them or none.
	Put(ctx context.Context, name string, data io.ReadSeeker, size int64) error
	// Open fails with [io/fs.ErrNotExist] if there is no such object. Reading ends with ctx.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the objects in a folder that has no folders of its own, in any
	// order, and none if it does not exist. They may include what a Put left behind
	// when it was cut short, under a name that starts with a dot.
	List(ctx context.Context, folder string) ([]Object, error)
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, name string) error
	Close()
}

// An Object is one item of a listing.
type Object struct {
	// Name is without the folder.
	Name     string
	Size     int64
	Modified time.Time
}

// WithoutDeletes returns a target on which reading a damaged snapshot does not remove it.
func WithoutDeletes(t Target) Target { return undeleting{t} }

type undeleting struct{ Target }

func (undeleting) Delete(context.Context, string) error { return nil }
