package processor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/topology"
)

var rescaleCommand = command{
	name:    "rescale",
	summary: "Splits a stopped application's state over more tasks.",
	help: `Splits a stopped application's state over as many tasks as its input now has partitions,
or over --tasks if that is more. From then on the input is read through an internal topic.

Nothing old is removed until the new is whole. If it is cut short, run it again: until it
has finished, the service refuses to start. It needs room in WEIR_STATE_DIR for the largest
state of one task.`,
	changes: true,
	define: func(flags *flag.FlagSet) commandFunc {
		r := new(rescale)
		countFlag(flags, &r.tasks, "tasks", "the least `number` of tasks for each part of the job that has state")
		return r.run
	},
}

const maxTasks = 10_000

// A rescale takes one group at a time through these steps. Each can be done again from its
// start, or commits how far it has got together with what it writes.
//
//	copying    the topics grow, and each entry is added to the changelog of its new task
//	moving     records that wait in internal topics are added again, for their new tasks
//	           then, in one transaction, the new positions take the place of the old
//	draining   the inputs' backlogs are passed on, with each key's old partition first
//	cleaning   entries are deleted from the changelogs of the tasks that they have left
type rescale struct {
	*stoppedApp
	tasks int

	plan rescalePlan
	// before and after are the group that the plan is for.
	before, after *topology.Group
}

const planVersion = 1

// A rescalePlan is the last record of a topic that exists only while a rescale is under way.
type rescalePlan struct {
	Version int    `json:"version"`
	Group   string `json:"group"`
	From    int32  `json:"from"`
	To      int32  `json:"to"`
	// Rescaled are the job's inputs that had been before. Partitions has, for each input that
	// reaches the group, how many it had when it was last read.
	Rescaled   []string         `json:"rescaled"`
	Partitions map[string]int32 `json:"partitions"`

	Step string `json:"step"`
	// Copied counts old tasks. Sequence is the greatest of theirs, and Dealt how many elements
	// of each operator list have been given the numbers after it.
	Copied   int32             `json:"copied"`
	Sequence uint64            `json:"sequence"`
	Dealt    map[string]uint64 `json:"dealt"`
	// OtherHash is set once a key has been found in another task than murmur2 gave it.
	OtherHash bool `json:"other_hash"`
	// Waiting has, for each partition of an internal topic, what is yet to be moved.
	Waiting map[string][]cluster.Bounds `json:"waiting"`
}

const (
	copying  = "copying"
	moving   = "moving"
	draining = "draining"
	cleaning = "cleaning"
	finished = "finished"
)

func (r *rescale) run(ctx context.Context, call *invocation) (err error) {
	if r.tasks > maxTasks {
		return usageErrorf("--tasks: %d is over %d", r.tasks, maxTasks)
	}
	if r.stoppedApp, err = openStopped(ctx, call); err != nil {
		return err
	}
	defer r.close()
	if err := checkFinished(ctx, r.client, r.AppID); err != nil {
		return err
	}
	var shown []rescalePlan
	for {
		plans, err := r.plans(ctx)
		if err != nil {
			return err
		}
		if !r.yes || len(plans) == 0 {
			return errors.Join(r.end(ctx), r.show(append(shown, plans...)))
		}
		r.plan, shown = plans[0], append(shown, plans[0])
		if err := r.carryOut(ctx); err != nil && r.plan.Step == "" {
			return err
		} else if err != nil {
			return fmt.Errorf("while %s for %q: %w. Nothing is lost: run the command again", r.plan.Step, r.plan.Group, err)
		}
	}
}

// plans returns the plan that is under way, or else one for each group that needs it.
func (r *rescale) plans(ctx context.Context) (plans []rescalePlan, err error) {
	plan, begun, err := lastNote[rescalePlan](ctx, r.application, planTopic(r.AppID), planVersion)
	if err != nil {
		return nil, err
	}
	if begun && plan.Step != finished {
		return []rescalePlan{plan}, nil
	}
	rescaled, _, err := rescaledInputs(ctx, r.client, r.AppID, r.job)
	if err != nil {
		return nil, err
	}
	groups, err := r.job.Groups(r.AppID, rescaled...)
	for _, g := range groups {
		if err == nil && !g.Forwards && !followsItsInput(g) {
			plan := rescalePlan{Version: planVersion, Group: g.Name(), Rescaled: rescaled, Partitions: map[string]int32{}}
			var needed bool
			if needed, err = r.size(ctx, g, &plan); needed {
				plans = append(plans, plan)
			}
		}
	}
	return plans, err
}

// size sets a plan's numbers of tasks and partitions.
func (r *rescale) size(ctx context.Context, g *topology.Group, plan *rescalePlan) (needed bool, err error) {
	tasksOf := func(g *topology.Group) int32 {
		name := changelog.PositionTopic(r.AppID, g.Name())
		topics, failure := cluster.Describe(ctx, r.client, name)
		err = cmp.Or(err, failure)
		return topics[name].Partitions()
	}
	if plan.From = tasksOf(g); plan.From == 0 {
		return false, err // it has never run
	}
	if plan.To = plan.From; len(g.States) > 0 {
		plan.To = max(plan.From, int32(r.tasks))
	}
	for i, name := range g.Sources {
		had := plan.From
		if feeder := g.Inputs[i].Feeder; feeder != nil && feeder.Forwards {
			name, had = feeder.Name(), tasksOf(feeder)
		} else if feeder != nil {
			continue
		}
		topic, failure := r.describe(ctx, name)
		needed, err = needed || topic.Partitions() != had, cmp.Or(err, failure)
		plan.To, plan.Partitions[name] = max(plan.To, topic.Partitions()), had
	}
	return err == nil && (needed || plan.To > plan.From), err
}

func (r *rescale) carryOut(ctx context.Context) error {
	find := func(name string, rescaled []string) *topology.Group {
		groups, _ := r.job.Groups(r.AppID, rescaled...) // the job has been checked
		if i := slices.IndexFunc(groups, func(g *topology.Group) bool { return g.Name() == name }); i >= 0 {
			return groups[i]
		}
		return nil
	}
	if r.before = find(r.plan.Group, r.plan.Rescaled); r.before == nil {
		return errors.New("this is not the job that the rescale began with")
	}
	name := r.plan.Group
	if r.before.Inputs[0].Feeder == nil {
		name = topology.RescaledTopic(r.AppID, name)
	}
	r.after = find(name, slices.Concat(r.plan.Rescaled, inputsOf(r.before)))

	for r.plan.Step != finished {
		r.Logger.Info("rescaling", "tasks_of", r.plan.Group, "from", r.plan.From, "to", r.plan.To, "step", cmp.Or(r.plan.Step, "checking"))
		step := map[string]func(context.Context) error{"": r.begin, copying: r.copyState, moving: r.moveRecords, draining: r.drainInputs, cleaning: r.clean}[r.plan.Step]
		if step == nil {
			return errors.New("the plan has no such step")
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// note commits records and offsets, together with the plan as it now is.
func (r *rescale) note(ctx context.Context, records []*kgo.Record, offsets offsetCommits) error {
	plan, err := json.Marshal(r.plan)
	if err != nil {
		return err
	}
	return r.commit(ctx, append(records, &kgo.Record{Topic: planTopic(r.AppID), Key: []byte("plan"), Value: plan}), offsets)
}

// end lets the service start again.
func (r *rescale) end(ctx context.Context) error {
	if !r.yes {
		return nil
	}
	return r.delete(ctx, planTopic(r.AppID))
}

func (r *rescale) show(plans []rescalePlan) error {
	type split struct {
		Source string `json:"source"`
		From   int32  `json:"from"`
		To     int32  `json:"to"`
	}
	splits := []split{}
	var b strings.Builder
	for _, p := range plans {
		splits = append(splits, split{p.Group, p.From, p.To})
		fmt.Fprintf(&b, "The %d tasks of %s become %d.\n", p.From, p.Group, p.To)
	}
	text := b.String() + r.ending()
	if len(plans) == 0 {
		text = "There is nothing to rescale.\n"
	}
	return show(r.invocation, struct {
		Splits []split `json:"splits"`
		Done   bool    `json:"done"`
	}{splits, r.yes}, text)
}
