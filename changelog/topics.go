// Package changelog defines the topics that hold the log of each state and of
// each task's position, and replays them.
//
// A changelog has one partition for each task. A record's key and value are
// those of a store's entry, and a tombstone is a delete.
package changelog

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/weir/weir/internal/cluster"
)

// StateTopic names the changelog of a state.
func StateTopic(app, state string) string { return app + "-" + state + "-changelog" }

// PositionTopic names the log of the positions of the tasks that read source.
func PositionTopic(app, source string) string { return app + "-" + source + "-position" }

// StateSettings are what a state's changelog is created with.
func StateSettings(ttl time.Duration) map[string]string {
	s := settings(32 << 20)
	maps.Copy(s, RetentionSettings(ttl))
	return s
}

// Forever is the retention of a changelog that is only compacted.
const Forever = math.MaxInt64

// Retention returns how many milliseconds the changelog of a state with this TTL
// keeps a record. The margin is for the difference between our clocks and the
// brokers'.
func Retention(ttl time.Duration) int64 {
	if ttl == 0 {
		return Forever
	}
	return ttl.Milliseconds() + min(max(ttl, time.Minute), 24*time.Hour).Milliseconds()
}

// RetentionSettings give a changelog the [Retention] for a TTL.
func RetentionSettings(ttl time.Duration) map[string]string {
	if ttl == 0 {
		return map[string]string{"cleanup.policy": "compact"}
	}
	return map[string]string{"cleanup.policy": "compact,delete", "retention.ms": fmt.Sprint(Retention(ttl)), "retention.bytes": "-1"}
}

// Kept returns how many milliseconds a topic with these settings keeps a record.
func Kept(s cluster.Settings) int64 {
	if !strings.Contains(s.Text("cleanup.policy"), "delete") {
		return Forever
	}
	return s.Limit("retention.ms")
}

// PositionSettings are what a position topic is created with.
func PositionSettings() map[string]string { return settings(1 << 20) }

// The active segment is never compacted, so segments are small.
func settings(segmentBytes int) map[string]string {
	return map[string]string{
		"cleanup.policy":                 "compact",
		"segment.bytes":                  fmt.Sprint(segmentBytes),
		"segment.ms":                     fmt.Sprint(time.Hour.Milliseconds()),
		"delete.retention.ms":            fmt.Sprint((7 * 24 * time.Hour).Milliseconds()),
		"unclean.leader.election.enable": "false",
	}
}

// Check names a setting of an existing log that could lose state. Whether its
// retention is long enough depends on the TTL, and is left to the caller.
func Check(topic string, s cluster.Settings) error {
	wrong := func(setting, want string) error {
		return fmt.Errorf("topic %q has %s=%s, which could lose state: set it to %s", topic, setting, s.Text(setting), want)
	}
	if !strings.Contains(s.Text("cleanup.policy"), "compact") {
		return wrong("cleanup.policy", "compact")
	}
	if strings.Contains(s.Text("cleanup.policy"), "delete") && s.Limit("retention.bytes") != math.MaxInt64 {
		return wrong("retention.bytes", "-1")
	}
	if s.Text("unclean.leader.election.enable") == "true" {
		return wrong("unclean.leader.election.enable", "false")
	}
	return nil
}
