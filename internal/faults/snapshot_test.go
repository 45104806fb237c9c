package faults

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

const quickSnapshots = "WEIR_SNAPSHOT_INTERVAL=200ms"

// awaitSnapshots waits until all the input is in a snapshot.
func (a *app) awaitSnapshots(p *rig.Process) {
	a.drain(p)
	p.Await("the snapshots", func() bool {
		_, metrics := p.Get("/metrics")
		return strings.Contains(metrics, "\nweir_snapshot_age_seconds 0\n") && !strings.Contains(metrics, "\nweir_snapshots_total 0\n") &&
			strings.Contains(metrics, "\nweir_tasks{phase=\"restoring\"} 0\n")
	})
}

// runUntilSnapshotted is run, with no shutdown until all is in a snapshot.
func (a *app) runUntilSnapshotted(dir string, n int, env ...string) {
	p := a.start(dir, append(env, quickSnapshots)...)
	a.feed(n)
	p.Await("its commits", func() bool { return p.Metric("weir_input_records_total") == n })
	a.awaitSnapshots(p)
	p.Stop()
}

func (a *app) losesItsDiskWithLittleToReplay(env ...string) {
	a.keys, a.env = 20_000, append(a.env, env...)
	a.runUntilSnapshotted(a.t.TempDir(), 20_000)
	a.run(a.t.TempDir(), 100, "WEIR_SNAPSHOT_INTERVAL=1h")

	p := a.start(a.t.TempDir())
	p.AwaitTasks(2)
	if n := p.Metric("weir_restore_records_total"); n == 0 || n > 100 {
		a.t.Errorf("%d records were replayed, of the 100 since the snapshot", n)
	}
	a.finish(p)
}

func TestALostDiskIsRestoredFromASnapshot(t *testing.T) {
	for _, backend := range []string{"rocksdb", "memory"} {
		t.Run(backend, func(t *testing.T) {
			newApp(t, stock, 2).losesItsDiskWithLittleToReplay("WEIR_STATE_BACKEND="+backend, "WEIR_SNAPSHOT_URL=file://"+t.TempDir())
		})
	}
}

func TestALostDiskIsRestoredFromS3(t *testing.T) {
	a := newApp(t, stock, 2)
	s3 := rig.StartS3(t)
	a.losesItsDiskWithLittleToReplay(append(s3.Env, "WEIR_SNAPSHOT_URL="+s3.URL)...)
}

func snapshotFiles(root, kind string) []string {
	files, _ := filepath.Glob(filepath.Join(root, "*", "*", "*", kind, "*"))
	return files
}

func TestSnapshotsAreIncrementalAndCleanedUp(t *testing.T) {
	for _, backend := range []string{"rocksdb", "memory"} {
		t.Run(backend, func(t *testing.T) {
			root := t.TempDir()
			a := newApp(t, stock, 1, "WEIR_STATE_BACKEND="+backend, "WEIR_SNAPSHOT_URL=file://"+root)
			a.keys = 1_000_000
			dir := t.TempDir()
			a.run(dir, 100_000)
			p := a.start(dir, quickSnapshots)
			a.awaitSnapshots(p)
			whole := p.Metric("weir_snapshot_uploaded_bytes_total")
			for i := range 2 {
				before := p.Metric("weir_snapshots_total")
				a.feed(100)
				p.Await("a snapshot", func() bool { return p.Metric("weir_snapshots_total") > before })
				if a.awaitSnapshots(p); i == 0 && p.Metric("weir_snapshot_uploaded_bytes_total") > whole+whole/10 {
					t.Errorf("after %d bytes, a small change took it to %d", whole, p.Metric("weir_snapshot_uploaded_bytes_total"))
				}
			}

			// An idle task takes no more, and is left with two.
			taken := p.Metric("weir_snapshots_total")
			p.Await("the clean-up", func() bool { return len(snapshotFiles(root, "manifests")) == 2 })
			if n := p.Metric("weir_snapshots_total"); n != taken {
				t.Errorf("%d snapshots of an idle task", n-taken)
			}
			p.Kill()
			p = a.start(t.TempDir())
			a.feed(1000)
			if a.drain(p); p.Metric("weir_restore_records_total") > 0 {
				t.Error("the last snapshot was not whole")
			}
			a.verify()
		})
	}
}

func flipByte(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data[len(data)/2]++
	return os.WriteFile(path, data, 0o600)
}

func largest(t *testing.T, paths []string) string {
	size := func(path string) int {
		info, err := os.Stat(path)
		rig.Check(t, err)
		return int(info.Size())
	}
	return slices.MaxFunc(paths, func(a, b string) int { return size(a) - size(b) })
}

func TestDamageFallsBackToTheNextBestSource(t *testing.T) {
	const first, second = 5000, 100
	for name, c := range map[string]struct {
		harm         func(t *testing.T, root, dir string) error
		least, most  int // records replayed
		keepsItsDisk bool
	}{
		"the local copy": {func(t *testing.T, _, dir string) error {
			tables, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*", "*.sst"))
			return os.Remove(largest(t, tables))
		}, 0, 0, true},
		"the newest manifest": {func(_ *testing.T, root, _ string) error {
			return flipByte(slices.Max(snapshotFiles(root, "manifests")))
		}, 1, second, false},
		"a file of every snapshot": {func(t *testing.T, root, _ string) error {
			return flipByte(largest(t, snapshotFiles(root, "files")))
		}, first / 2, first + second, false},
		"a missing file": {func(t *testing.T, root, _ string) error {
			return os.Remove(largest(t, snapshotFiles(root, "files")))
		}, first / 2, first + second, false},
	} {
		t.Run(name, func(t *testing.T) {
			root, dir := t.TempDir(), t.TempDir()
			a := newApp(t, stock, 1, "WEIR_SNAPSHOT_URL=file://"+root)
			a.keys = 1_000_000
			a.run(dir, first)
			a.runUntilSnapshotted(dir, 0)
			a.runUntilSnapshotted(dir, second)
			rig.Check(t, c.harm(t, root, dir))
			if !c.keepsItsDisk {
				dir = t.TempDir()
			}
			p := a.start(dir)
			p.AwaitTasks(1)
			if n := p.Metric("weir_restore_records_total"); n < c.least || n > c.most {
				t.Errorf("%d records were replayed, not %d to %d", n, c.least, c.most)
			}
			a.finish(p)
		})
	}
}

// The snapshot's checksums are right, and the damage shows only when a block is read.
func TestASnapshotOfADamagedCopyIsTriedOnce(t *testing.T) {
	a := newApp(t, stock, 1, "WEIR_SNAPSHOT_URL=file://"+t.TempDir())
	a.keys = 5000
	dir := t.TempDir()
	a.run(dir, 10_000)
	tables, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*", "*.sst"))
	rig.Check(t, flipByte(tables[0]))
	a.runUntilSnapshotted(dir, 0)
	p := a.start(t.TempDir())
	a.finish(p)
	if fetched, damaged := strings.Count(p.Log(), "snapshot fetched"), strings.Contains(p.Log(), "is damaged"); fetched != 1 || !damaged {
		t.Errorf("%d snapshots were fetched; damage was found: %v", fetched, damaged)
	}
}

func TestATargetThatHangsCostsOnlyTime(t *testing.T) {
	a := newApp(t, stock, 2, quickSnapshots)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, silent.Close()) })
	a.env = append(a.env, "WEIR_SNAPSHOT_URL=s3://bucket?region=here&endpoint=http://"+silent.Addr().String(),
		"AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=hush-hush", "AWS_EC2_METADATA_DISABLED=true")
	p := a.start(t.TempDir())
	a.feedUntil("a failure", func() bool { return p.Metric("weir_snapshot_failures_total") > 0 })
	if p.Metric("weir_snapshot_age_seconds") == 0 || p.Metric("weir_commits_total") < 10 || strings.Contains(p.Log(), "hush-hush") {
		t.Error("the snapshots' age is not shown, the commits were held up, or the log has the secret")
	}
	a.finish(p)
}
