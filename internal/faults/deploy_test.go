package faults

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func tableBytes(dir string) (size int64) {
	tables, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*", "*.sst"))
	for _, table := range tables {
		if info, err := os.Stat(table); err == nil { // a compaction may have taken it
			size += info.Size()
		}
	}
	return size
}

func TestExpiredKeysLeaveTheDiskAndTheChangelogUnread(t *testing.T) {
	a := newApp(t, plainStock, 2)
	dir := t.TempDir()
	var records []*kgo.Record
	for range 20_000 {
		records = append(records, a.counted(rand.Text(), ""))
	}
	a.Produce(records...)
	p := a.start(dir)
	a.drain(p)
	p.Stop()
	if size := tableBytes(dir); size < 400_000 {
		t.Fatalf("the state takes only %d bytes", size)
	}

	p = a.start(dir, a.pipeline("totals", "ttl: 2s"))
	p.Await("the files to shrink", func() bool { return tableBytes(dir) < 20_000 })
	p.Await("the changelog to empty", func() bool {
		starts, startErr := a.Admin.ListStartOffsets(a.Context(), a.changelog())
		ends, endErr := a.Admin.ListEndOffsets(a.Context(), a.changelog())
		rig.Check(t, startErr, endErr)
		return starts[a.changelog()][0].Offset == ends[a.changelog()][0].Offset && starts[a.changelog()][1].Offset == ends[a.changelog()][1].Offset
	})
	// With nothing left to expire, it has gone quiet.
	if n := p.Metric("weir_commits_total"); n > 15 {
		t.Errorf("%d commits", n)
	}
	p.Kill()

	// The keys stay gone, even with the disk lost and the TTL removed.
	clear(a.state)
	rig.Check(t, os.RemoveAll(filepath.Join(dir, "tasks")))
	a.finish(a.start(dir))
}

func TestRetentionFollowsTheTTL(t *testing.T) {
	a := newApp(t, stock, 2)
	retention := func() string {
		if a.Setting(a.changelog(), "cleanup.policy") == "compact" {
			return "for ever"
		}
		return a.Setting(a.changelog(), "retention.ms")
	}
	expect := func(want string) {
		t.Helper()
		if got := retention(); got != want {
			t.Fatalf("the retention is %s, not %s", got, want)
		}
	}
	work := func(tasks int, p *rig.Process) *rig.Process {
		p.AwaitTasks(tasks)
		a.feed(200)
		a.drain(p)
		return p
	}

	// While any instance has no TTL, nothing may expire.
	none := work(2, a.start(t.TempDir()))
	hour := work(1, a.start(t.TempDir(), a.pipeline("totals", "ttl: 1h")))
	expect("for ever")
	none.Stop()
	hour.Await("the retention to fall", func() bool { return retention() == "7200000" })

	// A longer TTL raises it at once.
	week := work(1, a.start(t.TempDir(), a.pipeline("totals", "ttl: 7d")))
	expect("691200000")
	hour.Stop()
	week.Stop()
	none = work(2, a.start(t.TempDir()))
	expect("for ever")
	a.finish(none)
}

func TestAStateIsAddedAndDroppedInRollingUpgrades(t *testing.T) {
	a := newApp(t, stock, 4)
	withExtra := strings.Replace(a.pipeline("totals"), "steps:", "steps:\n  - dedupe: {name: extra, by: value.id}", 1)
	work := func(tasks int, p *rig.Process) *rig.Process {
		a.feedUntil("the tasks to move", func() bool { return p.Tasks("running") == tasks })
		a.feed(200)
		a.drain(p)
		return p
	}
	old := work(4, a.start(t.TempDir()))
	dir := t.TempDir()
	upgraded := work(2, a.start(dir, withExtra))

	// While the only upgraded instance restarts, the old one waits rather than stops.
	upgraded.Stop()
	old.Await("the old instance to stand aside", func() bool {
		_, reason := old.Get("/readyz")
		return strings.Contains(reason, "lacks a stored state")
	})
	upgraded = work(4, a.start(dir, withExtra))
	old.Stop()

	// A job that lacks the state is refused before it has disturbed the group.
	a.start(t.TempDir()).Exits(1, "WEIR_DROP_STATES=extra")
	dropping := work(2, a.start(t.TempDir(), "WEIR_DROP_STATES=extra"))
	upgraded.Stop()
	work(4, dropping).Stop()
	// Once it is dropped, the setting is not needed, even on a disk that still has it.
	a.finish(a.start(dir))
}

func TestADroppedStateLeavesTheDiskWithNoRebuild(t *testing.T) {
	a := newApp(t, stock, 1)
	withExtra := strings.Replace(a.pipeline("totals"), "steps:", "steps:\n  - dedupe: {name: extra, by: value.id}", 1)
	dir := t.TempDir()
	a.run(dir, 20_000, withExtra)
	before := tableBytes(dir)

	p := a.start(dir, "WEIR_DROP_STATES=extra", "WEIR_SNAPSHOT_URL=file://"+t.TempDir(), quickSnapshots)
	p.AwaitTasks(1)
	p.Await("the files to shrink", func() bool { return tableBytes(dir) < before/4 })
	if n := p.Metric("weir_restore_records_total"); n > 0 {
		t.Errorf("%d records were replayed", n)
	}
	p.Stop()

	// A new state of that name starts empty, and so lets an old ID through.
	a.Delete(a.App + "-extra-changelog")
	a.lastID, a.env = 0, append(a.env, withExtra)
	a.finish(a.start(dir))
}
