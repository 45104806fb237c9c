package processor

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// A changelog's retention follows its state's TTL. It is raised before any task
// uses a longer TTL, and lowered only once no instance has the longer one.

func retentionTooShort(topic string, s cluster.Settings) error {
	return fmt.Errorf("topic %q has cleanup.policy=%s and retention.ms=%s, which could lose live state: set cleanup.policy to compact",
		topic, s.Text("cleanup.policy"), s.Text("retention.ms"))
}

// checkKeptForever is for a log whose last record must never expire.
func checkKeptForever(topic string, s cluster.Settings) error {
	if changelog.Kept(s) != changelog.Forever {
		return retentionTooShort(topic, s)
	}
	return changelog.Check(topic, s)
}

// checkRetention fails for one that did not suit the old TTL either, and so was set by someone else.
func checkRetention(topic string, s cluster.Settings, ttl time.Duration, committed *task.StatePosition) error {
	kept := changelog.Kept(s)
	if kept < changelog.Retention(ttl) && (committed == nil || kept < changelog.Retention(time.Duration(committed.TTL)*time.Millisecond)) {
		return retentionTooShort(topic, s)
	}
	return nil
}

// raiseRetention makes a changelog keep what a task with this TTL needs. committed
// is nil for a state that is new to the task.
func (s *service) raiseRetention(ctx context.Context, topic string, ttl time.Duration, committed *task.StatePosition) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Other instances change it, so the layout's settings will not do.
	fresh, err := cluster.ReadSettings(ctx, s.admin, topic)
	if err != nil || changelog.Kept(fresh[topic]) >= changelog.Retention(ttl) {
		return err
	}
	if err := checkRetention(topic, fresh[topic], ttl, committed); err != nil {
		return err
	}
	return cluster.Configure(ctx, s.admin, topic, changelog.RetentionSettings(ttl))
}

// lowerRetentions acts once this instance's tasks have all committed under the job.
// It holds up the loop, and with it any rebalance that would bring another job.
func (l *loop) lowerRetentions(ctx context.Context) error {
	for _, w := range l.workers {
		if w.activity == restoring || w.untried {
			return nil
		}
	}
	if !l.members.active || len(l.workers) == 0 {
		return nil
	}
	l.tidy = false
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, g := range l.groups {
		for i, state := range g.States {
			if state.TTL == 0 {
				continue
			}
			topic := l.layout.groups[g.Name()].logs[i]
			fresh, err := cluster.ReadSettings(ctx, l.admin, topic)
			if err == nil && changelog.Kept(fresh[topic]) > changelog.Retention(state.TTL) {
				err = cluster.Configure(ctx, l.admin, topic, changelog.RetentionSettings(state.TTL))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
