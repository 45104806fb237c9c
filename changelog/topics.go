// Package changelog defines the topics that hold the log of each state and of
// each task's position, and replays them.
//
// A changelog has one partition for each task. A record's key and value are
// those of a store's entry, and a tombstone is a delete.
package changelog

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/cluster"
)

// StateTopic names the changelog of a state.
func StateTopic(app, state string) string { return app + "-" + state + "-changelog" }

// PositionTopic names the log of the positions of the tasks that read source.
func PositionTopic(app, source string) string { return app + "-" + source + "-position" }

// StateSettings are what a state's changelog is created with.
func StateSettings() map[string]string { return settings(32 << 20) }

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

// Check names a setting of an existing changelog that could lose state.
func Check(topic string, s cluster.Settings) error {
	wrong := func(setting, want string) error {
		return fmt.Errorf("topic %q has %s=%s, which could lose state: set it to %s", topic, setting, s.Text(setting), want)
	}
	policies := strings.Split(strings.ReplaceAll(s.Text("cleanup.policy"), " ", ""), ",")
	expires := s.Limit("retention.ms") != math.MaxInt64 || s.Limit("retention.bytes") != math.MaxInt64
	if !slices.Contains(policies, "compact") || slices.Contains(policies, "delete") && expires {
		return wrong("cleanup.policy", "compact")
	}
	if s.Text("unclean.leader.election.enable") == "true" {
		return wrong("unclean.leader.election.enable", "false")
	}
	return nil
}
