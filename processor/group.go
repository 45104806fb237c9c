package processor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/topology"
)

// A membership is the instance's place in the consumer group. Its client fetches
// nothing, because a task's position, not the group, says where it resumes.
//
// The client's callbacks become events, and each callback waits until its event
// has been applied. So the group never moves on before the service is ready:
//
//	assigned  →  revoked (nothing)  →  [revoked (some)]  →  assigned  →  …
//	active       commit, then hold     close those tasks     active
//
// A loss can come at any point, and takes every task.
//
// The client lives as long as the service. A new one would join as the rightful
// holder of the instance ID, and so fence a twin that had just fenced it.
type membership struct {
	client   *kgo.Client
	balancer *assign.Balancer
	log      *slog.Logger
	group    string
	instance string

	events chan groupEvent
	failed chan error // what no rejoin will cure
	closed chan struct{}
	// declined has the groups of sources whose tasks the instance cannot take.
	declined atomic.Pointer[[]string]

	// These belong to the receiver of events.
	owned   map[assign.Task]bool
	fence   fence
	verdict assign.Verdict
	active  bool // fence is current, as far as the instance knows
}

// A fence is the proof of ownership that goes with a commit's offsets.
type fence struct {
	member     string
	generation int32
}

type eventKind int

const (
	assigned eventKind = iota
	revoked
	lost
)

type groupEvent struct {
	kind    eventKind
	tasks   []assign.Task
	fence   fence
	since   int32 // the instance has joined every generation from this one on
	verdict assign.Verdict
	applied chan struct{}
}

func join(c *Config, self assign.Peer, groups []*topology.Group, copies func() []assign.Copy) (*membership, error) {
	m := &membership{
		balancer: &assign.Balancer{Groups: map[string]assign.Group{}, Standbys: c.StandbyReplicas},
		log:      c.Logger, group: c.AppID, instance: self.Instance,
		events: make(chan groupEvent), failed: make(chan error, 1), closed: make(chan struct{}),
		owned: map[assign.Task]bool{},
	}
	m.declined.Store(new([]string))
	m.balancer.Report = func() assign.Member { return assign.Member{Peer: self, Copies: copies(), Declined: *m.declined.Load()} }
	var sources []string
	for _, g := range groups {
		job := assign.Group{Topics: g.Sources}
		for _, state := range g.States {
			job.States, job.TTLs = append(job.States, state.Name), append(job.TTLs, state.TTL.Milliseconds())
		}
		job.States = append(job.States, g.Outlets...)
		for _, name := range c.DropStates {
			job.States = append(job.States, name, "-"+name)
		}
		m.balancer.Groups[g.Name()] = job
		sources = append(sources, g.Sources...)
	}
	var err error
	m.client, err = kgo.NewClient(clientOptions(c,
		kgo.ConsumerGroup(c.AppID), kgo.InstanceID(self.Instance), kgo.ConsumeTopics(sources...),
		kgo.Balancers(m.balancer), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.SessionTimeout), kgo.RebalanceTimeout(max(6*c.SessionTimeout, 2*c.TransactionTimeout)),
		// A rebalance holds commits until the last member has heard of it.
		kgo.HeartbeatInterval(100*time.Millisecond),
		// This is how the leader learns of added partitions.
		kgo.MetadataMaxAge(10*time.Second),
		kgo.AdjustFetchOffsetsFn(fetchNothing),
		kgo.OnPartitionsAssigned(m.callback(assigned)), kgo.OnPartitionsRevoked(m.callback(revoked)), kgo.OnPartitionsLost(m.callback(lost)),
	)...)
	if err != nil {
		return nil, err
	}
	go m.watch()
	return m, nil
}

func fetchNothing(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	return map[string]map[int32]kgo.Offset{}, nil
}

func (m *membership) callback(kind eventKind) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, cl *kgo.Client, partitions map[string][]int32) {
		e := groupEvent{kind: kind, applied: make(chan struct{})}
		e.fence.member, e.fence.generation = cl.GroupMetadata()
		for source := range m.balancer.Groups {
			for _, p := range partitions[source] {
				e.tasks = append(e.tasks, assign.Task{Source: source, Partition: p})
			}
		}
		if kind == assigned {
			e.verdict, e.since = m.balancer.Verdict(), m.balancer.Joined(e.fence.generation)
		}
		select {
		case m.events <- e:
			<-e.applied
		case <-m.closed:
		}
		if e.verdict.Rejoin {
			cl.ForceRebalance()
		}
	}
}

// watch reads the group's errors, which are all that polling its client gives.
func (m *membership) watch() {
	for {
		fetches := m.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) {
			if errors.Is(err, kerr.FencedInstanceID) {
				err = fmt.Errorf("another process has joined group %q as instance %q: give each its own WEIR_INSTANCE_ID, and do not copy a state folder", m.group, m.instance)
			} else if errors.Is(err, kerr.InconsistentGroupProtocol) {
				err = fmt.Errorf("group %q is in use by a command such as seek, or by another program: let that finish, or choose another WEIR_APP_ID", m.group)
			} else if err = cluster.Errorf("in group %q: %w", m.group, err); cluster.IsTransient(err) {
				m.log.Warn("rejoining the group", "cause", err)
				return
			}
			select {
			case m.failed <- err:
			default:
			}
		})
	}
}

// apply records e and lets the group go on.
func (m *membership) apply(e groupEvent) {
	defer close(e.applied)
	m.active = e.kind == assigned
	switch e.kind {
	case assigned:
		m.fence, m.verdict = e.fence, e.verdict
		for _, t := range e.tasks {
			m.owned[t] = true
		}
		m.log.Info("assigned", "generation", e.fence.generation, "tasks", len(m.owned), "new", len(e.tasks), "standbys", len(e.verdict.Standbys))
	case revoked:
		for _, t := range e.tasks {
			delete(m.owned, t)
		}
	case lost:
		clear(m.owned)
	}
}

// decline asks the group for no more tasks of a source.
func (m *membership) decline(source string) {
	m.declined.Store(new(append(slices.Clone(*m.declined.Load()), source)))
	m.client.ForceRebalance()
}

// unbroken reports whether the instance took part in every generation up to the
// one that e begins. If not, another member may have had its tasks meanwhile.
func (m *membership) unbroken(e groupEvent) bool {
	return len(m.owned) == 0 || e.fence.member == m.fence.member && e.since <= m.fence.generation
}

// confirm asks the coordinator whether the instance still owns what it thinks it
// does. One that was frozen may not.
func (m *membership) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.group, m.fence.member, &m.instance, m.fence.generation
	resp, err := req.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
		return cluster.Errorf("confirming membership of group %q: %w", m.group, err)
	}
	return nil
}

// leave hands the tasks to the other members at once. A static member that only
// closed would keep them until its session ran out. It may be called again.
func (m *membership) leave(ctx context.Context) {
	select {
	case <-m.closed:
		return
	default:
		close(m.closed)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	defer m.client.Close()
	// This ends heartbeats and rejoins, which would undo the request below.
	err := m.client.LeaveGroupContext(ctx)
	// With the member ID, the request cannot remove a twin.
	if member, _ := m.client.GroupMetadata(); member != "" {
		req := kmsg.NewPtrLeaveGroupRequest()
		req.Group, req.Members = m.group, []kmsg.LeaveGroupRequestMember{{MemberID: member, InstanceID: &m.instance}}
		_, err = req.RequestWith(ctx, m.client)
	}
	if err != nil {
		m.log.Warn("could not leave the group; the tasks will move after the session timeout", "cause", err)
	}
}
