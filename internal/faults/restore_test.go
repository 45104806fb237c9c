package faults

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// intrude opens a transaction that has written nonsense, for up to 1,000 keys, to a
// partition of the topics, as an instance that has since died might have.
func (a *app) intrude(partition int32, topics ...string) (abort func()) {
	cl := a.Client(kgo.TransactionalID(a.App+"-dead"), kgo.TransactionTimeout(5*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var records []*kgo.Record
	for _, topic := range topics {
		for key := range min(a.keys, 1000) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(strconv.Itoa(key) + a.padding), Value: []byte("nonsense")})
		}
	}
	rig.Check(a.t, cl.BeginTransaction(), cl.ProduceSync(a.Context(), records...).FirstErr())
	return func() { rig.Check(a.t, cl.EndTransaction(a.Context(), kgo.TryAbort)) }
}

// countFetches returns how many fetches have been answered since the call.
func countFetches(proxy *rig.Proxy) *atomic.Int64 {
	var fetches atomic.Int64
	proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
		if forward(); key == kmsg.Fetch {
			fetches.Add(1)
		}
		return true
	})
	return &fetches
}

func TestRestoreWaitsForAnOpenTransaction(t *testing.T) {
	a := newApp(t, stock, 1)
	p := a.start(t.TempDir())
	a.feed(500)
	a.drain(p)
	abort := a.intrude(0, a.changelog())
	a.feed(500) // committed, but behind the open transaction
	a.drain(p)
	p.Stop()

	proxy := a.Proxy()
	fetches := countFetches(proxy)
	p = a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	a.feed(500)
	p.Await("many fetches", func() bool { return fetches.Load() > 12 })
	if status, body := p.Get("/readyz"); status != 503 || !strings.Contains(body, "restoring") || a.Lag(a.in) != 500 {
		t.Errorf("the restore did not wait: /readyz answers %d %q, and the lag is %d", status, body, a.Lag(a.in))
	}
	abort()
	a.finish(p)
}

// Every restore here ends in a commit marker; these are the other endings.
func TestRestoreEnds(t *testing.T) {
	t.Run("in an abort marker", func(t *testing.T) {
		a := newApp(t, stock, 1)
		a.run(t.TempDir(), 500)
		a.intrude(0, a.changelog(), a.positionTopic())()
		a.finish(a.start(t.TempDir()))
	})

	t.Run("in aborted records", func(t *testing.T) {
		a := newApp(t, stock, 1)
		a.run(t.TempDir(), 500)
		abort := a.intrude(0, a.changelog(), a.positionTopic())
		proxy := a.Proxy()
		fetches := countFetches(proxy)
		p := a.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
		// By its first fetch the restore has fixed its end, before the marker.
		p.Await("a fetch", func() bool { return fetches.Load() > 0 })
		abort()
		a.finish(p)
	})

	t.Run("in a gap", func(t *testing.T) {
		a := newApp(t, ledger, 1)
		a.run(t.TempDir(), 500)
		a.compactAway("0", "1", "2")
		a.finish(a.start(t.TempDir()))
	})
}

// compactAway clears keys, and waits until the broker has removed their
// tombstones, which were the changelog's last records.
func (a *app) compactAway(keys ...string) {
	p := a.start(a.t.TempDir())
	for _, key := range keys {
		a.Produce(a.counted(key, "clear"))
	}
	a.drain(p)
	p.Stop()

	week := a.Setting(a.changelog(), "delete.retention.ms")
	a.Configure(a.changelog(), "segment.ms=100", "min.cleanable.dirty.ratio=0.0", "delete.retention.ms=1")
	writer := a.Client(kgo.TransactionalID(a.App+"-roller"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Eventually(a.t, "the tombstones to be purged", func() bool {
		// Only a write closes a segment to let it be compacted. This one is aborted.
		rig.Check(a.t, writer.BeginTransaction())
		last, err := writer.ProduceSync(a.Context(), &kgo.Record{Topic: a.changelog(), Key: []byte("x"), Value: []byte("x")}).First()
		rig.Check(a.t, err, writer.EndTransaction(a.Context(), kgo.TryAbort))

		reader := a.Client(kgo.ConsumeTopics(a.changelog()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
		defer reader.Close()
		for offset := int64(0); offset < last.Offset; {
			fetches := reader.PollFetches(a.Context())
			rig.Check(a.t, fetches.Err())
			for r := range fetches.RecordsAll() {
				if offset = r.Offset; r.Value == nil {
					return false
				}
			}
		}
		return true
	})
	a.Configure(a.changelog(), "delete.retention.ms="+week)
}

func TestOldCopyOrSnapshotDoesNotBringDeletedKeysBack(t *testing.T) {
	a := newApp(t, ledger, 1)
	old, url := t.TempDir(), "WEIR_SNAPSHOT_URL=file://"+t.TempDir()
	a.runUntilSnapshotted(old, 500, url)
	savedAt := time.Now()
	a.compactAway("0", "1", "2")

	const retention = 8 * time.Second
	a.Configure(a.changelog(), "delete.retention.ms="+strconv.Itoa(int(retention.Milliseconds())))
	rig.Eventually(t, "the copy to be too old", func() bool { return time.Since(savedAt) > retention })
	p := a.start(old, url)
	p.AwaitTasks(1)
	if n := strings.Count(p.Log(), "may have missed deletes"); n < 2 {
		t.Errorf("%d of the disk and the snapshots were found too old", n)
	}
	a.finish(p)
}

func TestDamagedCopyIsRebuilt(t *testing.T) {
	a := newApp(t, stock, 2)
	a.keys = 5000
	dir := t.TempDir()
	a.run(dir, 10_000)
	tables, _ := filepath.Glob(filepath.Join(dir, "tasks", "*", "*", "*.sst"))
	if len(tables) != 2 {
		t.Fatalf("found the table files %v", tables)
	}
	// One is noticed on opening, and the other only when the block is read.
	rig.Check(t, os.Remove(tables[0]))
	data, err := os.ReadFile(tables[1])
	data[len(data)/2]++
	rig.Check(t, err, os.WriteFile(tables[1], data, 0o600))
	a.finish(a.start(dir))
}

func TestAFullDiskLosesNothing(t *testing.T) {
	a := newApp(t, stock, 2, "WEIR_MEMORY_LIMIT=128MiB")
	a.keys = 1_000_000
	dir := t.TempDir()
	a.run(dir, 500)
	// A limit on the size of files fails writes as a full disk does, and needs no privileges.
	p := rig.StartCommand(t, []string{"/bin/sh", "-c", `ulimit -f 400 && exec "$0"`, a.binary}, append(a.env, "WEIR_STATE_DIR="+dir)...)
	for !p.Exited() {
		a.feed(50_000)
		rig.Eventually(t, "the input to be taken", func() bool { return p.Exited() || a.Lag(a.in) == 0 })
	}
	p.Exits(1, "File too large", dir, "make room in WEIR_STATE_DIR")
	p = a.start(dir)
	a.feed(50_000)
	a.drain(p)
	a.verify()
}

func TestEitherBackendTakesOver(t *testing.T) {
	a := newApp(t, ledger, 2)
	dir := t.TempDir()
	a.run(dir, 500)
	a.run(dir, 500, "WEIR_STATE_BACKEND=memory", "WEIR_COMPRESSION=zstd")
	a.finish(a.start(dir))
}

func TestExpiredGroupOffsetsDoNoHarm(t *testing.T) {
	a := newApp(t, stock, 2)
	a.run(t.TempDir(), 500)
	_, err := a.Admin.DeleteGroup(a.Context(), a.App)
	rig.Check(t, err)
	a.finish(a.start(t.TempDir()))
}
