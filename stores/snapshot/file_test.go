package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/rig"
)

func TestFileTarget(t *testing.T) {
	testContract(t, openTarget(t, "file://"+t.TempDir()+"/snapshots"), 25)
}

func TestFileTargetMakesItsFolderAtTheFirstPut(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	root := filepath.Join(t.TempDir(), "snapshots")
	target := openTarget(t, "file://"+root)
	wantSizes(t, target, "f", nil)
	if _, err := os.Stat(root); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("looking for the folder gave %v", err)
	}
	rig.Check(t, putText(t.Context(), target, "f/a", "a"))
	for name, want := range map[string]fs.FileMode{"": 0o770, "f": 0o770, "f/a": 0o660} {
		info, err := os.Stat(filepath.Join(root, name))
		rig.Check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%q has mode %v, not %v", name, got, want)
		}
	}
}

// A named pipe blocks its reader as a mount does whose server is down.
func TestFileTargetThatHangs(t *testing.T) {
	root := t.TempDir()
	rig.Check(t, syscall.Mkfifo(filepath.Join(root, "a"), 0o600))
	writer, err := os.OpenFile(filepath.Join(root, "a"), os.O_RDWR, 0)
	rig.Check(t, err)
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	r, err := openTarget(t, "file://"+root).Open(ctx, "a")
	rig.Check(t, err)
	defer r.Close()
	go cancel()
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, context.Canceled) {
		t.Fatalf("reading gave %v", err)
	}
}
