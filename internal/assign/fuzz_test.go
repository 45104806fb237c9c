package assign

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Whatever another member says of itself, no task has two owners, and every assignment can be read.
func FuzzMemberMetadata(f *testing.F) {
	own := &Balancer{Groups: map[string]Group{"in": {Topics: []string{"in"}, States: []string{"s"}}}, Standbys: 1, Report: func() Member {
		return Member{Peer: Peer{"a", "127.0.0.1:1"}, Copies: []Copy{{Task{"in", 1}, 5, true}}}
	}}
	f.Add(own.JoinGroupMetadata([]string{"in"}, map[string][]int32{"in": {0, 1}}, 1))
	for _, member := range []string{
		`{"groups":{"in":{"topics":["in"],"states":["s"]}},"standbys":-1,"copies":[{"source":"in","partition":-1},{"source":"in","partition":9,"warm":true}]}`,
		`{"groups":{"in":{},"gone":{"topics":["in","other"]}},"standbys":999999999999,"declined":["in"]}`,
	} {
		f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, UserData: []byte(member), OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "in", Partitions: []int32{-1, 2, 7}}}}).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = own.ParseSyncAssignment(data) // which must not panic
		balancer, _, err := own.MemberBalancer([]kmsg.JoinGroupResponseMember{
			{MemberID: "a", ProtocolMetadata: own.JoinGroupMetadata([]string{"in"}, nil, 1)}, {MemberID: "b", ProtocolMetadata: data},
		})
		if err != nil {
			return
		}
		owned := map[int32]bool{}
		for _, assignment := range balancer.(*round).Balance(map[string]int32{"in": 3}).IntoSyncAssignment() {
			assigned, err := own.ParseSyncAssignment(assignment.MemberAssignment)
			if err != nil {
				t.Fatal(err)
			}
			for _, p := range assigned["in"] {
				if owned[p] || p < 0 || p >= 3 {
					t.Fatalf("partition %d is given twice, or does not exist", p)
				}
				owned[p] = true
			}
		}
	})
}
