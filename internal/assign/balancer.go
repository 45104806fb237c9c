package assign

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Balancer carries [Plan] over Kafka's classic group protocol. A member's user
// data is its [Member] as JSON, and an assignment's is a verdict.
type Balancer struct {
	// Groups is this member's job.
	Groups map[string]Group
	// Report returns the rest of what it has to say of itself.
	Report func() Member

	verdict atomic.Pointer[verdict]
}

type verdict struct {
	// Job is the fingerprint of the job that the assignment was made for.
	Job     string `json:"job"`
	Rejoin  bool   `json:"rejoin"`
	Uniform bool   `json:"uniform"`
}

// Stale reports whether the last assignment calls for another rebalance. A
// static member that restarts is handed its old assignment with no rebalance,
// even if its job has changed or it died while giving up a task.
func (b *Balancer) Stale() bool {
	v := b.verdict.Load()
	return v.Rejoin || v.Job != fingerprint(b.Groups)
}

// Uniform reports whether every member runs this one's job, as of the last assignment.
func (b *Balancer) Uniform() bool { return b.verdict.Load().Uniform && !b.Stale() }

func fingerprint(groups map[string]Group) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(encode(groups)))
}

func encode[T any](v T) []byte {
	data, _ := json.Marshal(v) // strings and integers always encode
	return data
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
	member := b.Report()
	member.Groups = b.Groups
	meta.UserData = encode(member)
	return meta.AppendTo(nil)
}

// ParseSyncAssignment implements kgo.GroupBalancer.
func (b *Balancer) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil {
		return nil, fmt.Errorf("reading the assignment: %w", err)
	}
	v := new(verdict)
	if json.Unmarshal(assignment.UserData, v) != nil {
		v.Rejoin = true // the leader left this member out
	}
	b.verdict.Store(v)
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
	jobs, uniform := make([]string, len(r.members)), true
	for i, member := range r.members {
		jobs[i] = fingerprint(member.Groups)
		uniform = uniform && jobs[i] == jobs[0]
	}
	for i, share := range Plan(r.members, partitions) {
		var assignment kmsg.ConsumerMemberAssignment
		for _, topic := range slices.Sorted(maps.Keys(share.Partitions)) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: share.Partitions[topic]})
		}
		assignment.UserData = encode(verdict{jobs[i], share.Rejoin, uniform})
		r.assignments[i].MemberAssignment = assignment.AppendTo(nil)
	}
	return r
}

func (r *round) IntoSyncAssignment() []kmsg.SyncGroupRequestGroupAssignment { return r.assignments }
