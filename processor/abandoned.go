package processor

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/assign"
)

// abortAbandoned ends the open transactions of instances that last committed for these
// tasks, and are no longer in the group. Until they time out, they would hold up the
// restores and every reader of the output.
//
// It only saves time, so it gives up at the first failure. An instance that has come
// back meanwhile loses one transaction at worst, and starts over.
func (s *service) abortAbandoned(ctx context.Context, tasks []assign.Task) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	admin := kadm.NewClient(s.admin)
	offsets, _ := admin.FetchOffsets(ctx, s.AppID)
	var gone []string
	for _, t := range tasks {
		at, _ := offsets.Lookup(t.Source, t.Partition)
		if instance := committer(at.Metadata); instance != "" && instance != s.dir.instance {
			gone = append(gone, s.transactionalID(instance))
		}
	}
	if len(gone) == 0 {
		return
	}
	groups, err := admin.DescribeGroups(ctx, s.AppID)
	if err != nil || groups.Error() != nil {
		return
	}
	gone = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(gone))), func(id string) bool {
		return slices.ContainsFunc(groups[s.AppID].Members, func(m kadm.DescribedGroupMember) bool {
			return m.InstanceID != nil && s.transactionalID(*m.InstanceID) == id
		})
	})
	if len(gone) == 0 {
		return
	}
	transactions, _ := admin.DescribeTransactions(ctx, gone...)
	for id, t := range transactions {
		if t.State == "Ongoing" {
			s.Logger.Info("aborting the transaction of an instance that has left", "transactional_id", id)
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = &id, t.TimeoutMillis
			_, _ = req.RequestWith(ctx, s.admin)
		}
	}
}
