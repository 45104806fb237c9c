package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A share is an instance's part in the group. Kafka Streams is one member for each thread.
type share struct {
	members    int
	partitions []int32 // none during a rebalance
}

func (k *kafka) members(ctx context.Context) ([]kadm.DescribedGroupMember, error) {
	groups, err := k.admin.DescribeGroups(ctx, k.run.app)
	if err != nil {
		return nil, fmt.Errorf("describe the group: %w", err)
	}
	group := groups[k.run.app]
	if group.Err != nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describe the group: %w", group.Err)
	}
	return group.Members, nil
}

func (k *kafka) share(ctx context.Context, instance string) (share, error) {
	members, err := k.members(ctx)
	var s share
	for _, m := range members {
		if m.InstanceID == nil || !strings.HasPrefix(*m.InstanceID, instance) {
			continue
		}
		s.members++
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				s.partitions = append(s.partitions, topic.Partitions...)
			}
		}
	}
	return s, err
}

// backlog is how many inputs the contender has yet to commit, and the offsets that it has committed.
func (k *kafka) backlog(ctx context.Context) (int, offsets, error) {
	fetched, err := k.admin.FetchOffsets(ctx, k.run.app)
	if err := errors.Join(err, fetched.Error()); err != nil {
		return 0, nil, fmt.Errorf("fetch the group's offsets: %w", err)
	}
	ends, err := k.listOffsets(ctx, k.admin.ListEndOffsets, k.run.inputTopic)
	if err != nil {
		return 0, nil, err
	}
	committed := make(offsets, len(ends))
	for partition, o := range fetched[k.run.inputTopic] {
		committed[partition] = o.At
	}
	return int(ends.sum() - committed.sum()), committed, nil
}

// emptyGroup removes the members, whose processes must have ended. Kafka Streams and static members
// would stay until their sessions ran out.
func (k *kafka) emptyGroup(ctx context.Context) error {
	members, err := k.members(ctx)
	if err != nil || len(members) == 0 {
		return err
	}
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = k.run.app
	for _, m := range members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	_, err = leave.RequestWith(ctx, k.client)
	return err
}

func (k *kafka) deleteGroup(ctx context.Context) error {
	// Only an empty group can be deleted.
	if err := k.emptyGroup(ctx); err != nil {
		return err
	}
	if _, err := k.admin.DeleteGroup(ctx, k.run.app); !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	return nil
}
