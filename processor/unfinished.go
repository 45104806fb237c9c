package processor

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
)

// unfinishedTopic exists only while a reset or an import is under way, and keeps the service from
// starting. Its name is one that no user would choose.
func unfinishedTopic(app string) string { return app + "-weir-unfinished" }

const unfinishedVersion = 1

// An unfinished is the last record of that topic. It is written before anything else changes.
type unfinished struct {
	Version int    `json:"version"`
	Command string `json:"command"`
	// Topics and Snapshots are the application's, and are to go if it is to be new.
	Topics    []string `json:"topics"`
	Snapshots []string `json:"snapshots,omitempty"`
	// Imported is the checksum of the file, once all of it has been committed.
	Imported string `json:"imported,omitempty"`
}

func checkFinished(ctx context.Context, cl *kgo.Client, app string) error {
	topics, err := within(ctx, func(ctx context.Context) (map[string]cluster.Topic, error) {
		return cluster.Describe(ctx, cl, unfinishedTopic(app))
	})
	if len(topics) > 0 {
		return fmt.Errorf("a reset or a state import has begun and not finished, as topic %q shows: let it finish, or run that command again", unfinishedTopic(app))
	}
	return err
}

// readUnfinished returns one with no command if there is none.
func (a *stoppedApp) readUnfinished(ctx context.Context) (u unfinished, err error) {
	u, _, err = lastNote[unfinished](ctx, a.application, unfinishedTopic(a.AppID), unfinishedVersion)
	return u, err
}

// noteUnfinished commits records and offsets, together with u.
func (a *stoppedApp) noteUnfinished(ctx context.Context, u unfinished, records []*kgo.Record, offsets offsetCommits) error {
	if err := a.provide(ctx, topicSpec{unfinishedTopic(a.AppID), 1, changelog.PositionSettings()}); err != nil {
		return err
	}
	u.Version, u.Command = unfinishedVersion, a.command.name
	value, _ := json.Marshal(u) // strings and integers always encode
	return a.commit(ctx, append(records, &kgo.Record{Topic: unfinishedTopic(a.AppID), Key: []byte("plan"), Value: value}), offsets)
}

func (a *stoppedApp) deleteAll(ctx context.Context, topics []string) error {
	progress := a.meter("deleting", "topics", int64(len(topics)))
	for _, name := range topics {
		if err := a.delete(ctx, name); err != nil {
			return err
		}
		progress.add(1)
	}
	return nil
}
