package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// with returns the application with other settings, for one command.
func (a *app) with(env ...string) *app {
	other := *a
	other.env = slices.Concat(a.env, env)
	return &other
}

// commandIn is command with a state folder of the test's choosing.
func (a *app) commandIn(dir string, args ...string) *rig.Process {
	return rig.StartCommand(a.t, append([]string{a.binary}, args...), append(slices.Clip(a.env), "WEIR_STATE_DIR="+dir)...)
}

// hasTopics waits until these are all the topics whose names start as the application's does.
func (a *app) hasTopics(want ...string) {
	a.t.Helper()
	slices.Sort(want)
	rig.Eventually(a.t, "only the topics "+strings.Join(want, ", "), func() bool {
		topics, err := a.Admin.ListTopics(a.Context())
		rig.Check(a.t, err)
		return slices.Equal(want, slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, a.App) }))
	})
}

func TestCheckChangesNothingAndListsEveryProblem(t *testing.T) {
	a := newApp(t, stock, 2)
	dir := filepath.Join(t.TempDir(), "state")
	a.commandIn(dir, "check").Exits(0, "the application is new", "will create 3")
	a.hasTopics(a.in, a.out)
	if _, err := os.Stat(dir); err == nil {
		t.Error("it made the state folder")
	}
	a.with("WEIR_BROKERS=127.0.0.1:1").command("check").Exits(1, "no broker in WEIR_BROKERS can be reached")

	p := a.start(dir, "WEIR_COMMIT_INTERVAL=5ms")
	a.feed(100)
	a.drain(p)
	live := a.commandIn(dir, "check", "--json")
	a.feedUntil("the check", live.Exited)
	live.Exits(0, `{"ok":true`, "the 2 of its 2 tasks")
	a.with(a.pipeline("renamed")).command("check").Exits(1, "tasks [0 1]", "WEIR_DROP_STATES=totals")
	a.with(a.pipeline("renamed"), "WEIR_DROP_STATES=totals").command("check").Exits(0)
	a.drain(p)
	p.Stop()

	// The service's own check before it joins looks at the first task alone.
	offsets := a.offset(a.in, 7)
	offsets.AddOffset(a.in, 1, 7, -1)
	delete(offsets[a.in], 0)
	rig.Check(t, a.Admin.CommitAllOffsets(a.Context(), a.App, offsets))
	a.Configure(a.positionTopic(), "unclean.leader.election.enable=true")
	a.Delete(a.changelog())
	a.with("WEIR_SNAPSHOT_URL=file://"+filepath.Join(dir, "weir.json")).command("check").
		Exits(1, "tasks [1] of", "was moved to 7", "unclean.leader.election.enable=true", `state "totals" is lost`, "WEIR_SNAPSHOT_URL cannot be listed")
}

func TestCheckNamesTopicsThatDoNotMatch(t *testing.T) {
	a := newApp(t, ledger, 2)
	a.with("INPUTS="+a.in+","+a.Topic("more", 3)).command("check").Exits(1, "they need the same number")
}
