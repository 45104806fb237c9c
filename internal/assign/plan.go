// Package assign places tasks on the members of a consumer group.
//
// Kafka's own cooperative assignors place each partition alone, which would
// part the co-partitioned topics of one task, and know nothing of where state is.
package assign

import (
	"maps"
	"slices"
)

// A Task is one partition number of a group of sources, named by its first topic.
type Task struct {
	Source    string `json:"source"`
	Partition int32  `json:"partition"`
}

// A Group is a set of co-partitioned topics as one member's job declares it.
type Group struct {
	Topics []string `json:"topics"`
	// States has the names of those declared or dropped and of the internal topics
	// that it writes to, and "-name" for each one dropped, so that a job which drops a
	// state outranks one that keeps it.
	States []string `json:"states"`
	// TTLs has one for each declared state. They matter only for telling whether two
	// members run the same job.
	TTLs []int64 `json:"ttls"`
}

// covers reports whether a job with g can take over from a job with other.
func (g Group) covers(other Group) bool {
	subset := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
	}
	return subset(other.Topics, g.Topics) && subset(other.States, g.States)
}

// A Member is what one instance reports when it joins.
type Member struct {
	// Groups is keyed by each group's first topic.
	Groups map[string]Group `json:"groups"`
	Copies []Copy           `json:"copies"`
	Peer   Peer             `json:"peer"`
	// Standbys is how many it wants for each task. The greatest number counts.
	Standbys int `json:"standbys"`
	// Declined are the groups whose stored tasks its job has turned out not to fit.
	Declined []string `json:"declined"`
	// Owned are the partitions that it is processing, by topic.
	Owned map[string][]int32 `json:"-"`
}

// A Peer is how the other members know one, and reach it. The address may be "".
type Peer struct {
	Instance string `json:"instance"`
	Address  string `json:"address"`
}

// A Copy is a task's state on one member.
type Copy struct {
	Task
	// Reached is the sum of its offsets in the task's changelogs.
	Reached int64 `json:"reached"`
	// Warm is set while it runs the task, or follows it closely.
	Warm bool `json:"warm,omitempty"`
}

// A Share is what one member gets.
type Share struct {
	Partitions map[string][]int32 `json:"-"`
	// Rejoin is set when the member is giving up a task. Its next owner gets the
	// task only in the rebalance that the member then starts.
	Rejoin bool `json:"rejoin"`
	// Standbys are the tasks that it is to follow.
	Standbys []Task `json:"standbys"`
	// Awaited are those of them that hold up a move. It starts a rebalance when they are warm.
	Awaited []Task `json:"awaited"`
}

type topicPartition struct {
	topic     string
	partition int32
}

// Plan returns each member's share, given each topic's number of partitions.
//
// Each task has a home, chosen so that the members that can run its group get
// numbers that differ by one at most. Until its home has a warm copy, it runs
// wherever the best copy is. No partition is given to one member while another
// still owns it.
func Plan(members []Member, partitions map[string]int32) []Share {
	shares := make([]Share, len(members))
	owners := map[topicPartition][]int{}
	sources, standbys := map[string]bool{}, 0
	for m, member := range members {
		shares[m].Partitions = map[string][]int32{}
		for topic, owned := range member.Owned {
			for _, p := range owned {
				owners[topicPartition{topic, p}] = append(owners[topicPartition{topic, p}], m)
			}
		}
		for source := range member.Groups {
			sources[source] = true
		}
		standbys = max(standbys, member.Standbys)
	}

	load := make([]int, len(members))
	claimed := map[topicPartition]bool{}
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		g := newPlacement(members, source, partitions[source])
		if len(g.able) == 0 {
			continue
		}
		g.chooseHomes(load)
		g.chooseStandbys(standbys)
		for p, t := range g.tasks {
			runner, id := t.runner(), Task{source, int32(p)}
			topics := members[runner].Groups[source].Topics
			// Jobs that group their topics differently may both want it.
			if slices.ContainsFunc(topics, func(topic string) bool { return claimed[topicPartition{topic, id.Partition}] }) {
				continue
			}
			free := true
			for _, topic := range topics {
				tp := topicPartition{topic, id.Partition}
				claimed[tp] = true
				for _, owner := range owners[tp] {
					if owner != runner {
						free, shares[owner].Rejoin = false, true
					}
				}
			}
			followers, awaited := t.followers(runner, g.able)
			if free {
				for _, topic := range topics {
					shares[runner].Partitions[topic] = append(shares[runner].Partitions[topic], id.Partition)
				}
			} else {
				followers = append(followers, runner)
			}
			for _, m := range followers {
				shares[m].Standbys = append(shares[m].Standbys, id)
			}
			for _, m := range awaited {
				shares[m].Awaited = append(shares[m].Awaited, id)
			}
		}
	}
	return shares
}
