package faults

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// killAt kills a command once the brokers have acted on its n-th request of a kind.
func (a *app) killAt(kind kmsg.Key, n int64, args ...string) {
	proxy := a.Proxy()
	reached := proxy.At(kind, n, func(_ kmsg.Key, _ []byte, forward func()) bool {
		forward()
		proxy.Set(func(kmsg.Key, []byte, func()) bool { return false })
		return false
	})
	p := a.with("WEIR_BROKERS="+proxy.Address, "TMPDIR="+a.t.TempDir()).command(args...)
	p.Await("the moment to kill it", reached)
	p.Kill()
	a.emptyGroup()
}

func TestResetDeletesOnlyWhatIsTheApplications(t *testing.T) {
	snapshots := t.TempDir()
	a := newApp(t, stock, 1, "WEIR_SNAPSHOT_URL=file://"+snapshots)
	dir := t.TempDir()
	a.runUntilSnapshotted(dir, 100)

	// The state eu-totals of this application would have the changelog of the other one.
	other := a.with("WEIR_APP_ID=" + a.App + "-eu")
	other.use("{source: {topic: $IN}, steps: [dedupe: {name: totals}, filter: 'false'], sink: {topic: $OUT}}")
	p := other.start(t.TempDir())
	p.Await("its commit", func() bool { return p.Metric("weir_input_records_total") == 100 })
	other.command("reset", "--yes").Exits(1, "has members")
	p.Stop()
	t.Cleanup(func() { _, _ = a.Admin.DeleteGroup(a.Context(), a.App+"-eu") })
	lookalike := a.Topic("renamed-changelog", 1, "cleanup.policy=compact")
	a.Produce(&kgo.Record{Topic: lookalike, Key: []byte("a user's"), Value: []byte("own")})
	a.Topic(a.in+"-replay", 1, "unclean.leader.election.enable=false")
	kept := []string{a.in, a.out, lookalike, a.App + "-eu-totals-changelog", a.App + "-eu-" + a.in + "-position", a.App + "-eu-dlq"}

	// This job has neither the source nor the state.
	changed := a.with()
	changed.use("{source: {topic: $OUT}, steps: [dedupe: {name: renamed}], sink: {topic: $IN}}")
	changed.command("reset").Exits(0, "topic "+a.changelog(), "snapshots of 1 tasks", "add --dead-letters", "add --yes")
	a.with(a.pipeline("renamed")).command("reset").Exits(0, lookalike+": nothing shows")
	a.with("WEIR_DROP_STATES=eu-totals").command("reset").Exits(0, a.App+"-eu-totals-changelog: nothing shows")
	changed.killAt(kmsg.DeleteTopics, 1, "reset", "--yes")
	a.start(dir).Exits(1, "has begun and not finished")
	changed.command("reset", "--yes", "--json").Exits(0, `"done":true`)
	a.hasTopics(append(slices.Clone(kept), a.App+"-dlq")...)
	if files := slices.Concat(snapshotFiles(snapshots, "files"), snapshotFiles(snapshots, "manifests")); len(files) > 0 {
		t.Errorf("snapshots are left: %v", files)
	}
	a.command("reset", "--yes", "--dead-letters").Exits(0, "Done")
	a.hasTopics(kept...)

	// With the old state folder, the input counts again from nothing.
	for key, totals := range a.want {
		a.want[key] = slices.Concat(totals, totals)
	}
	a.run(dir, 100)
	a.verify()
}

func TestACopyOutlivesAPositionTopicThatWasNotReset(t *testing.T) {
	a := newApp(t, stock, 1)
	dir := t.TempDir()
	a.run(dir, 10)
	a.Delete(a.positionTopic())
	a.start(dir).Exits(1, "still reflects")
	a.command("state", "dump").Exits(1, "the position is lost")
	a.command("reset", "--yes").Exits(0, "topic "+a.changelog())
	a.hasTopics(a.in, a.out, a.App+"-dlq")
}

func TestResetKeepsAUsersTopicsThatAreNamedLikeThoseOfDeadLetters(t *testing.T) {
	a := newApp(t, stock, 1)
	letters, mark := a.Topic("dlq", 1), a.Topic("replayed", 1)
	a.Produce(&kgo.Record{Topic: letters, Value: []byte("a user's own")})
	a.command("reset", "--yes", "--dead-letters").Exits(0, letters+": nothing shows", mark+": nothing shows")
	a.Delete(letters)
	a.command("reset", "--yes", "--dead-letters").Exits(0, mark+": nothing shows")
	a.hasTopics(a.in, a.out, mark)
}
