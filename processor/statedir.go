package processor

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/weir/weir/internal/assign"
)

// A stateDir is an instance's folder:
//
//	weir.lock                   held while the service runs
//	weir.json                   whose folder it is
//	tasks/<source>/<partition>  one database for each task
type stateDir struct {
	path     string
	lock     *flock.Flock
	instance string
}

const identityVersion = 1

type identity struct {
	Version  int    `json:"version"`
	App      string `json:"app"`
	Instance string `json:"instance"`
}

func openStateDir(c *Config) (_ *stateDir, err error) {
	d := &stateDir{path: c.StateDir, lock: flock.New(filepath.Join(c.StateDir, "weir.lock"))}
	defer func() {
		if err != nil {
			d.close()
			err = fmt.Errorf("WEIR_STATE_DIR %s: %w", c.StateDir, err)
		}
	}()
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, err
	}
	if locked, err := d.lock.TryLock(); !locked {
		return nil, cmp.Or(err, errors.New("another process is using this folder: give each instance its own"))
	}

	file := filepath.Join(d.path, "weir.json")
	var id identity
	data, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		id = identity{identityVersion, c.AppID, strings.ToLower(rand.Text()[:16])}
		data, _ = json.Marshal(id) // strings and integers always encode
		if err := renameio.WriteFile(file, append(data, '\n'), 0o600, renameio.WithTempDir(d.path)); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	case json.Unmarshal(data, &id) != nil || id.Version != identityVersion || !validID.MatchString(id.Instance):
		return nil, fmt.Errorf("weir.json is damaged or not in format version %d: empty the folder, and the state will be restored from Kafka", identityVersion)
	case id.App != c.AppID:
		return nil, fmt.Errorf("the folder belongs to application %q, not %q: use another folder", id.App, c.AppID)
	}
	d.instance = cmp.Or(c.InstanceID, id.Instance)
	return d, nil
}

func (d *stateDir) close() { _ = d.lock.Close() } // the lock ends with the process anyway

func (d *stateDir) task(t assign.Task) string {
	return filepath.Join(d.path, "tasks", t.Source, strconv.Itoa(int(t.Partition)))
}

// copies lists the tasks that have a folder. It only guides placement, so what
// cannot be read is left out.
func (d *stateDir) copies() []assign.Task {
	var tasks []assign.Task
	paths, _ := fs.Glob(os.DirFS(d.path), "tasks/*/*")
	for _, path := range paths {
		if p, err := strconv.ParseInt(filepath.Base(path), 10, 32); err == nil {
			tasks = append(tasks, assign.Task{Source: filepath.Base(filepath.Dir(path)), Partition: int32(p)})
		}
	}
	return tasks
}
