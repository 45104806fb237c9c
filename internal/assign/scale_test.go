package assign

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// BenchmarkBalancer times a leader's part in a rebalance of 1,000 partitions and 100 instances, with
// one standby: from the members' metadata to their assignments. The group's coordinator stores both
// in one record, so their bytes are reported too.
func BenchmarkBalancer(b *testing.B) {
	const n = 100
	b.Run("first start", func(b *testing.B) { newInstances(n).measure(b) })
	b.Run("no change", func(b *testing.B) { newInstances(n).settle(b).measure(b) })
	b.Run("one joins", func(b *testing.B) {
		append(newInstances(n-1).settle(b), newInstances(n)[n-1]).measure(b)
	})
	b.Run("one leaves", func(b *testing.B) { newInstances(n + 1).settle(b)[1:].measure(b) })
}

const wideTopic, widePartitions = "orders", 1000

type instances []Member

func newInstances(n int) (all instances) {
	for i := range n {
		all = append(all, Member{Peer: Peer{Instance: fmt.Sprint("orders-weir-", i), Address: fmt.Sprintf("10.0.0.%d:8080", 100+i)}})
	}
	return all
}

func (all instances) join() (joined []kmsg.JoinGroupResponseMember) {
	job := map[string]Group{wideTopic: {Topics: []string{wideTopic}, States: []string{"totals"}, TTLs: []int64{0}}}
	for _, m := range all {
		balancer := Balancer{Groups: job, Standbys: 1, Report: func() Member { return m }}
		metadata := balancer.JoinGroupMetadata([]string{wideTopic}, m.Owned, 1)
		joined = append(joined, kmsg.JoinGroupResponseMember{MemberID: m.Peer.Instance, ProtocolMetadata: metadata})
	}
	return joined
}

func lead(b *testing.B, joined []kmsg.JoinGroupResponseMember) []kmsg.SyncGroupRequestGroupAssignment {
	leader, _, err := new(Balancer).MemberBalancer(joined)
	if err != nil {
		b.Fatal(err)
	}
	return leader.(*round).Balance(map[string]int32{wideTopic: widePartitions}).IntoSyncAssignment()
}

// settle gives each member its tasks, and warm copies of those and of its standbys.
func (all instances) settle(b *testing.B) instances {
	for i, assignment := range lead(b, all.join()) {
		var balancer Balancer
		owned, err := balancer.ParseSyncAssignment(assignment.MemberAssignment)
		if err != nil {
			b.Fatal(err)
		}
		all[i].Owned = owned
		tasks := slices.Clone(balancer.Verdict().Standbys)
		for _, partition := range owned[wideTopic] {
			tasks = append(tasks, Task{wideTopic, partition})
		}
		for _, task := range tasks {
			all[i].Copies = append(all[i].Copies, Copy{Task: task, Reached: 1e9, Warm: true})
		}
	}
	return all
}

func (all instances) measure(b *testing.B) {
	joined := all.join()
	var assignments []kmsg.SyncGroupRequestGroupAssignment
	for b.Loop() {
		assignments = lead(b, joined)
	}
	var in, out int
	for i := range joined {
		in, out = in+len(joined[i].ProtocolMetadata), out+len(assignments[i].MemberAssignment)
	}
	b.ReportMetric(float64(in), "metadata-bytes")
	b.ReportMetric(float64(out), "assignment-bytes")
}
