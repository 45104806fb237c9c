package memory

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/stores"
)

func FuzzRun(f *testing.F) {
	f.Add([]byte("\x01\x01k\x05value\x04gone\x00"), true)
	f.Add([]byte("\x01\x01k\xff\xff\x01"), true)
	f.Add([]byte("\x28\xb5\x2f\xfd"), false)
	path := filepath.Join(f.TempDir(), "run")
	compressor, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	read := func() (map[string][]byte, error) {
		changes := map[string][]byte{}
		return changes, readRun(path, func(key, value []byte) error {
			changes[string(key)] = append([]byte(nil), value...)
			return nil
		})
	}
	f.Fuzz(func(t *testing.T, data []byte, compress bool) {
		if compress {
			data = compressor.EncodeAll(data, nil)
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		changes, err := read()
		if err != nil {
			if !errors.Is(err, stores.ErrDamaged) {
				t.Errorf("%v would not lead to a rebuild", err)
			}
			return
		}
		if err := writeRun(path, maps.All(changes)); err != nil {
			t.Fatal(err)
		}
		if again, err := read(); err != nil || !reflect.DeepEqual(again, changes) {
			t.Errorf("%q came back as %q, %v", changes, again, err)
		}
	})
}
