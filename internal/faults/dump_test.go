package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// startDump returns the command, and the file that it writes.
func (a *app) startDump(args ...string) (*rig.Process, string) {
	file := filepath.Join(a.t.TempDir(), "dump")
	return rig.StartCommand(a.t, append([]string{"/bin/sh", "-c", `exec "$0" state dump "$@" >"$FILE"`, a.binary}, args...), append(slices.Clip(a.env), "FILE="+file)...), file
}

func (a *app) dump(args ...string) string {
	p, file := a.startDump(args...)
	p.Exits(0)
	return contents(a.t, file)
}

func contents(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	rig.Check(t, err)
	return string(data)
}

func (a *app) file(text string) string {
	file := filepath.Join(a.t.TempDir(), "state.jsonl")
	rig.Check(a.t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func (a *app) imports(text string, args ...string) *rig.Process {
	return a.command(append([]string{"state", "import", a.file(text), "--yes"}, args...)...)
}

// successor makes this a new application, on the same topics unless the test changes them.
func (a *app) successor() {
	a.Kafka = rig.Connect(a.t)
	a.env = append(a.env, "WEIR_APP_ID="+a.App)
}

func entriesOf(dump string) []string {
	return slices.DeleteFunc(strings.Split(dump, "\n"), func(line string) bool { return !strings.HasPrefix(line, `{"state"`) })
}

func TestADumpOfARunningApplicationIsAsOfItsOffsets(t *testing.T) {
	a := newApp(t, stock, 2)
	a.keys = 1000
	p := a.start(t.TempDir(), "WEIR_COMMIT_INTERVAL=1ms")
	a.feed(1000)
	a.drain(p)
	dumping, file := a.startDump()
	for !dumping.Exited() {
		a.feed(5)
	}
	dumping.Exits(0)
	a.drain(p)
	p.Stop()

	// Each record is counted once, so a task's counts add up to its offset.
	dump, left := contents(t, file), map[int32]int64{}
	for text := range strings.Lines(dump) {
		var line struct {
			Task     int32
			Value    total
			Position struct {
				Task   int32
				Stored struct {
					Sources map[string]struct{ Offset int64 }
				}
			}
		}
		rig.Check(t, json.Unmarshal([]byte(text), &line))
		left[line.Position.Task] += line.Position.Stored.Sources[a.in].Offset
		left[line.Task] -= line.Value.Count
	}
	if left[0] != 0 || left[1] != 0 || len(entriesOf(dump)) < 500 || strings.Contains(dump, "raw_") {
		t.Fatalf("the offsets are over the counts by %v in %.500s", left, dump)
	}
	a.imports(dump).Exits(1, "already has state")
	a.with(a.pipeline("renamed")).command("state", "dump").Exits(1, `state "totals" is stored`)
	a.command("state", "dump", "--state", "total").Exits(2, `no state "total"`)
}

func TestAnImportGoesOnFromWhereTheDumpWas(t *testing.T) {
	a := newApp(t, ledger, 3)
	a.produceBy("crc32", a.batch(1000)...)
	a.run(t.TempDir(), 0)
	a.produceBy("crc32", a.batch(500)...)
	dump := a.dump()
	a.successor()

	a.imports(dump[:strings.LastIndex(dump, `{"end"`)]).Exits(1, "cut short", "Nothing was imported")
	a.hasTopics()
	// An edit of the keys leaves no way to know their tasks.
	a.command("state", "import", a.file(strings.Replace(dump, `"key":"1`, `"key":"x`, 1))).Exits(0, "not where murmur2 puts them", "add --yes")
	a.killAt(kmsg.EndTxn, 2, "state", "import", a.file(dump), "--yes")
	a.start(t.TempDir()).Exits(1, "has begun and not finished")
	a.killAt(kmsg.EndTxn, 3, "state", "import", a.file(dump), "--yes")
	a.imports(`{"state":"totals","key":"k","value":{}}`).Exits(1, "has imported another file")
	a.imports(dump).Exits(0, "had imported all of it")
	if again := a.dump(); !slices.Equal(entriesOf(again), entriesOf(dump)) {
		t.Errorf("the new application has other entries: %.500s", again)
	}
	a.produceBy("crc32", a.batch(500)...)
	a.run(t.TempDir(), 0)
	a.verify()
}

func TestStateWrittenByHandMeetsItsKeysWhateverTheHash(t *testing.T) {
	a := newApp(t, stock, 3)
	var lines strings.Builder
	for key := range a.keys {
		fmt.Fprintf(&lines, "{\"state\": \"totals\", \"key\": \"%d\", \"value\": {\"count\": 3, \"sum\": %[1]d}} \r\n\r\n", key)
		a.state[strconv.Itoa(key)] = total{Count: 3, Sum: int64(key)}
	}
	text := "\ufeff" + lines.String()
	a.imports(text+`{"state":"totals","key":"é","value":{"cuont":3}}`).Exits(1, "line 401", `no field "cuont"`)
	a.imports(text+`{"state":"totals","key":"7","value":{"count":3}}`).Exits(1, "line 401", "as line 15")
	a.hasTopics(a.in, a.out)
	a.imports(text+`{"state":"totals","key":"`+strings.Repeat("k", 2<<20)+`","value":{}}`, "--murmur2").Exits(1, "line 401", "max.message.bytes")
	a.hasTopics(a.in, a.out, a.changelog(), a.positionTopic(), a.App+"-dlq")
	a.imports(text).Exits(0, "too few keys", "counts on top of the imported state", "Done")
	a.produceBy("fnv", a.batch(1000)...)
	a.awaitOutputs(a.start(t.TempDir()))
}

func TestEveryKindOfStateMovesToAnotherNumberOfPartitions(t *testing.T) {
	const keys = 40
	a := newKeeper(t, 3)
	a.Produce(&kgo.Record{Topic: a.App + "-rules", Key: []byte("r"), Value: []byte("5")})
	for n := range int64(3) {
		a.tell(keys, "add", n+1)
	}
	a.tell(keys, "alarm", 50)
	a.tell(keys, "collect", 9)
	a.run(t.TempDir(), 0)
	dump := a.dump()
	if only := entriesOf(a.dump("--state", "event")); len(only) != keys || !strings.Contains(only[0], `"time":50,`) {
		t.Errorf("the timers are %q", only)
	}

	a.successor()
	a.in = a.Topic("in", 2)
	a.env = append(a.env, "INPUTS="+a.in)
	a.tell(keys, "add", 4)
	importing := a.imports(dump)
	if importing.Exits(0); strings.Contains(importing.Log(), "internal topic") {
		t.Error("an input that murmur2 has partitioned is re-keyed")
	}
	a.command("check").Exits(0, "the 2 of its 2 tasks")
	p := a.start(t.TempDir())
	for _, do := range []string{"read", "rule", "union"} {
		a.tell(keys, do, 0)
	}
	a.tell(keys, "tick", 100)
	p.Await("the answers", func() bool { return len(a.Committed(a.out)) >= 4*keys })
	a.answered(keys, "4 elements, 4 in order, 4 entries", "rule 5", "["+strings.TrimSpace(strings.Repeat("9 ", keys))+"]", "fired 50")
}

func TestAnImportKeepsEachKeysWatermark(t *testing.T) {
	a := newApp(t, stock, 2)
	const job = "{source: {topic: $IN, time: value}, steps: [window: {name: w, tumbling: 1s, late: $OUT, fields: {n: count()}}], sink: {topic: $OUT}}"
	at := func(key, ms string) *kgo.Record { return &kgo.Record{Topic: a.in, Key: []byte(key), Value: []byte(ms)} }
	a.use(job)
	ahead, behind := at("a", "1500"), at("d", "5")
	a.Produce(at("a", "1"), ahead, behind)
	if a.run(t.TempDir(), 0); ahead.Partition == behind.Partition {
		t.Fatal("the keys are in one partition")
	}
	dump := a.dump()
	a.successor()
	a.in = a.Topic("in", 1)
	a.use(job)
	a.imports(dump).Exits(0, "keep its watermark")
	a.Produce(at("a", "3"), at("d", "6"), at("d", "1200"))
	a.emits(a.start(t.TempDir()), []string{`a {"n":1,"window_start":0,"window_end":1000}`, "a 3", `d {"n":2,"window_start":0,"window_end":1000}`})
}

func TestRecordsThatAreBeingRekeyedComeWithTheDump(t *testing.T) {
	h := newHourly(t, 1, "")
	h.command("check").Exits(0, "is new")
	records := h.sales(0, 0, 600)
	h.produceBy("by hand", records[:300]...)
	proxy := h.Proxy()
	p := h.start(t.TempDir(), "WEIR_BROKERS="+proxy.Address)
	p.Await("some windows", func() bool { return p.Metric("weir_output_records_total") > 400 })
	h.slowFetches(proxy, h.App+"-minutes-rekey", 2*time.Second)
	h.produceBy("by hand", records[300:]...)
	h.drain(p)
	p.Kill()
	dump := h.dump()
	if !strings.Contains(dump, `{"in_flight"`) {
		t.Fatal("nothing waits in the internal topic")
	}
	h.successor()
	h.imports(strings.Replace(dump, `"at_rest":true`, `"at_rest":false`, 1)).Exits(1, "stop it, and dump it again")
	h.imports(dump).Exits(0, "come with it")
	h.produceBy("by hand", h.closing(0, hour))
	p = h.start(t.TempDir())
	h.emits(p, h.answer())
	h.command("check").Exits(0, "the 2 of its 2 tasks")
	p.Stop()
	h.Delete(h.App + "-dlq") // reading it has left records there that are not the application's
	h.command("reset", "--yes").Exits(0)
	h.hasTopics()
}

func TestAnImportLeavesAGrownInputToRescale(t *testing.T) {
	a := newApp(t, stock, 1)
	a.run(t.TempDir(), 300)
	a.feed(300)
	a.Grow(a.in, 2)
	a.feed(300)
	dump := a.dump()
	a.successor()
	a.imports(dump).Exits(0, "run the command rescale")
	a.rescale().Exits(0, "become 2")
	// The records that it has passed on are in flight.
	dump = a.dump()
	a.successor()
	a.imports(dump).Exits(0, "600 records that waited")
	p := a.start(t.TempDir())
	a.awaitOutputs(p)
	p.Stop()
	a.command("reset", "--yes", "--dead-letters").Exits(0)
	a.hasTopics()
}

func TestWhatHasExpiredIsNotDumped(t *testing.T) {
	a := newApp(t, stock, 1)
	a.env = append(a.env, a.pipeline("totals", "ttl: 1h"))
	a.imports(`{"state":"totals","key":"old","value":{"count":1},"written":1000}` + "\n" + `{"state":"totals","key":"","value":{"count":1}}`).Exits(0)
	if entries := entriesOf(a.dump()); len(entries) != 1 || !strings.Contains(entries[0], `"key":"","value":{"count":1,"sum":null}`) {
		t.Errorf("the entries are %q", entries)
	}
}

// fingerprint returns the names and contents of the files below a folder.
func fingerprint(t *testing.T, dir string) []byte {
	var all bytes.Buffer
	rig.Check(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if all.WriteString(path); err == nil && !entry.IsDir() {
			all.WriteString(contents(t, path))
		}
		return err
	}))
	return all.Bytes()
}

func TestVerifyNamesWhatDiffers(t *testing.T) {
	for _, backend := range []string{"rocksdb", "memory"} {
		t.Run(backend, func(t *testing.T) {
			root := t.TempDir()
			dir, snapshots := filepath.Join(root, "state"), filepath.Join(root, "snapshots")
			a := newApp(t, stock, 1, "WEIR_STATE_BACKEND="+backend, "WEIR_SNAPSHOT_URL=file://"+snapshots)
			a.runUntilSnapshotted(dir, 1000)
			// Both copies fall behind.
			p := a.start(t.TempDir(), "WEIR_SNAPSHOT_URL=")
			a.feed(50)
			a.drain(p)
			a.commandIn(dir, "state", "verify").Exits(0, "disk      matches", "snapshot  matches")
			p.Stop()

			// A record that no task has applied goes into the changelog, and the copies pass over it.
			p = a.start(dir, quickSnapshots)
			p.AwaitTasks(1)
			a.Produce(&kgo.Record{Topic: a.changelog(), Key: []byte("stray"), Value: []byte("\x01\x00\x00\x00\x00\x00\x01")},
				&kgo.Record{Topic: a.changelog(), Key: []byte("0")})
			a.Produce(a.counted("1", ""))
			p.Await("its commit", func() bool { return p.Metric("weir_input_records_total") == 1 })
			a.awaitSnapshots(p)
			p.Stop()
			a.commandIn(dir, "state", "verify").Exits(1, `disk: {"state":"totals","key":"stray"} is missing`, `snapshot: {"state":"totals","key":"0"} is not in the changelog`)

			for _, file := range snapshotFiles(snapshots, "files") {
				rig.Check(t, os.WriteFile(file, []byte("damaged"), 0o600))
			}
			before := fingerprint(t, root)
			a.commandIn(dir, "state", "verify", "--json").Exits(1, `"copy":"snapshot","result":"damaged"`)
			if !bytes.Equal(before, fingerprint(t, root)) {
				t.Error("it has changed the state folder or the snapshots")
			}
		})
	}
}
