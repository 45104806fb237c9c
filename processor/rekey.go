package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// This file holds the care of the internal topics that records pass through. Each record
// there is one that the input no longer stands in for, so none may go until it is consumed.

func rekeySettings(maxMessageBytes int) map[string]string {
	return map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "unclean.leader.election.enable": "false",
		"segment.bytes": strconv.Itoa(max(64<<20, maxMessageBytes)), "max.message.bytes": strconv.Itoa(maxMessageBytes),
	}
}

func checkRekeyTopic(name string, s cluster.Settings) error {
	wrong := func(setting, want string) error {
		return fmt.Errorf("topic %q has %s=%s, which could lose records that are on their way: set it to %s", name, setting, s.Text(setting), want)
	}
	switch {
	case s.Text("cleanup.policy") != "delete":
		return wrong("cleanup.policy", "delete")
	case s.Limit("retention.ms") != math.MaxInt64:
		return wrong("retention.ms", "-1")
	case s.Limit("retention.bytes") != math.MaxInt64:
		return wrong("retention.bytes", "-1")
	case s.Text("unclean.leader.election.enable") == "true":
		return wrong("unclean.leader.election.enable", "false")
	}
	return nil
}

// A trimmer has the committed offsets in internal topics that have yet to be trimmed to.
type trimmer struct {
	offsets kadm.Offsets
	lastAt  time.Time
}

const trimPeriod = 5 * time.Second

func (t *trimmer) committed(e sealedEpoch) {
	for i, source := range e.worker.group.Sources {
		if e.worker.group.Inputs[i].Feeder != nil {
			t.offsets.AddOffset(source, e.Partition, e.Offsets[i], -1)
		}
	}
}

func (l *loop) trim(now time.Time) {
	offsets := l.trimmer.offsets
	if len(offsets) == 0 || now.Sub(l.trimmer.lastAt) < trimPeriod {
		return
	}
	l.trimmer = trimmer{lastAt: now}
	l.background(func(ctx context.Context) {
		resp, err := within(ctx, func(ctx context.Context) (kadm.DeleteRecordsResponses, error) {
			return kadm.NewClient(l.admin).DeleteRecords(ctx, offsets)
		})
		if err := errors.Join(err, resp.Error()); err != nil && ctx.Err() == nil {
			l.Logger.Warn("could not trim an internal topic; its next commit tries again", "cause", cluster.NeedsACL(err, "Delete", slices.Sorted(maps.Keys(offsets))...))
		}
	})
}

// releaseOutlets takes the internal topics that a job no longer writes to out of its
// position, and fails for one that still has records which nothing would read.
func (s *service) releaseOutlets(ctx context.Context, l *layout, g *topology.Group, p *task.Position) (changed bool, err error) {
	for _, topic := range p.Outlets {
		if !slices.Contains(g.Outlets, topic) {
			if changed, err = true, s.checkDrained(ctx, l, topic); err != nil {
				return false, err
			}
		}
	}
	p.Outlets = slices.Clone(g.Outlets)
	return changed, nil
}

func (s *service) checkDrained(ctx context.Context, l *layout, name string) error {
	keyBy := strings.TrimSuffix(strings.TrimPrefix(name, s.AppID+"-"), "-rekey")
	if l.groups[name] != nil || slices.Contains(s.DropStates, keyBy) {
		return nil
	}
	topics, err := cluster.Describe(ctx, s.admin, name)
	if err != nil {
		return err
	}
	topic := topics[name]
	bounds, err := cluster.ReadBounds(ctx, s.admin, topic.All())
	if err != nil {
		return err
	}
	undrained := fmt.Errorf("topic %q has records that the job no longer reads: run the old job until it has caught up with a quiet input or, to lose them, add %s to WEIR_DROP_STATES", name, keyBy)
	for p, b := range bounds {
		offsets, err := cluster.StableOffsets(ctx, s.admin, s.AppID, p.Number, topic)
		if err != nil {
			return err
		}
		reader := changelog.Reader{Client: s.admin, Topic: topic, Partition: p.Number, MaxBytes: 1 << 20}
		err = reader.Replay(ctx, max(b.Start, offsets[name].Offset), b.End, func(records []*kgo.Record, _ int64) error {
			if slices.ContainsFunc(records, func(r *kgo.Record) bool { return !task.IsAnnouncement(r.Value) }) {
				return undrained
			}
			return nil
		})
		if errors.Is(err, undrained) {
			return undrained
		} else if err != nil {
			return err
		}
	}
	return nil
}

func planTopic(app string) string { return app + "-rescale" }

// inputsOf returns the topics that the groups read, other than internal ones.
func inputsOf(groups ...*topology.Group) (inputs []string) {
	for _, g := range groups {
		for i, source := range g.Sources {
			if g.Inputs[i].Feeder == nil {
				inputs = append(inputs, source)
			}
		}
	}
	return inputs
}

// rescaledInputs returns the job's inputs that are read through an internal topic, which
// is so from when that exists, and whether a rescale is under way.
func rescaledInputs(ctx context.Context, cl *kgo.Client, app string, job *topology.Topology) (rescaled []string, unfinished bool, err error) {
	groups, err := job.Groups(app)
	if err != nil {
		return nil, false, err
	}
	inputs, names := inputsOf(groups...), []string{planTopic(app)}
	for _, input := range inputs {
		if name := topology.RescaledTopic(app, input); topology.CheckTopicName(name) == nil {
			names = append(names, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := cluster.Describe(ctx, cl, names...)
	missing := func(name string) bool { return topics[name].Partitions() == 0 }
	return slices.DeleteFunc(inputs, func(input string) bool { return missing(topology.RescaledTopic(app, input)) }), !missing(planTopic(app)), err
}

// splitJob returns the job's groups as this application runs them.
func splitJob(ctx context.Context, cl *kgo.Client, app string, job *topology.Topology) ([]*topology.Group, error) {
	rescaled, unfinished, err := rescaledInputs(ctx, cl, app, job)
	if err != nil {
		return nil, err
	}
	if unfinished {
		return nil, errors.New("a rescale has begun and not finished: let it finish, or run the command rescale again")
	}
	if err := checkFinished(ctx, cl, app); err != nil {
		return nil, err
	}
	return job.Groups(app, rescaled...)
}
