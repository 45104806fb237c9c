package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// A fleet plays a group whose tasks have much state, so that copies take time to warm up.
type fleet struct {
	t          *testing.T
	random     *rand.Rand
	partitions map[string]int32
	members    []Member
	shares     []Share
}

const logEnd = 1_000_000

func (m *Member) held(id Task) *Copy {
	i := slices.IndexFunc(m.Copies, func(c Copy) bool { return c.Task == id })
	if i < 0 {
		i, m.Copies = len(m.Copies), append(m.Copies, Copy{Task: id})
	}
	return &m.Copies[i]
}

func (s Share) runs(id Task) bool { return slices.Contains(s.Partitions[id.Source], id.Partition) }

func (f *fleet) tasks() (all []Task) {
	for source, n := range f.partitions {
		for p := range n {
			all = append(all, Task{source, p})
		}
	}
	return all
}

// round is one rebalance. It fails if a task is given to a cold copy while there is a
// warm one, or if a task loses warm copies that it is still to have.
func (f *fleet) round() {
	f.shares = Plan(f.members, f.partitions)
	for _, id := range f.tasks() {
		var before, after, runners int
		runsCold := false
		for m, share := range f.shares {
			c, follows := f.members[m].held(id), slices.Contains(share.Standbys, id)
			if share.runs(id) {
				runners, runsCold = runners+1, c.Reached < logEnd-nearly
			}
			if follows && share.runs(id) {
				f.t.Fatalf("member %d both runs and follows %v", m, id)
			}
			if c.Warm {
				before++
			}
			if c.Warm = c.Warm && (follows || share.runs(id)); c.Reached == logEnd && (follows || share.runs(id)) {
				after++
			}
		}
		if runners > 1 || runsCold && before > 0 {
			f.t.Fatalf("%v has %d runners; cold: %v, with %d warm copies", id, runners, runsCold, before)
		}
		if runners == 1 && after < min(before, 1+f.members[0].Standbys) {
			f.t.Fatalf("%v went from %d warm copies to %d", id, before, after)
		}
	}
	for m := range f.members {
		f.members[m].Owned = f.shares[m].Partitions
	}
}

// pass lets time go by: some of the copies in use catch up, or all, and the others fall behind.
func (f *fleet) pass(all bool) {
	for m, share := range f.shares {
		for _, id := range f.tasks() {
			switch c := f.members[m].held(id); {
			case !share.runs(id) && !slices.Contains(share.Standbys, id):
				c.Reached = max(0, c.Reached-100*nearly)
			case all || c.Warm || f.random.IntN(2) == 0:
				c.Reached, c.Warm = logEnd, true
			default:
				c.Reached = (c.Reached + logEnd/2) / 2
			}
		}
		f.members[m].Copies = slices.DeleteFunc(f.members[m].Copies, func(c Copy) bool { return c.Reached == 0 })
	}
}

// settle plays the rebalances that members would ask for, and returns how many times
// it had to wait for copies.
func (f *fleet) settle() (waits int) {
	for rounds := 0; ; rounds++ {
		if rounds > 20 {
			f.t.Fatal("the group does not settle")
		}
		for m := range f.members {
			f.members[m].Copies = slices.DeleteFunc(f.members[m].Copies, func(c Copy) bool { return c.Reached == 0 })
		}
		if f.round(); slices.ContainsFunc(f.shares, func(s Share) bool { return s.Rejoin }) {
			continue
		}
		if !slices.ContainsFunc(f.shares, func(s Share) bool { return len(s.Awaited) > 0 }) {
			f.pass(true)
			return waits
		}
		f.pass(waits > 0)
		waits++
	}
}

func TestTasksMoveOnlyToWarmCopies(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 1)), partitions: map[string]int32{}}
			job, standbys := map[string]Group{}, f.random.IntN(3)
			for _, source := range []string{"a", "b"}[:1+f.random.IntN(2)] {
				job[source] = Group{Topics: []string{source}, States: []string{source}, TTLs: []int64{0}}
				f.partitions[source] = 1 + f.random.Int32N(16)
			}
			for range 10 {
				switch i := f.random.IntN(len(f.members) + 1); {
				case len(f.members) > 1 && f.random.IntN(3) == 0:
					f.members = slices.Delete(f.members, i%len(f.members), i%len(f.members)+1)
				case len(f.members) > 1 && f.random.IntN(4) == 0:
					f.members[i%len(f.members)].Copies = nil // it has lost its disk
				default:
					f.members = slices.Insert(f.members, i, Member{Groups: job, Standbys: standbys})
				}
				if waits := f.settle(); waits > 4 {
					t.Fatalf("it waited for copies %d times", waits)
				}
				f.checkSettled(min(standbys, len(f.members)-1))
			}
		})
	}
}

func (f *fleet) checkSettled(standbys int) {
	for source, n := range f.partitions {
		var running []int
		for _, share := range f.shares {
			running = append(running, len(share.Partitions[source]))
		}
		if slices.Max(running)-slices.Min(running) > 1 {
			f.t.Fatalf("the %d tasks of %s are placed as %v", n, source, running)
		}
	}
	for _, id := range f.tasks() {
		followers := slices.DeleteFunc(slices.Clone(f.shares), func(s Share) bool { return !slices.Contains(s.Standbys, id) })
		if len(followers) != standbys || !slices.ContainsFunc(f.shares, func(s Share) bool { return s.runs(id) }) {
			f.t.Fatalf("%v has %d standbys, or no runner", id, len(followers))
		}
	}
	for m, share := range Plan(f.members, f.partitions) {
		if !reflect.DeepEqual(share.Partitions, f.shares[m].Partitions) {
			f.t.Fatal("a rebalance with no change moved a task")
		}
	}
}

func TestStandbysAreSpreadEvenly(t *testing.T) {
	job := map[string]Group{"a": {Topics: []string{"a"}, TTLs: []int64{0}}}
	f := &fleet{t: t, random: rand.New(rand.NewPCG(1, 1)), partitions: map[string]int32{"a": 24}}
	for n := 1; n <= 4; n++ {
		f.members = append(f.members, Member{Groups: job, Standbys: 1})
		f.settle()
		for _, share := range f.shares {
			if n > 1 && len(share.Standbys) != 24/n {
				t.Errorf("one of %d members has %d standbys", n, len(share.Standbys))
			}
		}
	}
}

func TestARestartedMemberTakesBackTasksThatAreStillRestoring(t *testing.T) {
	job := map[string]Group{"a": {Topics: []string{"a"}, TTLs: []int64{0}}}
	members := []Member{
		{Groups: job, Owned: map[string][]int32{"a": {0, 1}}, Copies: []Copy{{Task{"a", 0}, logEnd / 10, false}, {Task{"a", 1}, logEnd, true}}},
		{Groups: job, Copies: []Copy{{Task{"a", 0}, logEnd, false}}},
	}
	rebalance(t, members, map[string]int32{"a": 2})
	if !slices.Equal(members[1].Owned["a"], []int32{0}) {
		t.Errorf("placed as %v and %v", members[0].Owned, members[1].Owned)
	}
}
