package processor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// A catchUp is one pass over what an open replica lacks of its logs. A restore makes
// one, and a standby one after another. Wherever a pass is cut short, the replica's
// mark still says what it holds.
type catchUp struct {
	*replica
	layout *layout
	shares *shares
	bounds bounds
	// following is set if another instance may be committing meanwhile. The position
	// may then be later than the bounds.
	following bool

	// committed is the last position. position is what this job would go on from.
	committed, position task.Position
	changed             bool

	records, bytes int
	pool           *pool // set during its turn
}

// bounds are those of some partitions, at a time no earlier than at.
type bounds struct {
	of map[cluster.Partition]cluster.Bounds
	at time.Time
}

// readBounds reads high watermarks. For following it reads stable ends instead, which
// no open transaction can keep a standby from reaching.
func (s *service) readBounds(ctx context.Context, partitions []cluster.Partition, following bool) (b bounds, err error) {
	read := cluster.ReadBounds
	if following {
		read = cluster.StableBounds
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	b.at = time.Now()
	b.of, err = read(ctx, s.admin, partitions)
	return b, err
}

const startAfresh = "start afresh under a new WEIR_APP_ID"

func (r *replica) own(topic string) cluster.Partition {
	return cluster.Partition{Topic: topic, Number: r.id.Partition}
}

// lag returns how many offsets the replica lacks, and shows that as its target.
func (c *catchUp) lag() (offsets int64) {
	for _, topic := range c.group.changelogs() {
		b := c.bounds.of[c.own(topic)]
		offsets += max(0, b.End-max(b.Start, c.mark.Logs[topic].Offset))
	}
	c.target.Store(c.reached.Load() + offsets)
	return offsets
}

// readPosition comes first, since it says whether the changelogs are this job's.
func (c *catchUp) readPosition(ctx context.Context) error {
	name := c.group.positionTopic()
	if at := c.mark.Logs[name]; at.Offset > 0 && at.TopicID != c.layout.topics[name].ID.String() {
		return fmt.Errorf("topic %q was deleted, and with it commits that %s still reflects: %s. If the application was reset on purpose, empty WEIR_STATE_DIR", name, c.dir, startAfresh)
	}
	err := c.replay(ctx, name, "", 0, false, func(_, values [][]byte) error {
		c.mark.Position, c.mark.Behind = bytes.Clone(values[len(values)-1]), true
		return nil
	})
	if err != nil {
		return err
	}
	if c.committed, err = task.ParsePosition(c.mark.Position); err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	c.position = c.committed.Clone()
	if c.changed, err = c.position.TakeOver(c.group.Group, c.service.DropStates, c.bounds.at.UnixMilli()); err != nil {
		return err
	}
	for name, log := range c.mark.Logs {
		if log.TopicID != "" && !slices.Contains(c.group.logs, name) {
			c.mark.Logs[name] = logMark{State: log.State, Offset: max(1, log.Offset)}
			c.tail++
		}
	}
	return c.checkAge()
}

// bulkOffsets is the lag from which a pass is better off waiting for more memory.
const bulkOffsets = 100_000

// readStates replays the changelogs, and leaves the cache within its share.
func (c *catchUp) readStates(ctx context.Context) error {
	if c.lag() > bulkOffsets {
		pool := &c.shares.restores
		if c.following {
			pool = &c.shares.standbys
		}
		leave, err := pool.join(ctx)
		if err != nil {
			return err
		}
		c.pool = pool
		defer func() {
			c.pool = nil
			leave()
		}()
	}
	for i := range c.group.States {
		if err := c.readState(ctx, i); err != nil {
			return err
		}
	}
	if err := c.checkAge(); err != nil {
		return err
	}
	c.mark.CurrentAt, c.mark.Behind, c.empty = c.bounds.at, c.mark.Behind && c.following, false
	if cache := c.shares.each().cache; c.overfull(cache) {
		return c.saveAndShrink(cache, cache/2)
	}
	return nil
}

func (c *catchUp) readState(ctx context.Context, index int) error {
	name, topic := c.group.States[index].Name, c.group.logs[index]
	committed, state := c.committed.States[name], c.position.States[name]
	id, at := c.layout.topics[topic].ID.String(), c.mark.Logs[topic]
	switch {
	case committed != nil && committed.TopicID != id:
		return fmt.Errorf("the changelog %q was deleted, so state %q is lost: %s", topic, name, startAfresh)
	case at.Offset > 0 && (committed == nil || at.TopicID != id):
		return fmt.Errorf("%w: it holds an earlier state named %q", errOutdated, name)
	case committed != nil:
		c.store.SetExpiry(index, committed.Expiry)
	case c.following:
		return nil
	}
	state.TopicID = id
	return c.replay(ctx, topic, name, state.End, committed == nil || state.Floor > 0, func(keys, values [][]byte) error {
		if committed == nil {
			return errUnowned(name)
		}
		return c.store.ApplyAll(index, keys, values)
	})
}

// outlived reports whether tombstones from after a time may have been purged.
func (c *catchUp) outlived(currentAt time.Time) bool {
	return slices.ContainsFunc(c.group.changelogs(), func(topic string) bool {
		return time.Since(currentAt).Milliseconds() > c.layout.settings[topic].Limit("delete.retention.ms")
	})
}

var errTooOld = fmt.Errorf("%w: it is older than a changelog's delete.retention.ms, so it may have missed deletes", errOutdated)

// checkAge fails for a copy that may have missed deletes.
func (c *catchUp) checkAge() error {
	switch {
	case !c.mark.Behind || !c.outlived(c.mark.CurrentAt):
		return nil
	case c.empty:
		return errors.New("the restore took longer than a changelog's delete.retention.ms, so it may have missed deletes: raise that setting")
	}
	return errTooOld
}

func (c *catchUp) share() share {
	if c.pool != nil {
		return c.pool.enlarge(c.shares.each())
	}
	return c.shares.each()
}

func (c *catchUp) reader(p cluster.Partition) *changelog.Reader {
	fetchBytes := min(max(c.share().cache/32, 32<<10), 2<<20)
	return &changelog.Reader{Client: c.service.admin, Topic: c.layout.topics[p.Topic], Partition: p.Number, MaxBytes: int32(fetchBytes), Pool: records}
}

// replay applies what the copy lacks of one state's log, which is known to have reached
// offset reached. If expires is set, the log may have lost its start to retention.
func (c *catchUp) replay(ctx context.Context, topic, state string, reached int64, expires bool, apply func(keys, values [][]byte) error) error {
	bounds, from := c.bounds.of[c.own(topic)], c.mark.Logs[topic].Offset
	switch {
	case bounds.End < max(from, reached) && !c.following:
		return fmt.Errorf("topic %q ends at offset %d, but had reached %d, so committed state is lost: %s", topic, bounds.End, max(from, reached), startAfresh)
	case bounds.Start > from && !expires:
		return fmt.Errorf("topic %q starts at offset %d, but is needed from %d, so committed state is lost: %s", topic, bounds.Start, from, startAfresh)
	}
	c.mark.Logs[topic] = logMark{state, c.layout.topics[topic].ID.String(), from}
	if bounds.Start > from {
		from = bounds.Start
		c.advance(topic, from)
		c.lag()
	}

	var keys, values [][]byte
	return c.reader(c.own(topic)).Replay(ctx, from, bounds.End, func(records []*kgo.Record, next int64) error {
		keys, values = keys[:0], values[:0]
		for _, record := range records {
			keys, values = append(keys, record.Key), append(values, record.Value)
			cost := task.ReplayCost(record.Key, record.Value)
			c.tail, c.bytes = c.tail+cost, c.bytes+cost
		}
		if len(records) > 0 {
			if err := apply(keys, values); err != nil {
				return err
			}
		}
		if state != "" {
			c.records += len(records)
			c.service.metrics.restored.Add(float64(len(records)))
			c.service.progress.done.Add(next - c.mark.Logs[topic].Offset)
		}
		c.advance(topic, next)
		// The tail that a kill leaves is not worth delaying the first commit for. What a
		// long replay has cached is no likelier to be wanted than the rest.
		if s := c.share(); c.overfull(s.cache) || c.tail > 2*s.tail {
			return c.saveAndShrink(s.cache, 0)
		}
		return nil
	})
}

func errUnowned(state string) error {
	return fmt.Errorf("it has records, but the task's position has no state %q. They are a dropped state's, another source's or another application's: rename the state", state)
}
