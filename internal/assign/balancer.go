package assign

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Balancer carries [Plan] over Kafka's classic group protocol. A member's
// user data is its [Member] as JSON; an assignment's is the fingerprint of the
// job that it was made for, or nothing if the member is to rejoin.
type Balancer struct {
	// Groups is this member's job.
	Groups map[string]Group
	// Copies lists the tasks on this member's disk.
	Copies func() []Task

	stale atomic.Bool
}

// Stale reports whether the last assignment calls for another rebalance. A
// static member that restarts is handed its old assignment with no rebalance,
// even if its job has changed or it died while giving up a task.
func (b *Balancer) Stale() bool { return b.stale.Load() }

func fingerprint(groups map[string]Group) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", groups))
	return sum[:8]
}

// ProtocolName implements kgo.GroupBalancer.
func (*Balancer) ProtocolName() string { return "weir-1" }

// IsCooperative implements kgo.GroupBalancer.
func (*Balancer) IsCooperative() bool { return true }

// JoinGroupMetadata implements kgo.GroupBalancer.
func (b *Balancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	meta := kmsg.NewConsumerMemberMetadata()
	meta.Version, meta.Topics, meta.Generation = 3, topics, generation
	for _, topic := range slices.Sorted(maps.Keys(owned)) {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: owned[topic]})
	}
	meta.UserData, _ = json.Marshal(Member{Groups: b.Groups, Copies: b.Copies()}) // strings and integers always encode
	return meta.AppendTo(nil)
}

// ParseSyncAssignment implements kgo.GroupBalancer.
func (b *Balancer) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil {
		return nil, fmt.Errorf("reading the assignment: %w", err)
	}
	b.stale.Store(!bytes.Equal(assignment.UserData, fingerprint(b.Groups)))
	assigned := map[string][]int32{}
	for _, t := range assignment.Topics {
		assigned[t.Topic] = t.Partitions
	}
	return assigned, nil
}

// MemberBalancer implements kgo.GroupBalancer.
func (*Balancer) MemberBalancer(joined []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	r := &round{members: make([]Member, len(joined))}
	topics := map[string]struct{}{}
	for i, j := range joined {
		var meta kmsg.ConsumerMemberMetadata
		err := meta.ReadFrom(j.ProtocolMetadata)
		if err == nil {
			err = json.Unmarshal(meta.UserData, &r.members[i])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading the metadata of member %s: %w", j.MemberID, err)
		}
		r.members[i].Owned = map[string][]int32{}
		for _, owned := range meta.OwnedPartitions {
			r.members[i].Owned[owned.Topic] = owned.Partitions
		}
		for source := range r.members[i].Groups {
			topics[source] = struct{}{}
		}
		r.assignments = append(r.assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: j.MemberID})
	}
	return r, topics, nil
}

// A round is one rebalance, as its leader sees it.
type round struct {
	members     []Member
	assignments []kmsg.SyncGroupRequestGroupAssignment
}

func (r *round) Balance(partitions map[string]int32) kgo.IntoSyncAssignment {
	for i, share := range Plan(r.members, partitions) {
		var assignment kmsg.ConsumerMemberAssignment
		for _, topic := range slices.Sorted(maps.Keys(share.Partitions)) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: share.Partitions[topic]})
		}
		if !share.Rejoin {
			assignment.UserData = fingerprint(r.members[i].Groups)
		}
		r.assignments[i].MemberAssignment = assignment.AppendTo(nil)
	}
	return r
}

func (r *round) IntoSyncAssignment() []kmsg.SyncGroupRequestGroupAssignment { return r.assignments }
