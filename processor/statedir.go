package processor

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
//	weir.tmp                    downloads, checkpoints, and copies on their way out
//	tasks/<source>/<partition>  a task's backend, and the file weir.reached
type stateDir struct {
	path     string
	lock     *flock.Flock
	identity identity
	instance string
}

const identityVersion = 1

type identity struct {
	Version  int    `json:"version"`
	App      string `json:"app"`
	Instance string `json:"instance"`
	// Positions has the ID of the position topic that each source's copies belong to.
	Positions map[string]string `json:"positions,omitempty"`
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

	if d.identity, err = readIdentity(c); err != nil {
		return nil, err
	}
	if d.identity.Instance == "" {
		d.identity = identity{Version: identityVersion, App: c.AppID, Instance: strings.ToLower(rand.Text()[:16])}
		if err := d.writeIdentity(); err != nil {
			return nil, err
		}
	}
	d.instance = cmp.Or(c.InstanceID, d.identity.Instance)
	return d, os.RemoveAll(d.temporary())
}

// readIdentity returns that of the state folder, which is zero if it has none.
func readIdentity(c *Config) (id identity, err error) {
	data, err := os.ReadFile(filepath.Join(c.StateDir, "weir.json"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return id, nil
	case err != nil:
	case json.Unmarshal(data, &id) != nil || id.Version != identityVersion || !validID.MatchString(id.Instance):
		err = fmt.Errorf("weir.json is damaged or not in format version %d: empty the folder, and the state will be restored from Kafka", identityVersion)
	case id.App != c.AppID:
		err = fmt.Errorf("the folder belongs to application %q, not %q: use another folder", id.App, c.AppID)
	}
	return id, err
}

func (d *stateDir) writeIdentity() error {
	data, _ := json.Marshal(d.identity) // strings and integers always encode
	return renameio.WriteFile(filepath.Join(d.path, "weir.json"), append(data, '\n'), 0o600, renameio.WithTempDir(d.path))
}

// notePositions keeps what it knows of other sources, which a later job may read again.
func (d *stateDir) notePositions(ids map[string]string) error {
	all := map[string]string{}
	maps.Copy(all, d.identity.Positions)
	if maps.Copy(all, ids); maps.Equal(all, d.identity.Positions) {
		return nil
	}
	d.identity.Positions = all
	return d.writeIdentity()
}

func (d *stateDir) close() { _ = d.lock.Close() } // the lock ends with the process anyway

func (d *stateDir) task(t assign.Task) string {
	return filepath.Join(d.path, "tasks", t.Source, strconv.Itoa(int(t.Partition)))
}

func (d *stateDir) temporary() string { return filepath.Join(d.path, "weir.tmp") }

// scratch makes a folder that lasts no longer than the process.
func (d *stateDir) scratch() (string, error) {
	dir := filepath.Join(d.temporary(), rand.Text())
	return dir, os.MkdirAll(dir, 0o700)
}

// install makes a scratch folder a task's, which must not exist.
func (d *stateDir) install(scratch, dir string) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(dir), 0o700), os.Rename(scratch, dir))
}

// remove takes a task's folder away in one step, so that a crash leaves no part of it.
func (d *stateDir) remove(dir string) error {
	trash, err := d.scratch()
	if err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(trash, "copy")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(trash)
}

// reachedFile tells a task's folder from anything else, and says how far its copy had
// got. The number only guides placement, so it is written and read with no care.
const reachedFile = "weir.reached"

// claim makes a task's folder, unless it exists.
func (d *stateDir) claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, reachedFile), os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (d *stateDir) noteReached(dir string, offsets int64) {
	_ = os.WriteFile(filepath.Join(dir, reachedFile), strconv.AppendInt(nil, offsets, 10), 0o600)
}

func (d *stateDir) reached(dir string) int64 {
	text, _ := os.ReadFile(filepath.Join(dir, reachedFile))
	offsets, _ := strconv.ParseInt(string(text), 10, 64)
	return offsets
}

// copies lists the tasks that have a folder.
func (d *stateDir) copies() []assign.Task {
	var tasks []assign.Task
	files, _ := fs.Glob(os.DirFS(d.path), "tasks/*/*/"+reachedFile)
	for _, file := range files {
		parts := strings.Split(file, "/")
		if p, err := strconv.ParseInt(parts[2], 10, 32); err == nil {
			tasks = append(tasks, assign.Task{Source: parts[1], Partition: int32(p)})
		}
	}
	return tasks
}
