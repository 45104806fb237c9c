package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

// oneObject is a target that has the same under every name.
type oneObject struct {
	Target
	data []byte
}

func (o oneObject) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(o.data)), nil
}

func FuzzManifest(f *testing.F) {
	for _, name := range []string{"000001.sst", "../x", ".", ""} {
		_, data, _ := (&Manifest{Sequence: 3, Backend: "memory", Mark: []byte(`{"a":1}`), Files: []File{{name, 5, strings.Repeat("a", 64)}}}).encode()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := NewRepository(oneObject{data: data}).Folder("task").manifest(t.Context(), fmt.Sprintf("%019d-%x.json", 1, sha256.Sum256(data)))
		if err != nil {
			if !errors.Is(err, ErrUnusable) {
				t.Errorf("%v would stop the search for a snapshot", err)
			}
			return
		}
		for _, file := range m.Files {
			if filepath.Dir(filepath.Join("/dir", file.Name)) != "/dir" {
				t.Errorf("%q is not a file in the folder", file.Name)
			}
		}
	})
}

// Open contacts nothing.
func FuzzURL(f *testing.F) {
	for _, rest := range []string{"", "/dir", ":1,127.0.0.1:2/dir", "/prefix?endpoint=http://127.0.0.1:1&region=x"} {
		f.Add(rest)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		for _, scheme := range []string{"file://", "s3://", "hdfs://"} {
			if _, err := parseURL(scheme + "user:hunter2@127.0.0.1" + rest); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("with a password, got %v", err)
			}
			if target, err := Open(scheme + "127.0.0.1" + rest); err == nil {
				target.Close()
			}
			if u, err := parseURL(scheme + rest); err == nil && u.Scheme+"://" != scheme {
				t.Errorf("the scheme became %q", u.Scheme)
			}
		}
	})
}
