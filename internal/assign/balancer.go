package assign

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Balancer carries [Plan] over Kafka's classic group protocol. A member's user
// data is its [Member] as JSON, and an assignment's is a [Verdict] as JSON, deflated. Each verdict
// lists every member and task, and a broker stores them all in one record.
type Balancer struct {
	// Groups is this member's job.
	Groups map[string]Group
	// Standbys is how many it wants for each task.
	Standbys int
	// Report returns the rest of what it has to say of itself.
	Report func() Member

	verdict atomic.Pointer[Verdict]

	mu sync.Mutex
	// The member has joined every generation from first to last.
	first, last int32
}

// Joined notes that the member has joined a generation, and returns the first of the unbroken
// run that this ends. A member that joins claims what it owns, and [Plan] gives that to no other.
// So a generation counts even if the next one began before its assignment came.
func (b *Balancer) Joined(generation int32) (since int32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if generation != b.last && generation != b.last+1 {
		b.first = generation
	}
	b.last = generation
	return b.first
}

// A Verdict is what comes with an assignment's partitions.
type Verdict struct {
	Share
	// Job is the fingerprint of the job that the assignment was made for.
	Job string `json:"job"`
	// Uniform is set if every member runs this one's job.
	Uniform bool `json:"uniform"`
	// Owners has, for each source and partition, an index in Peers, or -1.
	Peers  []Peer           `json:"peers"`
	Owners map[string][]int `json:"owners"`
}

// Verdict returns the last assignment's.
func (b *Balancer) Verdict() Verdict {
	v := *b.verdict.Load()
	// A static member that restarts is handed its old assignment with no rebalance,
	// even if its job has changed or it died while giving up a task.
	v.Rejoin = v.Rejoin || v.Job != b.job()
	v.Uniform = v.Uniform && !v.Rejoin
	return v
}

func (b *Balancer) job() string { return fingerprint(Member{Groups: b.Groups, Standbys: b.Standbys}) }

func fingerprint(m Member) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(encode(Member{Groups: m.Groups, Standbys: m.Standbys})))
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
	b.Joined(generation)
	meta := kmsg.NewConsumerMemberMetadata()
	meta.Version, meta.Topics, meta.Generation = 3, topics, generation
	for _, topic := range slices.Sorted(maps.Keys(owned)) {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: owned[topic]})
	}
	member := b.Report()
	member.Groups, member.Standbys = b.Groups, b.Standbys
	meta.UserData = encode(member)
	return meta.AppendTo(nil)
}

// ParseSyncAssignment implements kgo.GroupBalancer.
func (b *Balancer) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil {
		return nil, fmt.Errorf("reading the assignment: %w", err)
	}
	v := new(Verdict)
	const maxBytes = 64 << 20
	if json.NewDecoder(io.LimitReader(flate.NewReader(bytes.NewReader(assignment.UserData)), maxBytes)).Decode(v) != nil {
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
		jobs[i] = fingerprint(member)
		uniform = uniform && jobs[i] == jobs[0]
	}
	shares, peers, owners := Plan(r.members, partitions), make([]Peer, len(r.members)), map[string][]int{}
	for i, member := range r.members {
		peers[i] = member.Peer
		for source := range member.Groups {
			if owners[source] == nil {
				owners[source] = slices.Repeat([]int{nobody}, int(partitions[source]))
			}
			for _, p := range shares[i].Partitions[source] {
				owners[source][p] = i
			}
		}
	}
	deflater, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	for i, share := range shares {
		var assignment kmsg.ConsumerMemberAssignment
		for _, topic := range slices.Sorted(maps.Keys(share.Partitions)) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: share.Partitions[topic]})
		}
		var data bytes.Buffer
		deflater.Reset(&data)
		_, _ = deflater.Write(encode(Verdict{share, jobs[i], uniform, peers, owners})) // a buffer takes it all
		_ = deflater.Close()
		assignment.UserData = data.Bytes()
		r.assignments[i].MemberAssignment = assignment.AppendTo(nil)
	}
	return r
}

func (r *round) IntoSyncAssignment() []kmsg.SyncGroupRequestGroupAssignment { return r.assignments }
