package processor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/stores/snapshot"
)

var resetCommand = command{
	name:    "reset",
	summary: "Deletes a stopped application's state, so that it starts as a new one.",
	help: `Deletes a stopped application's internal topics, its group's offsets and, if WEIR_SNAPSHOT_URL
is set, its snapshots. It then reads its input from the start. Its outputs stay, so it will write
its results again. Instances empty their own state folders when they next start.

If it is cut short, run it again: until it has finished, the service refuses to start.`,
	changes: true,
	define: func(flags *flag.FlagSet) commandFunc {
		r := new(reset)
		flags.BoolVar(&r.deadLetters, "dead-letters", false, "delete the dead letters too")
		return r.run
	},
}

type reset struct {
	*stoppedApp
	deadLetters bool

	plan unfinished
	// offsets are the topics in which the group has any. spared have the name of an internal topic,
	// but are not known to be this application's.
	offsets, spared []string
}

func (r *reset) run(ctx context.Context, call *invocation) (err error) {
	if r.stoppedApp, err = connectStopped(ctx, call); err != nil {
		return err
	}
	defer r.close()
	if err := r.survey(ctx); err != nil {
		return err
	}
	if r.yes {
		if err := r.carryOut(ctx); err != nil {
			return fmt.Errorf("%w; run the command again", err)
		}
	}
	return r.show()
}

// survey adds to what an earlier run listed, which may since have deleted the evidence.
func (r *reset) survey(ctx context.Context) (err error) {
	if r.plan, err = r.readUnfinished(ctx); err != nil {
		return err
	}
	p, err := findProperty(ctx, r.application, r.deadLetters)
	if err != nil {
		return err
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	r.plan.Topics, r.plan.Snapshots = union(r.plan.Topics, p.owned), union(r.plan.Snapshots, p.snapshots)
	r.offsets = slices.Sorted(maps.Keys(p.offsets))
	r.spared = slices.DeleteFunc(union(p.seen, nil), func(name string) bool { return slices.Contains(r.plan.Topics, name) })
	return nil
}

func (r *reset) carryOut(ctx context.Context) error {
	if len(r.plan.Topics) > 0 {
		if err := r.deleteTopics(ctx); err != nil {
			return err
		}
	}
	if err := r.deleteSnapshots(ctx); err != nil {
		return fmt.Errorf("deleting the snapshots (to leave them, unset WEIR_SNAPSHOT_URL): %w", err)
	}
	// A group with a member cannot be deleted. From here on, only the plan keeps instances out.
	r.unlock()
	if err := r.deleteGroup(ctx); err != nil {
		return err
	}
	return r.delete(ctx, unfinishedTopic(r.AppID))
}

func (r *reset) deleteTopics(ctx context.Context) error {
	// The lock needs a topic, and the job's inputs may have gone.
	topics, err := cluster.Describe(ctx, r.client, append([]string{unfinishedTopic(r.AppID)}, r.plan.Topics...)...)
	if len(topics) == 0 {
		return err
	}
	if err := r.lock(ctx, slices.Min(slices.Collect(maps.Keys(topics)))); err != nil {
		return err
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	retired, err := r.retireDeadLetters(ctx)
	if err == nil {
		err = r.noteUnfinished(ctx, r.plan, retired, nil)
	}
	if err != nil {
		return err
	}
	return r.deleteAll(ctx, r.plan.Topics)
}

// retireDeadLetters returns what keeps those that stay from being replayed, and so counted twice.
func (r *reset) retireDeadLetters(ctx context.Context) ([]*kgo.Record, error) {
	if slices.Contains(r.plan.Topics, deadLetterTopic(r.AppID)) {
		return nil, nil
	}
	letters, err := findDeadLetters(ctx, r.stoppedApp, nil)
	if err != nil || !slices.ContainsFunc(letters.ends, func(b cluster.Bounds) bool { return b.End > b.Start }) {
		return nil, err
	}
	mark, err := letters.markAll(ctx, true)
	return []*kgo.Record{mark}, err
}

func (r *reset) deleteSnapshots(ctx context.Context) error {
	if r.SnapshotURL == "" {
		return nil
	}
	target, err := snapshot.Open(r.SnapshotURL)
	if err != nil {
		return err
	}
	defer target.Close()
	repository, progress := snapshot.NewRepository(target), r.meter("deleting snapshots", "tasks", int64(len(r.plan.Snapshots)))
	for _, path := range r.plan.Snapshots {
		if err := repository.Folder(path).Clear(ctx); err != nil {
			return err
		}
		progress.add(1)
	}
	return nil
}

func (r *reset) deleteGroup(ctx context.Context) error {
	for tries := 0; ; tries++ {
		switch _, err := r.admin.DeleteGroup(ctx, r.AppID); {
		case err == nil || errors.Is(err, kerr.GroupIDNotFound):
			return nil
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return cluster.Refusef("an ACL is missing: Delete on group %q: grant it, and run the command again", r.AppID)
		case tries == 8 || !cluster.Sleep(ctx, backoff(tries)):
			return fmt.Errorf("deleting group %q: %w", r.AppID, err)
		}
	}
}

func (r *reset) show() error {
	var b strings.Builder
	for _, name := range r.plan.Topics {
		fmt.Fprintf(&b, "delete\ttopic %s\n", name)
	}
	for _, name := range r.offsets {
		fmt.Fprintf(&b, "delete\tthe group's offsets in %s\n", name)
	}
	snapshots := []string{}
	if r.SnapshotURL != "" && len(r.plan.Snapshots) > 0 {
		snapshots = r.plan.Snapshots
		fmt.Fprintf(&b, "delete\tthe snapshots of %d tasks\n", len(snapshots))
	}
	ending := r.ending()
	if b.Len() == 0 {
		ending = fmt.Sprintf("Application %q has nothing to reset.\n", r.AppID)
	}
	for _, name := range r.spared {
		why := "nothing shows that it is this application's"
		if !r.deadLetters && (name == deadLetterTopic(r.AppID) || name == replayedTopic(r.AppID)) {
			why = "to delete it, add --dead-letters"
		}
		fmt.Fprintf(&b, "keep\ttopic %s: %s\n", name, why)
	}
	return show(r.invocation, struct {
		Topics    []string `json:"topics"`
		Offsets   []string `json:"offsets"`
		Snapshots []string `json:"snapshots"`
		Kept      []string `json:"kept"`
		Done      bool     `json:"done"`
	}{append([]string{}, r.plan.Topics...), append([]string{}, r.offsets...), snapshots, append([]string{}, r.spared...), r.yes}, b.String()+ending)
}
