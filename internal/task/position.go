package task

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/stores"
)

const positionVersion = 1

// positionKey is the key of a position record. Compaction keeps only the last.
var positionKey = []byte("position")

// A Position is a task's own state, committed with each of its epochs. It says
// where the task resumes, and what must still be true for its state to be whole.
type Position struct {
	Version int                       `json:"version"`
	Sources map[string]SourcePosition `json:"sources"`
	States  map[string]StatePosition  `json:"states"`
}

// A SourcePosition is how far a task has read one topic.
type SourcePosition struct {
	TopicID    string `json:"topic_id"`
	Partitions int32  `json:"partitions"`
	Offset     int64  `json:"offset"`
}

// A StatePosition describes one state and its changelog.
type StatePosition struct {
	Kind    string `json:"kind"`
	Format  string `json:"format"`
	TopicID string `json:"topic_id"`
	// End is an offset that the changelog had reached before this epoch.
	End int64 `json:"end"`
}

// ParsePosition reads a position record's value. Nil gives the position of a
// task that has never committed.
func ParsePosition(data []byte) (Position, error) {
	p := Position{positionVersion, map[string]SourcePosition{}, map[string]StatePosition{}}
	if data == nil {
		return p, nil
	}
	p.Version = 0
	if err := json.Unmarshal(data, &p); err != nil || p.Version != positionVersion || p.Sources == nil || p.States == nil {
		return p, fmt.Errorf("the position is not in format version %d: it was written by a later release, or by another program", positionVersion)
	}
	return p, nil
}

// CheckStates reports why a job that declares these states cannot take over.
func (p Position) CheckStates(declared []stores.Declaration) error {
	const remedy = "deploy the job with that state as it was, or start afresh under a new WEIR_APP_ID"
	for _, name := range slices.Sorted(maps.Keys(p.States)) {
		i := slices.IndexFunc(declared, func(d stores.Declaration) bool { return d.Name == name })
		if i < 0 {
			return fmt.Errorf("state %q is stored, but the job no longer declares it on this source: %s", name, remedy)
		}
		if was, is := p.States[name], declared[i]; was.Kind != is.Kind || was.Format != is.Format {
			return fmt.Errorf("state %q is stored as a %s in format %s, but the job declares a %s in format %s: %s",
				name, was.Kind, was.Format, is.Kind, is.Format, remedy)
		}
	}
	return nil
}
