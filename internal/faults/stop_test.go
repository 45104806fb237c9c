package faults

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func TestSharedStateFolderStops(t *testing.T) {
	a := newApp(t, stock, 2)
	dir := t.TempDir()
	p := a.start(dir)
	p.AwaitTasks(2)
	a.start(dir).Exits(1, "WEIR_STATE_DIR", "another process is using this folder", "give each instance its own")
	a.feed(500)
	a.finish(p)
	a.start(dir, "WEIR_APP_ID=other").Exits(1, "belongs to application", a.App, "use another folder")
}

func TestSharedInstanceIDStops(t *testing.T) {
	a := newApp(t, stock, 4)
	first := a.start(t.TempDir(), "WEIR_INSTANCE_ID=twin")
	a.feed(500)
	a.drain(first)
	second := a.start(t.TempDir(), "WEIR_INSTANCE_ID=twin")
	a.feedUntil("the first to stop", first.Exited)
	first.Exits(1, "another process has joined", "WEIR_INSTANCE_ID")
	a.finish(second)
}

func TestMistakesAreReportedAtOnce(t *testing.T) {
	t.Parallel()
	rig.Start(t, stock, "WEIR_COMMIT_INTERVAL=soon", "WEIR_ON_ERROR=shrug", "WEIR_MEMORY_LIMIT=lots",
		"WEIR_PIPELINE=source: {topic: a}\nsteps:\n  - fliter: true\nsink: {topic: b}",
	).Exits(2, "WEIR_BROKERS", "WEIR_APP_ID", "WEIR_COMMIT_INTERVAL", "WEIR_ON_ERROR", "WEIR_MEMORY_LIMIT", "WEIR_PIPELINE: line 3")
}

func (a *app) offset(topic string, at int64) kadm.Offsets {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, at, -1)
	return offsets
}

func (a *app) truncate(topic string, before int64) {
	resp, err := a.Admin.DeleteRecords(a.Context(), a.offset(topic, before))
	rig.Check(a.t, err, resp.Error())
}

// Each case harms a stopped application. An instance with no disk, which has only
// Kafka to go by, must then stop and say why.
func TestStopsRatherThanGuess(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(*app)
		says []string
	}{
		"no input topic":  {func(a *app) { a.Delete(a.in) }, []string{"the input topic", "does not exist"}},
		"no output topic": {func(a *app) { a.Delete(a.out); a.out = a.Topic("spare", 1); a.model = newModel() }, []string{"the output topic", "does not exist"}},
		"input recreated": {func(a *app) { a.Delete(a.in); a.Topic("in", 1) }, []string{"deleted and created again"}},
		"input grown":     {func(a *app) { a.Grow(a.in, 2) }, []string{"has 2 partitions", "state for 1", "rescale"}},
		"input deleted unread": {func(a *app) {
			a.Produce(a.record("k", 1, ""), a.record("k", 1, ""), a.record("k", 1, ""))
			a.truncate(a.in, 102)
		}, []string{"2 offsets were deleted unread", "seek --to available"}},
		"offsets moved": {func(a *app) {
			rig.Check(a.t, a.Admin.CommitAllOffsets(a.Context(), a.App, a.offset(a.in, 7)))
		}, []string{"was moved to 7", "as of offset 100", "seek"}},
		"changelog deleted": {func(a *app) { a.Delete(a.changelog()) }, []string{"was deleted", `state "totals" is lost`}},
		"changelog truncated": {func(a *app) {
			a.Configure(a.changelog(), "retention.ms=-1", "cleanup.policy=compact,delete")
			a.truncate(a.changelog(), 5)
		}, []string{"starts at offset 5"}},
		"changelog expires": {func(a *app) { a.Configure(a.changelog(), "cleanup.policy=delete") }, []string{"cleanup.policy=delete", "set it to compact"}},
		"changelog is trimmed": {func(a *app) {
			a.Configure(a.changelog(), "retention.ms=-1", "retention.bytes=1000000000", "cleanup.policy=compact,delete")
		}, []string{"retention.bytes=1000000000", "set it to -1"}},
		"changelog may lose its tail": {func(a *app) { a.Configure(a.changelog(), "unclean.leader.election.enable=true") }, []string{"unclean.leader.election.enable=true"}},
		"position expires":            {func(a *app) { a.Configure(a.positionTopic(), "cleanup.policy=compact,delete") }, []string{"retention.ms=", "set cleanup.policy to compact"}},
		"changelog expires too":       {func(a *app) { a.Configure(a.changelog(), "cleanup.policy=compact,delete") }, []string{"retention.ms=", "could lose live state"}},
		"field changed": {func(a *app) {
			a.env = append(a.env, strings.Replace(a.pipeline("totals"), "sum(", "max(", 1))
		}, []string{`field "sum" as sum, but the job declares max`}},
		"kind changed": {func(a *app) {
			a.env = append(a.env, "WEIR_PIPELINE={source: {topic: "+a.in+"}, steps: [dedupe: {name: totals, by: value.id}], sink: {topic: "+a.out+"}}")
		}, []string{"stored as kind value", "declares kind map"}},
		"position deleted": {func(a *app) { a.Delete(a.positionTopic()) }, []string{"has no position"}},
		"dead letters expire": {func(a *app) {
			a.Delete(a.App + "-dlq")
			_, err := a.Admin.CreateTopic(a.Context(), 1, -1, nil, a.App+"-dlq")
			rig.Check(a.t, err)
		}, []string{"retention.ms", "would lose dead letters"}},
		"state renamed": {func(a *app) { a.env = append(a.env, a.pipeline("renamed")) }, []string{`state "totals" is stored`, "WEIR_DROP_STATES=totals"}},
		"codec changed": {func(a *app) { a.binary = ledger }, []string{`in format "aggregate-1"`, `in format "cbor"`}},
		"source changed": {func(a *app) {
			a.in = a.Topic("other", 1)
			a.env = append(a.env, a.pipeline("totals"))
			_, err := a.Admin.DeleteGroup(a.Context(), a.App)
			rig.Check(a.t, err)
		}, []string{"it has records", "rename the state"}},
		"source removed with its state": {func(a *app) {
			a.in = a.Topic("other", 1)
			a.env = append(a.env, a.pipeline("renamed"))
		}, []string{"which the job no longer has", "WEIR_DROP_STATES=totals"}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, stock, 1)
			a.run(t.TempDir(), 100)
			c.harm(a)
			a.start(t.TempDir()).Exits(1, c.says...)
			a.verify()
		})
	}
}

// An instance that has the state on its disk and in a snapshot stops all the same.
func TestACopyIsNotTrustedOverALostChangelog(t *testing.T) {
	a := newApp(t, stock, 1)
	dir, url := t.TempDir(), "WEIR_SNAPSHOT_URL=file://"+t.TempDir()
	a.runUntilSnapshotted(dir, 100, url)
	a.Delete(a.changelog())
	a.start(dir, url).Exits(1, `state "totals" is lost`)
	a.start(t.TempDir(), url).Exits(1, `state "totals" is lost`)
	a.verify()
}

func TestInputLostBeforeItsFirstRecordWasReadStops(t *testing.T) {
	a := newApp(t, stock, 1)
	p := a.start(t.TempDir())
	p.AwaitTasks(1)
	p.Stop()
	a.Produce(a.record("k", 1, ""), a.record("k", 1, ""))
	a.truncate(a.in, 1)
	a.start(t.TempDir()).Exits(1, "1 offsets were deleted unread")
}

func TestGrowingInputStopsBeforeStateSplits(t *testing.T) {
	a := newApp(t, stock, 1)
	p := a.start(t.TempDir())
	a.feed(500)
	a.drain(p)
	a.Grow(a.in, 2)
	a.Produce(a.record("0", 1, ""), a.record("1", 1, ""), a.record("2", 1, ""))
	p.Exits(1, "has 2 partitions", "rescale")
	a.verify()
}

func TestStatelessJobFollowsAGrowingInput(t *testing.T) {
	a := newApp(t, stock, 1)
	p := a.start(t.TempDir(), "WEIR_PIPELINE={source: {topic: "+a.in+"}, sink: {topic: "+a.out+"}}")
	a.feed(100)
	a.drain(p)
	a.Grow(a.in, 2)
	a.feed(100)
	a.drain(p)
	p.AwaitTasks(2)
	if n := len(a.Committed(a.out)); n != 200 {
		t.Errorf("%d of 200 records were copied", n)
	}
}

func TestNewApplicationStartsAtItsGroupsOffsets(t *testing.T) {
	a := newApp(t, stock, 1)
	a.Produce(a.record("0", 1, ""), a.record("1", 1, ""))
	rig.Check(t, a.Admin.CommitAllOffsets(a.Context(), a.App, a.offset(a.in, 2)))
	a.feed(500)
	a.finish(a.start(t.TempDir()))
}

func TestMergedTopicsShareTheirTasks(t *testing.T) {
	a := newApp(t, ledger, 4)
	topics := []string{a.in, a.Topic("second", 4)}
	a.env = append(a.env, "INPUTS="+topics[0]+","+topics[1])
	running := []*rig.Process{a.start(t.TempDir()), a.start(t.TempDir())}
	// The order between topics is not fixed, so they take turns.
	for round := range 6 {
		a.in = topics[round%2]
		a.feed(500)
		a.drain(running[0])
		if round == 2 {
			running[0].AwaitTasks(2)
			running = append(running, a.start(t.TempDir()))
		}
	}
	a.finish(running...)

	misplaced := a.record("0", 1, "")
	misplaced.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(misplaced, 4)+1) % 4
	rig.Check(t, a.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(a.Context(), misplaced).FirstErr())
	a.start(t.TempDir()).Exits(1, "have their producers use murmur2")
	a.start(t.TempDir(), "INPUTS="+topics[0]+","+a.Topic("third", 3)).Exits(1, "need the same number")
	a.verify()
}
