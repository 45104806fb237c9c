package assign

import (
	"cmp"
	"slices"
)

// A placement is the tasks of one group. Members go by their index.
type placement struct {
	members int
	// able are the members that may be given tasks. outranked ones lack a state or
	// topic that an upgraded member has, so they can only keep what they own.
	able, outranked []int
	stateful        bool
	tasks           []*task
}

type task struct {
	owner, home int // or nobody
	// copies are those of the able members and the owner, best first.
	copies   []holding
	standbys []int
}

const nobody = -1

type holding struct {
	member int
	Copy
}

// nearly is how many offsets a copy may be behind the best one, and not be worth
// warming up.
const nearly = 1000

func newPlacement(members []Member, source string, tasks int32) *placement {
	g := &placement{members: len(members)}
	for range tasks {
		g.tasks = append(g.tasks, &task{owner: nobody, home: nobody})
	}
	for m, member := range members {
		mine, ok := member.Groups[source]
		if !ok || slices.Contains(member.Declined, source) {
			continue
		}
		able := !slices.ContainsFunc(members, func(other Member) bool {
			theirs := other.Groups[source]
			return theirs.covers(mine) && !mine.covers(theirs)
		})
		if able {
			g.able, g.stateful = append(g.able, m), g.stateful || len(mine.TTLs) > 0
		} else {
			g.outranked = append(g.outranked, m)
		}
		for _, p := range member.Owned[source] {
			if p >= 0 && p < tasks && g.tasks[p].owner == nobody {
				g.tasks[p].owner = m
			}
		}
		for _, c := range member.Copies {
			if c.Source == source && c.Partition >= 0 && c.Partition < tasks && (able || g.tasks[c.Partition].owner == m) {
				g.tasks[c.Partition].copies = append(g.tasks[c.Partition].copies, holding{m, c})
			}
		}
	}
	for _, t := range g.tasks {
		slices.SortStableFunc(t.copies, func(a, b holding) int { return cmp.Or(first(a.Warm, b.Warm), cmp.Compare(b.Reached, a.Reached)) })
	}
	return g
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (t *task) copyOn(member int) Copy {
	for _, h := range t.copies {
		if h.member == member {
			return h.Copy
		}
	}
	return Copy{}
}

// ready reports whether the task would start on a member as soon as anywhere.
func (t *task) ready(member int) bool {
	c := t.copyOn(member)
	return c.Warm || len(t.copies) == 0 || t.copies[0].Reached-c.Reached <= nearly
}

// rooms returns how many tasks each member is to be the home of, and how many it owns.
func (g *placement) rooms(load []int) (room, owned []int) {
	room, owned = make([]int, g.members), make([]int, g.members)
	copies := make([]int, g.members)
	for _, t := range g.tasks {
		if t.owner != nobody {
			owned[t.owner]++
		}
		for _, h := range t.copies {
			copies[h.member]++
		}
	}
	rest, all := len(g.tasks), len(g.able)+len(g.outranked)
	for _, m := range g.outranked {
		room[m] = min(owned[m], (len(g.tasks)+all-1)/all)
		rest -= room[m]
	}
	// The tasks left over by an even split go to the least loaded members, and
	// among those to the ones that have them already.
	ranked := slices.SortedStableFunc(slices.Values(g.able), func(a, b int) int {
		return cmp.Or(load[a]-load[b], owned[b]-owned[a], copies[b]-copies[a])
	})
	for rank, m := range ranked {
		room[m] = (rest + len(ranked) - 1 - rank) / len(ranked)
	}
	return room, owned
}

// chooseHomes moves as few tasks as it can, and those to where their copies are.
// It adds them to load.
func (g *placement) chooseHomes(load []int) {
	room, owned := g.rooms(load)
	// spare is how many tasks a member must gain or, if negative, lose.
	spare := make([]int, g.members)
	for m := range spare {
		spare[m], load[m] = room[m]-owned[m], load[m]+room[m]
	}
	move := func(t *task, to int) {
		if t.home == nobody && spare[to] > 0 && (t.owner == nobody || spare[t.owner] < 0) {
			if t.home, spare[to] = to, spare[to]-1; t.owner != nobody {
				spare[t.owner]++
			}
		}
	}
	type offer struct {
		*task
		holding
	}
	var offers []offer
	for _, t := range g.tasks {
		for _, h := range t.copies {
			offers = append(offers, offer{t, h})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int {
		return cmp.Or(first(a.Warm, b.Warm), first(a.owner == nobody, b.owner == nobody), cmp.Compare(a.copies[0].Reached-a.Reached, b.copies[0].Reached-b.Reached))
	})
	for _, o := range offers {
		move(o.task, o.member)
	}
	for _, t := range g.tasks {
		for _, m := range g.able {
			move(t, m)
		}
		if t.home == nobody {
			t.home = t.owner
		}
	}
}

// runner returns where the task is to run for now.
func (t *task) runner() int {
	switch {
	case t.ready(t.home):
		return t.home
	case t.owner != nobody && t.ready(t.owner):
		return t.owner
	}
	// Between two copies that both have far to go, a move would only lose time.
	if own := t.copyOn(t.owner); t.owner != nobody && !t.copies[0].Warm && own.Reached >= t.copies[0].Reached/2 {
		return t.owner
	}
	return t.copies[0].member
}

// chooseStandbys gives each task n, apart from its home. They stay where they are,
// unless that leaves one member with two more than another.
func (g *placement) chooseStandbys(n int) {
	if !g.stateful {
		return
	}
	load := make([]int, g.members)
	open := func(t *task, m int) bool { return m != t.home && !slices.Contains(t.standbys, m) }
	add := func(t *task, m int) {
		if len(t.standbys) < n && open(t, m) {
			t.standbys, load[m] = append(t.standbys, m), load[m]+1
		}
	}
	holders := func(t *task) (members []int) {
		for _, h := range t.copies {
			if slices.Contains(g.able, h.member) {
				members = append(members, h.member)
			}
		}
		return members
	}
	byLoad := func(members []int) []int {
		return slices.SortedStableFunc(slices.Values(members), func(a, b int) int { return load[a] - load[b] })
	}
	for _, candidates := range []func(*task) []int{holders, func(*task) []int { return byLoad(g.able) }} {
		for _, t := range g.tasks {
			if len(t.standbys) < n {
				for _, m := range candidates(t) {
					add(t, m)
				}
			}
		}
	}
	// The first pass finishes the moves that an earlier plan began.
	for _, candidates := range []func(*task) []int{holders, func(*task) []int { return g.able }} {
		for _, t := range g.tasks {
			for i := range t.standbys {
				for _, to := range candidates(t) {
					if from := t.standbys[i]; load[from] > load[to]+1 && open(t, to) {
						t.standbys[i], load[from], load[to] = to, load[from]-1, load[to]+1
					}
				}
			}
		}
	}
}

// followers returns the members that are to follow the task, and those of them whose
// catching up would change the plan.
func (t *task) followers(runner int, able []int) (all, awaited []int) {
	var cold []int
	for _, m := range append([]int{t.home}, t.standbys...) {
		if all = append(all, m); !t.ready(m) {
			cold = append(cold, m)
		}
	}
	// For each of those, a copy that is no longer wanted stays until that one is warm.
	spares := []int{runner}
	for _, h := range t.copies {
		if t.ready(h.member) && slices.Contains(able, h.member) {
			spares = append(spares, h.member)
		}
	}
	for _, m := range spares {
		if len(cold) > 0 && !slices.Contains(all, m) {
			all, awaited, cold = append(all, m), append(awaited, cold[0]), cold[1:]
		}
	}
	if runner != t.home && len(awaited) == 0 {
		awaited = []int{t.home}
	}
	return slices.DeleteFunc(all, func(m int) bool { return m == runner }), awaited
}
