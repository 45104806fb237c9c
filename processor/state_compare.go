package processor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
)

// A comparison holds copies of a task against its changelogs.
//
// Catching up would overwrite each entry that has a record from the copy's mark on, and leave the
// rest. So it is the rest that must match, and they must whatever compaction has done since.
type comparison struct {
	*verify
	group    *groupLayout
	reader   *taskReader
	position task.Position
	// logged has, for each key, the offset of its last record in eight bytes, and then that record's value.
	logged *sorter
}

const namedDifferences = 20

func (c *comparison) compare(ctx context.Context, backend stores.Backend, copied *verdict) error {
	store, err := stores.Open(backend)
	if err != nil || store.Mark() == nil {
		return cmp.Or(err, errNoCopy)
	}
	var at mark
	if err := at.read(store.Mark()); err != nil {
		return err
	}
	positions := c.reader.positions
	reached := at.Logs[positions.topic.Name]
	behind := reached.Offset < positions.applied
	switch {
	case reached.Offset > 0 && reached.TopicID != positions.topic.ID.String():
		return fmt.Errorf("%w: it is from before topic %q was deleted", errOutdated, positions.topic.Name)
	case (behind || at.Behind) && (&catchUp{replica: &replica{group: c.group}, layout: c.layout}).outlived(at.CurrentAt):
		return errTooOld
	case !behind && !bytes.Equal(at.Position, c.reader.last):
		copied.differs([]byte(`"position"`), "is not the last that was committed")
	}
	for i := range c.group.Views {
		v := &c.group.Views[i]
		log, reached := c.reader.logs[v.Name], at.Logs[c.group.logs[i]]
		switch {
		case log == nil || c.position.States[v.Name].TopicID == "":
		case reached.Offset > 0 && reached.TopicID != log.topic.ID.String():
			return fmt.Errorf("%w: it holds an earlier state named %q", errOutdated, v.Name)
		case reached.Offset > log.next:
			copied.differs(fmt.Appendf(nil, `{"state":%q}`, v.Name), fmt.Sprintf("is as of offset %d, but its changelog ends at %d", reached.Offset, log.next))
		default:
			if err := c.compareState(ctx, backend, v, reached.Offset, copied); err != nil {
				return err
			}
		}
	}
	copied.Result = cmp.Or(copied.Result, copyMatches)
	return nil
}

func (c *verdict) differs(entry []byte, problem string) {
	if c.Result, c.Differences = copyDiffers, c.Differences+1; len(c.Named) < namedDifferences {
		c.Named = append(c.Named, difference{entry, problem})
	}
}

var errEnough = errors.New("no more entries are wanted")

// compareState walks both in the order of their keys. The copy has applied the changelog up to offset reached.
func (c *comparison) compareState(ctx context.Context, backend stores.Backend, v *stores.View, reached int64, copied *verdict) error {
	var unread error
	next, stop := iter.Pull2(func(yield func(key, value []byte) bool) {
		unread = eachEntry(backend, v.Name, func(key, value []byte) error {
			if !yield(key, value) {
				return errEnough
			}
			return nil
		})
	})
	defer stop()
	key, value, more := next()
	err := c.logged.each(v.Name, func(loggedKey, logged []byte) error {
		for ; more && bytes.Compare(key, loggedKey) < 0; key, value, more = next() {
			c.compareEntry(v, key, value, nil, copied)
		}
		var held []byte
		found := more && bytes.Equal(key, loggedKey)
		if found {
			held = value
		}
		if unread == nil && int64(binary.BigEndian.Uint64(logged)) < reached {
			c.compareEntry(v, loggedKey, held, logged[8:], copied)
		}
		if found {
			key, value, more = next()
		}
		return cmp.Or(unread, ctx.Err())
	})
	for ; more && err == nil; key, value, more = next() {
		c.compareEntry(v, key, value, nil, copied)
	}
	return cmp.Or(err, unread)
}

// compareEntry takes an empty value for none. Either side may have dropped what has expired.
func (c *comparison) compareEntry(v *stores.View, key, held, logged []byte, copied *verdict) {
	live := func(value []byte) []byte {
		if e, err := v.Kind.Split(key, value); err == nil && e.Written < c.position.States[v.Name].Floor {
			return nil
		}
		return value
	}
	c.progress.add(1)
	if len(held) > 0 {
		copied.Compared++
	}
	if bytes.Equal(held, logged) {
		return
	}
	var problem string
	switch held, logged = live(held), live(logged); {
	case len(held) == 0 && len(logged) == 0:
		return
	case len(held) == 0:
		problem = "is missing"
	case len(logged) == 0:
		problem = "is not in the changelog"
	default:
		problem = "has another value than in the changelog"
	}
	e, _ := v.Kind.Split(key, stores.Entry{}.AppendValue(nil)) // a damaged key is named as well as it can be
	copied.differs(append(appendName([]byte("{"), v, e), '}'), problem)
}
