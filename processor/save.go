package processor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
)

// This file holds when and how a replica's committed changes reach its backend.

const markVersion = 1

// A mark says which committed state a copy holds. It is saved in the same atomic
// write as that state.
type mark struct {
	Version  int             `json:"version"`
	Position json.RawMessage `json:"position,omitempty"`
	// Logs is how far each changelog has been applied, by topic.
	Logs map[string]logMark `json:"logs"`
	// Swept is each state's expiry floor when the backend last swept it.
	Swept map[string]int64 `json:"swept"`
	// CurrentAt is when the copy last reached the end of its logs, or began empty.
	CurrentAt time.Time `json:"current_at"`
	// Behind is set once the copy may have missed commits since then.
	Behind bool `json:"behind,omitempty"`
}

type logMark struct {
	// State is "" for the position topic.
	State string `json:"state,omitempty"`
	// TopicID is "" once the state has been dropped.
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
}

// read fills m in from what a store has saved.
func (m *mark) read(saved []byte) error {
	if json.Unmarshal(saved, m) != nil || m.Version != markVersion {
		return fmt.Errorf("%w: it is not in format version %d", stores.ErrDamaged, markVersion)
	}
	return nil
}

// reached measures how far a copy has got.
func (m *mark) reached(g *groupLayout) (sum int64) {
	for _, topic := range g.changelogs() {
		sum += m.Logs[topic].Offset
	}
	return sum
}

// advance notes that the copy has applied a log up to offset.
func (r *replica) advance(topic string, offset int64) {
	at := r.mark.Logs[topic]
	if at.State != "" {
		r.reached.Add(offset - at.Offset)
	}
	at.Offset = offset
	r.mark.Logs[topic] = at
}

// A share is one replica's part of the caches and of the tail, in bytes.
type share struct{ cache, tail int }

// A saver is what decides when a replica saves.
type saver struct {
	// tail is the changelog bytes that the backend lacks.
	tail    int
	savedAt time.Time
	// early is the part of its share of the tail that the replica leaves unused. It
	// is random, so that tasks with equal loads do not all stop to save at once.
	early float64
	// shrunkTo and shrunkFor are the cache's size after it last shrank, and its
	// share at the time.
	shrunkTo, shrunkFor int
}

func (s *saver) restartTail() { s.tail, s.savedAt, s.early = 0, time.Now(), rand.Float64()/3 }

// maxSaveDelay is how long a quiet task's changes may stay out of its backend.
const maxSaveDelay = time.Minute

// mustSave reports whether the replica is to save before it takes any more.
func (r *replica) mustSave(s share, now time.Time) bool {
	return r.overfull(s.cache) || float64(r.tail) > (1-r.early)*float64(s.tail) || r.tail > 0 && now.Sub(r.savedAt) > maxSaveDelay
}

// overfull is false for a cache that has just shrunk, so that work goes on even
// if it could not get below its share.
func (r *replica) overfull(share int) bool {
	size := r.store.Size()
	return size > share && (size > r.shrunkTo || share != r.shrunkFor)
}

// save writes the committed changes to the backend. There must be no others.
func (r *replica) save() error { return r.saveAndShrink(math.MaxInt, 0) }

// saveAndShrink is save, after which a cache that is over its share shrinks to keep bytes.
func (r *replica) saveAndShrink(share, keep int) error {
	s := r.service
	s.saves <- struct{}{}
	defer func() { <-s.saves }()
	if r.tail > 0 {
		defer prometheus.NewTimer(s.metrics.saveSeconds).ObserveDuration()
		// The sweep comes after the save, to take in its entries. The mark has the
		// one before, which at worst repeats a sweep.
		data, err := json.Marshal(r.mark)
		if err == nil {
			err = r.store.Save(data)
		}
		if errors.Is(err, memory.ErrOutgrown) {
			return err
		} else if err != nil {
			return fmt.Errorf("saving state: %w; nothing is lost, since the changelog has it: make room in WEIR_STATE_DIR, or replace the disk", err)
		}
		r.noteReached()
		r.expire()
	}
	r.restartTail()
	if r.store.Size() > share {
		r.store.Shrink(keep)
		r.shrunkTo, r.shrunkFor = r.store.Size(), share
	}
	return nil
}

// expire lets the backend drop what the mark, which must have been saved, has no use for.
func (r *replica) expire() {
	// One that does not parse is reported by the restore.
	if committed, err := task.ParsePosition(r.mark.Position); err == nil {
		r.task.Expire(committed, r.mark.Swept)
	}
	for _, log := range r.mark.Logs {
		if log.TopicID == "" {
			r.store.Discard(log.State, r.mark.Swept[log.State] != math.MaxInt64)
			r.mark.Swept[log.State] = math.MaxInt64
		}
	}
}
