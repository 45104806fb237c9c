// Package assign places tasks on the members of a consumer group.
//
// Kafka's own cooperative assignors place each partition alone, which would
// part the co-partitioned topics of one task.
package assign

import (
	"cmp"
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
	// States has the names of those declared or dropped, and then "-name" for each
	// one dropped, so that a job which drops a state outranks one that keeps it.
	States []string `json:"states"`
	// TTLs matter only for telling whether two members run the same job.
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
	// Copies are the tasks that it has on its disk.
	Copies []Task `json:"copies"`
	// Declined are the groups whose stored tasks its job has turned out not to fit.
	Declined []string `json:"declined"`
	// Owned are the partitions that it is processing, by topic.
	Owned map[string][]int32 `json:"-"`
}

// A Share is what one member gets.
type Share struct {
	Partitions map[string][]int32
	// Rejoin is set when the member is giving up a task. Its next owner gets the
	// task only in the rebalance that the member then starts.
	Rejoin bool
}

type topicPartition struct {
	topic     string
	partition int32
}

// Plan returns each member's share, given each topic's number of partitions.
//
// The members that can run a group get numbers of its tasks that differ by one at
// most. Within that, a task stays with its owner, or else goes to a member that
// has a copy. No partition is given to one member while another still owns it.
func Plan(members []Member, partitions map[string]int32) []Share {
	shares := make([]Share, len(members))
	owners := map[topicPartition][]int{}
	sources := map[string]bool{}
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
	}

	load := make([]int, len(members))
	granted := map[topicPartition]bool{}
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		for p, m := range place(members, source, partitions[source], load) {
			topics, free := members[m].Groups[source].Topics, true
			for _, topic := range topics {
				tp := topicPartition{topic, int32(p)}
				// Jobs that group their topics differently may both want it.
				free = free && !granted[tp]
				for _, owner := range owners[tp] {
					if owner != m {
						free, shares[owner].Rejoin = false, !granted[tp] || shares[owner].Rejoin
					}
				}
			}
			if !free {
				continue
			}
			for _, topic := range topics {
				granted[topicPartition{topic, int32(p)}] = true
				shares[m].Partitions[topic] = append(shares[m].Partitions[topic], int32(p))
			}
		}
	}
	return shares
}

// place returns the member that each task of one group should end up on, and
// adds them to load.
func place(members []Member, source string, tasks int32, load []int) []int {
	able := eligible(members, source)
	if len(able) == 0 {
		return nil
	}
	owned, copies := make([][]int32, len(members)), make([][]int32, len(members))
	for _, m := range able {
		owned[m] = members[m].Owned[source]
		for _, t := range members[m].Copies {
			if t.Source == source && t.Partition < tasks {
				copies[m] = append(copies[m], t.Partition)
			}
		}
	}

	// The tasks left over by an even split go to the least loaded members, and
	// among those to the ones that have them already.
	slices.SortStableFunc(able, func(a, b int) int {
		return cmp.Or(load[a]-load[b], len(owned[b])-len(owned[a]), len(copies[b])-len(copies[a]))
	})
	room := make([]int, len(members))
	for rank, m := range able {
		room[m] = (int(tasks) + len(able) - 1 - rank) / len(able)
		load[m] += room[m]
	}

	placed := slices.Repeat([]int{-1}, int(tasks))
	take := func(m int, p int32) {
		if p >= 0 && p < tasks && placed[p] < 0 && room[m] > 0 {
			placed[p] = m
			room[m]--
		}
	}
	for _, preferred := range [][][]int32{owned, copies} {
		for _, m := range able {
			for _, p := range preferred[m] {
				take(m, p)
			}
		}
	}
	var next int32
	for _, m := range able {
		for ; room[m] > 0; next++ {
			take(m, next)
		}
	}
	return placed
}

// eligible lists the members whose job has the group, less those that lack a
// state or topic which an upgraded member has: its tasks would stop them.
func eligible(members []Member, source string) []int {
	var able []int
	for m, member := range members {
		mine, ok := member.Groups[source]
		if ok && !slices.Contains(member.Declined, source) && !slices.ContainsFunc(members, func(other Member) bool {
			theirs := other.Groups[source]
			return theirs.covers(mine) && !mine.covers(theirs)
		}) {
			able = append(able, m)
		}
	}
	return able
}
