package processor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/topology"
)

// A stoppedApp is an application that no instance is running, as a command sees it.
//
// To change it, the command joins its group with a protocol that no one else has. That
// works only while the group is empty, keeps instances out until the command has left,
// and fences the command's commits as it does theirs.
type stoppedApp struct {
	*Config
	client  *kgo.Client
	admin   *kadm.Client
	session *kgo.GroupTransactSession // nil unless the command is to change anything
}

type exclusiveBalancer struct {
	kgo.GroupBalancer
	protocol string
}

func (b exclusiveBalancer) ProtocolName() string { return b.protocol }

func openStopped(ctx context.Context, c *Config, groups []*topology.Group, change bool) (_ *stoppedApp, err error) {
	a := &stoppedApp{Config: c}
	if a.client, err = kgo.NewClient(clientOptions(c)...); err != nil {
		return nil, fmt.Errorf("WEIR_BROKERS: %w", err)
	}
	a.admin = kadm.NewClient(a.client)
	described, err := within(ctx, func(ctx context.Context) (kadm.DescribedGroups, error) { return a.admin.DescribeGroups(ctx, c.AppID) })
	if err == nil && len(described[c.AppID].Members) > 0 {
		err = a.live()
	}
	if err == nil && change {
		err = a.lock(ctx, groups[0].Name())
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *stoppedApp) live() error {
	return fmt.Errorf("group %q has members: stop every instance and any other command, and give one that was killed its session timeout", a.AppID)
}

func (a *stoppedApp) lock(ctx context.Context, topic string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	joining, joined := context.WithCancel(ctx)
	defer joined()
	a.session, err = kgo.NewGroupTransactSession(clientOptions(a.Config,
		kgo.ConsumerGroup(a.AppID), kgo.ConsumeTopics(topic), kgo.SessionTimeout(a.SessionTimeout), kgo.HeartbeatInterval(time.Second),
		kgo.Balancers(exclusiveBalancer{kgo.RangeBalancer(), "weir-command-" + rand.Text()}),
		kgo.AdjustFetchOffsetsFn(fetchNothing),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined() }),
		// No instance ID starts with a dot.
		kgo.TransactionalID(a.transactionalID(".command")), kgo.TransactionTimeout(time.Minute),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(compressions[a.Compression]),
	)...)
	if err != nil {
		return err
	}
	err = a.session.Client().PollFetches(joining).Err()
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return a.live()
	case ctx.Err() != nil || !errors.Is(err, context.Canceled):
		return fmt.Errorf("joining group %q: %w", a.AppID, err)
	}
	// This ends what a command that was killed left open.
	_, _, err = a.session.Client().ProducerID(ctx)
	return err
}

func (a *stoppedApp) close() {
	if a.session != nil {
		a.session.Close()
	}
	a.client.Close()
}

// describe fails unless the topic exists.
func (a *stoppedApp) describe(ctx context.Context, name string) (cluster.Topic, error) {
	topics, err := cluster.Describe(ctx, a.client, name)
	if _, exists := topics[name]; err == nil && !exists {
		err = fmt.Errorf("topic %q does not exist", name)
	}
	return topics[name], err
}

// positions returns a group's position topic and each task's last position, which is
// nil if it has none. The topic has no partitions if the job has never run.
func (a *stoppedApp) positions(ctx context.Context, g *topology.Group) (cluster.Topic, [][]byte, error) {
	name := changelog.PositionTopic(a.AppID, g.Name())
	topics, err := cluster.Describe(ctx, a.client, name)
	if err != nil {
		return cluster.Topic{}, nil, err
	}
	topic := topics[name]
	bounds, err := cluster.ReadBounds(ctx, a.client, topic.All())
	positions := make([][]byte, topic.Partitions())
	for p, b := range bounds {
		reader := changelog.Reader{Client: a.client, Topic: topic, Partition: p.Number, MaxBytes: 1 << 20}
		err = cmp.Or(err, reader.Replay(ctx, b.Start, b.End, func(records []*kgo.Record, _ int64) error {
			if len(records) > 0 {
				positions[p.Number] = bytes.Clone(records[len(records)-1].Value)
			}
			return nil
		}))
	}
	return topic, positions, err
}

// commit writes records, of which there is at least one, and the group's offsets in
// one transaction.
func (a *stoppedApp) commit(ctx context.Context, records []*kgo.Record, offsets []kmsg.TxnOffsetCommitRequestTopic) error {
	if err := a.session.Begin(); err != nil {
		return err
	}
	if err := a.session.ProduceSync(ctx, records...).FirstErr(); err != nil {
		_, _ = a.session.End(ctx, kgo.TryAbort) // failing that, the timeout aborts it
		return fmt.Errorf("writing a transaction: %w", err)
	}
	committed, err := a.session.End(kgo.PreTxnCommitFnContext(ctx, func(req *kmsg.TxnOffsetCommitRequest) error {
		req.Topics = offsets
		return nil
	}), kgo.TryCommit)
	if err == nil && !committed {
		err = errors.New("the command lost its place in the group")
	}
	if err != nil {
		return fmt.Errorf("committing, which may or may not have happened; run the command again: %w", err)
	}
	return nil
}
