package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebalance plays rounds as a group does, until no member has to rejoin. It fails
// if a partition is ever given to one member while another has it, or if a task
// is split.
func rebalance(t *testing.T, members []Member, partitions map[string]int32) (rounds int) {
	t.Helper()
	for again := true; again; rounds++ {
		if rounds == 5 {
			t.Fatal("the group does not settle")
		}
		again = false
		shares := Plan(members, partitions)
		for m, share := range shares {
			for topic, given := range share.Partitions {
				for other := range members {
					taken := slices.Concat(members[other].Owned[topic], shares[other].Partitions[topic])
					if other != m && slices.ContainsFunc(given, func(p int32) bool { return slices.Contains(taken, p) }) {
						t.Fatalf("members %d and %d share a partition of %s", m, other, topic)
					}
				}
			}
			for source, group := range members[m].Groups {
				for _, topic := range group.Topics {
					if !slices.Equal(share.Partitions[topic], share.Partitions[source]) {
						t.Fatalf("member %d has split tasks: %v", m, share.Partitions)
					}
				}
			}
			again = again || share.Rejoin
		}
		for m := range members {
			members[m].Owned = shares[m].Partitions
		}
	}
	return rounds
}

func TestRandomJoinsAndLeaves(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			job, partitions := map[string]Group{}, map[string]int32{}
			for _, source := range []string{"a", "b", "c"}[:1+random.IntN(3)] {
				job[source] = Group{Topics: []string{source, source + "2"}[:1+random.IntN(2)]}
				partitions[source] = 1 + random.Int32N(20)
			}
			var members []Member
			for range 12 {
				i := random.IntN(len(members) + 1)
				if len(members) > 1 && random.IntN(3) == 0 {
					members = slices.Delete(members, i%len(members), i%len(members)+1)
				} else {
					members = slices.Insert(members, i, Member{Groups: job})
				}
				before := slices.Clone(members)
				if rounds := rebalance(t, members, partitions); rounds > 2 {
					t.Fatalf("it took %d rounds", rounds)
				}

				loads := make([]int, len(members))
				for source, n := range partitions {
					var counts []int
					total := 0
					for m, member := range members {
						now, was := member.Owned[source], before[m].Owned[source]
						counts, total, loads[m] = append(counts, len(now)), total+len(now), loads[m]+len(now)
						kept := slices.DeleteFunc(slices.Clone(was), func(p int32) bool { return !slices.Contains(now, p) })
						if len(kept) != min(len(now), len(was)) {
							t.Fatalf("member %d swapped tasks for no gain: %v, then %v", m, was, now)
						}
					}
					if total != int(n) || slices.Max(counts)-slices.Min(counts) > 1 {
						t.Fatalf("the %d tasks of %s are placed as %v", n, source, counts)
					}
				}
				if slices.Max(loads)-slices.Min(loads) > 1 {
					t.Fatalf("the loads are %v", loads)
				}
				for m, share := range Plan(members, partitions) {
					if !reflect.DeepEqual(share.Partitions, members[m].Owned) {
						t.Fatal("a rebalance with no change moved a task")
					}
				}
			}
		})
	}
}

func TestTasksGoToTheirCopies(t *testing.T) {
	job := map[string]Group{"a": {Topics: []string{"a"}}}
	cold := func(p int32) Copy { return Copy{Task: Task{"a", p}, Reached: 1e6} }
	members := []Member{{Groups: job, Copies: []Copy{cold(2), cold(99)}}, {Groups: job, Copies: []Copy{cold(0), cold(1)}}}
	rebalance(t, members, map[string]int32{"a": 3})
	if !slices.Equal(members[0].Owned["a"], []int32{2}) {
		t.Errorf("placed as %v and %v", members[0].Owned, members[1].Owned)
	}
}

func TestNoTaskGoesToAMemberThatLacksAState(t *testing.T) {
	job := func(states ...string) map[string]Group {
		return map[string]Group{"a": {Topics: []string{"a"}, States: states}}
	}
	members := []Member{{Groups: job("x"), Owned: map[string][]int32{"a": {0, 1, 2, 3}}}, {Groups: job("x", "y")}}
	rebalance(t, members, map[string]int32{"a": 4})
	if len(members[0].Owned["a"]) != 2 || len(members[1].Owned["a"]) != 2 {
		t.Errorf("the old member did not keep its share: %v and %v", members[0].Owned, members[1].Owned)
	}
	members[0].Owned = nil
	rebalance(t, members, map[string]int32{"a": 4})
	if len(members[0].Owned) > 0 || len(members[1].Owned["a"]) != 4 {
		t.Errorf("the old member was given tasks: %v and %v", members[0].Owned, members[1].Owned)
	}
}

func TestJobsThatGroupTheirTopicsDifferentlySettle(t *testing.T) {
	apart := map[string]Group{"a": {Topics: []string{"a"}}, "b": {Topics: []string{"b"}}}
	members := []Member{{Groups: apart, Owned: map[string][]int32{"a": {0, 1}, "b": {0, 1}}}, {Groups: map[string]Group{"a": {Topics: []string{"a", "b"}}}}}
	rebalance(t, members, map[string]int32{"a": 2, "b": 2})
	if len(members[0].Owned["b"]) != 1 || len(members[1].Owned["b"]) != 1 {
		t.Errorf("placed as %v and %v", members[0].Owned, members[1].Owned)
	}
}

func TestATaskClaimedTwiceIsTakenFromBoth(t *testing.T) {
	job, owned := map[string]Group{"a": {Topics: []string{"a"}}}, map[string][]int32{"a": {0}}
	shares := Plan([]Member{{Groups: job, Owned: owned}, {Groups: job, Owned: owned}}, map[string]int32{"a": 1})
	if len(shares[0].Partitions)+len(shares[1].Partitions) > 0 || !shares[1].Rejoin {
		t.Errorf("got %+v", shares)
	}
}

func TestAnAssignmentMadeForAnotherJobIsStale(t *testing.T) {
	balancer := func(states ...string) *Balancer {
		return &Balancer{Groups: map[string]Group{"a": {Topics: []string{"a"}, States: states}}, Report: func() Member { return Member{} }}
	}
	b := balancer("x")
	round, _, err := b.MemberBalancer([]kmsg.JoinGroupResponseMember{{MemberID: "m", ProtocolMetadata: b.JoinGroupMetadata([]string{"a"}, nil, -1)}})
	if err != nil {
		t.Fatal(err)
	}
	assignment := round.Balance(map[string]int32{"a": 2}).IntoSyncAssignment()[0].MemberAssignment
	for b, stale := range map[*Balancer]bool{b: false, balancer("x", "y"): true} {
		got, err := b.ParseSyncAssignment(assignment)
		if err != nil || !slices.Equal(got["a"], []int32{0, 1}) || b.Verdict().Rejoin != stale {
			t.Errorf("job %v: got %v, %v, stale %v", b.Groups, got, err, b.Verdict().Rejoin)
		}
	}
}

func TestARunOfGenerationsEndsAtOneThatWasMissed(t *testing.T) {
	var b Balancer
	for _, step := range []struct{ joined, since int32 }{{-1, -1}, {4, 4}, {4, 4}, {5, 4}, {6, 4}, {8, 8}, {9, 8}, {1, 1}} {
		if since := b.Joined(step.joined); since != step.since {
			t.Errorf("at generation %d, the run is from %d, not %d", step.joined, since, step.since)
		}
	}
}
