package processor

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/snapshot"
)

var stateVerifyCommand = command{
	name:    "state verify",
	summary: "Compares the state on disk and in snapshots with the changelogs.",
	help: `Compares each task's copy in WEIR_STATE_DIR, and its latest snapshot in WEIR_SNAPSHOT_URL, with
its changelogs: it must give the same state once it has caught up from where it says it is.

It changes nothing, and works while instances run. It needs room in TMPDIR for three times the
state of one task. It exits with 1 if a copy differs or is damaged, or if there are none.`,
	define: func(*flag.FlagSet) commandFunc { return new(verify).run },
}

type verify struct {
	*application
	layout     *layout
	repository *snapshot.Repository // nil if there are no snapshots
	progress   *meter
	verdicts   []*verdict
}

// A verdict is on one copy of a task.
type verdict struct {
	Task   string `json:"task"`
	Copy   string `json:"copy"`
	Result string `json:"result"`
	Cause  string `json:"cause,omitempty"`
	// Compared counts its entries that have not changed since. Named has the first of the Differences.
	Compared    int64        `json:"compared"`
	Differences int64        `json:"differences"`
	Named       []difference `json:"named"`

	// dir has the files, for a backend of that kind.
	dir, backend string
}

type difference struct {
	Entry   json.RawMessage `json:"entry"`
	Problem string          `json:"problem"`
}

const (
	copyMatches = "matches"
	copyDiffers = "differs"
	copyDamaged = "damaged"
	copyAbsent  = "none"
	// A copy that is outdated is one that the service would not use.
	copyOutdated = "outdated"
)

func (v *verify) run(ctx context.Context, call *invocation) (err error) {
	if _, err := readIdentity(call.Config); err != nil {
		return fmt.Errorf("WEIR_STATE_DIR %s: %w", call.StateDir, err)
	}
	if v.application, err = connect(ctx, call); err != nil {
		return err
	}
	defer v.client.Close()
	groups, err := splitJob(ctx, v.client, v.AppID, v.job)
	if err != nil {
		return err
	}
	if v.layout, err = v.describeLogs(ctx, groups); err != nil {
		return err
	}
	if v.SnapshotURL != "" {
		target, err := snapshot.Open(v.SnapshotURL)
		if err != nil {
			return err
		}
		defer target.Close()
		v.repository = snapshot.NewRepository(snapshot.WithoutDeletes(target))
	}
	v.progress = v.meter("verifying", "records", 0)
	for _, g := range v.layout.all {
		for p := int32(0); len(g.States) > 0 && p < g.tasks; p++ {
			if err := inScratch(func(dir string) error { return v.verifyTask(ctx, g, p, dir) }); err != nil {
				return fmt.Errorf("task %s/%d: %w", g.Name(), p, err)
			}
		}
	}
	return v.show()
}

// verifyTask takes the copies before it reads the changelogs, so that none is ahead of those.
func (v *verify) verifyTask(ctx context.Context, g *groupLayout, partition int32, dir string) error {
	name := fmt.Sprintf("%s/%d", g.Name(), partition)
	copies := []*verdict{{Task: name, Copy: "disk", Named: []difference{}, dir: filepath.Join(dir, "disk"), backend: v.StateBackend}}
	err := copies[0].judge(v.takeFromDisk(assign.Task{Source: g.Name(), Partition: partition}, copies[0]))
	if err == nil && v.repository != nil {
		copies = append(copies, &verdict{Task: name, Copy: "snapshot", Named: []difference{}, dir: filepath.Join(dir, "snapshot")})
		folder := v.repository.Folder(snapshotPath(v.AppID, g.Name(), v.layout.topics[g.positionTopic()].ID, partition))
		err = copies[1].judge(takeSnapshot(ctx, folder, copies[1]))
	}
	v.verdicts = append(v.verdicts, copies...)
	if copies = slices.DeleteFunc(copies, func(c *verdict) bool { return c.Result != "" }); err != nil || len(copies) == 0 {
		return err
	}
	return withSorter(v.Config, func(logged *sorter) (err error) {
		c := comparison{verify: v, group: g, logged: logged, reader: v.newTaskReader(g.Group, partition, v.layout.topics, v.progress)}
		var value []byte
		c.position, err = c.reader.read(ctx, func(state string, r *kgo.Record) error {
			value = append(binary.BigEndian.AppendUint64(value[:0], uint64(r.Offset)), r.Value...)
			return logged.put(state, r.Key, value)
		})
		for _, copied := range copies {
			if err == nil {
				err = copied.judge(withBackend(v.Config, copied.backend, copied.dir, func(b stores.Backend) error { return c.compare(ctx, b, copied) }))
			}
		}
		return err
	})
}

var errNoCopy = errors.New("there is no copy")

// judge takes an error that is the copy's own for its result, and returns any other.
func (c *verdict) judge(err error) error {
	switch {
	case errors.Is(err, errNoCopy):
		c.Result = copyAbsent
	case errors.Is(err, errOutdated):
		c.Result, c.Cause = copyOutdated, err.Error()
	case errors.Is(err, stores.ErrDamaged) || errors.Is(err, snapshot.ErrUnusable):
		c.Result, c.Cause = copyDamaged, err.Error()
	default:
		return err
	}
	return nil
}

// takeFromDisk copies a task's folder, since opening a database writes to it. An instance may replace
// files meanwhile, so a copy that will not open is made again.
func (v *verify) takeFromDisk(id assign.Task, c *verdict) (err error) {
	from := (&stateDir{path: v.StateDir}).task(id)
	for range 4 {
		if err = cmp.Or(os.RemoveAll(c.dir), os.Mkdir(c.dir, 0o700), copyFolder(from, c.dir)); err != nil {
			return err
		}
		if err = withBackend(v.Config, c.backend, c.dir, func(stores.Backend) error { return nil }); !errors.Is(err, stores.ErrDamaged) {
			break
		}
	}
	return err
}

// copyFolder takes the table files last, to have all that the manifest names. Those never change, so a
// link will do.
func copyFolder(from, to string) error {
	for _, tables := range []bool{false, true} {
		files, err := os.ReadDir(from)
		if errors.Is(err, fs.ErrNotExist) {
			return errNoCopy
		} else if err != nil {
			return err
		}
		for _, file := range files {
			source, target := filepath.Join(from, file.Name()), filepath.Join(to, file.Name())
			if file.IsDir() || strings.HasSuffix(source, ".sst") != tables || tables && os.Link(source, target) == nil {
				continue
			}
			if err := copyFile(source, target); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return cmp.Or(err, target.Close())
}

func takeSnapshot(ctx context.Context, folder *snapshot.Folder, c *verdict) error {
	for m, err := range folder.Snapshots(ctx) {
		if err != nil {
			return err
		}
		if c.backend = m.Backend; m.Backend != backendMemory && (m.Backend != backendRocksDB || !haveRocksDB) {
			return fmt.Errorf("%w: this binary has no backend %q", errOutdated, m.Backend)
		}
		return cmp.Or(os.Mkdir(c.dir, 0o700), folder.Download(ctx, m, c.dir, func(int64) {}))
	}
	return errNoCopy
}

func (v *verify) show() error {
	var table, details strings.Builder
	results := map[string]int{}
	table.WriteString("TASK\tCOPY\tRESULT\tCOMPARED\tDIFFERENCES\n")
	for _, c := range v.verdicts {
		results[c.Result]++
		fmt.Fprintf(&table, "%s\t%s\t%s\t%d\t%d\n", c.Task, c.Copy, c.Result, c.Compared, c.Differences)
		if c.Cause != "" {
			fmt.Fprintf(&details, "%s, %s: %s\n", c.Task, c.Copy, c.Cause)
		}
		for _, d := range c.Named {
			fmt.Fprintf(&details, "%s, %s: %s %s\n", c.Task, c.Copy, d.Entry, d.Problem)
		}
	}
	var failure error
	if bad := results[copyDiffers] + results[copyDamaged]; bad > 0 {
		failure = fmt.Errorf("%d copies differ from the changelogs, or are damaged: stop their instance, and delete them, and the state will be restored from Kafka", bad)
	} else if results[copyMatches] == 0 {
		failure = errors.New("there is no copy to compare: check WEIR_STATE_DIR, WEIR_STATE_BACKEND and WEIR_SNAPSHOT_URL")
	}
	return cmp.Or(show(v.invocation, struct {
		OK     bool       `json:"ok"`
		Copies []*verdict `json:"copies"`
	}{failure == nil, append([]*verdict{}, v.verdicts...)}, table.String()+details.String()), failure)
}
