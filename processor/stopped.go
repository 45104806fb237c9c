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
)

// A stoppedApp is an application that no instance is running, as a command sees it.
//
// To change it, the command joins its group with a protocol that no one else has. That
// works only while the group is empty, keeps instances out until the command has left,
// and fences the command's commits as it does theirs.
type stoppedApp struct {
	*invocation
	client  *kgo.Client
	admin   *kadm.Client
	session *kgo.GroupTransactSession // nil unless the command is to change anything
}

type exclusiveBalancer struct {
	kgo.GroupBalancer
	protocol string
}

func (b exclusiveBalancer) ProtocolName() string { return b.protocol }

// openApp is for a command that only reads, and may do so while instances run.
func openApp(call *invocation) (*stoppedApp, error) {
	client, err := kgo.NewClient(clientOptions(call.Config)...)
	if err != nil {
		return nil, fmt.Errorf("WEIR_BROKERS: %w", err)
	}
	return &stoppedApp{invocation: call, client: client, admin: kadm.NewClient(client)}, nil
}

func openStopped(ctx context.Context, call *invocation) (*stoppedApp, error) {
	c := call.Config
	groups, err := call.job.Groups(c.AppID)
	if err != nil {
		return nil, err
	}
	a, err := openApp(call)
	if err != nil {
		return nil, err
	}
	described, err := within(ctx, func(ctx context.Context) (kadm.DescribedGroups, error) { return a.admin.DescribeGroups(ctx, c.AppID) })
	if err == nil && len(described[c.AppID].Members) > 0 {
		err = a.live()
	}
	if err == nil && call.yes {
		err = a.lock(ctx, inputsOf(groups...)[0])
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
	// A consumer does not join until its topic exists.
	if _, err := a.describe(ctx, topic); err != nil {
		return err
	}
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
		kgo.ProducerBatchMaxBytesFn(a.batchBytes), kgo.UnknownTopicRetries(20),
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

// batchBytes is called when a topic is first written to.
func (a *stoppedApp) batchBytes(topic string) int32 {
	settings, _ := within(context.Background(), func(ctx context.Context) (map[string]cluster.Settings, error) {
		return cluster.ReadSettings(ctx, a.client, topic)
	})
	if settings == nil {
		return 1 << 20
	}
	return int32(batchBytes(settings[topic]))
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

// provide creates a topic, or grows it, and waits until it has the partitions.
func (a *stoppedApp) provide(ctx context.Context, spec topicSpec) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for tries := 0; ; tries++ {
		topics, err := cluster.Describe(ctx, a.client, spec.name)
		switch topic := topics[spec.name]; {
		case err != nil:
		case topic.Partitions() == 0:
			err = cluster.Create(ctx, a.client, spec.name, spec.partitions, cmp.Or(a.ReplicationFactor, -1), spec.settings)
		case topic.Partitions() < spec.partitions:
			err = cluster.Grow(ctx, a.client, spec.name, spec.partitions)
		case topic.Partitions() > spec.partitions:
			return fmt.Errorf("the internal topic %q has %d partitions, which is more than the %d that it is to have", spec.name, topic.Partitions(), spec.partitions)
		default:
			_, err = a.bounds(ctx, topic)
			return err
		}
		if err != nil && !cluster.IsTransient(err) || !cluster.Sleep(ctx, backoff(tries)) {
			return cmp.Or(err, ctx.Err())
		}
	}
}

// read passes the committed records of a partition to visit, a page at a time.
func (a *stoppedApp) read(ctx context.Context, topic cluster.Topic, partition int32, within cluster.Bounds, visit func(records []*kgo.Record, next int64) error) error {
	reader := changelog.Reader{Client: a.client, Topic: topic, Partition: partition, MaxBytes: 1 << 20}
	return reader.Replay(ctx, within.Start, within.End, visit)
}

// lastValues returns a topic, and the last value in each of its partitions or else nil.
// One that does not exist has no partitions.
func (a *stoppedApp) lastValues(ctx context.Context, name string) (cluster.Topic, [][]byte, error) {
	topics, err := cluster.Describe(ctx, a.client, name)
	if err != nil {
		return cluster.Topic{}, nil, err
	}
	topic := topics[name]
	bounds, err := a.bounds(ctx, topic)
	values := make([][]byte, topic.Partitions())
	for p, b := range bounds {
		err = cmp.Or(err, a.read(ctx, topic, int32(p), b, func(records []*kgo.Record, _ int64) error {
			if len(records) > 0 {
				values[p] = bytes.Clone(records[len(records)-1].Value)
			}
			return nil
		}))
	}
	return topic, values, err
}

// bounds returns those of each partition. It waits for any that has just been made.
func (a *stoppedApp) bounds(ctx context.Context, topic cluster.Topic) ([]cluster.Bounds, error) {
	for tries := 0; ; tries++ {
		found, err := cluster.ReadBounds(ctx, a.client, topic.All())
		if err != nil && tries < 12 && cluster.Sleep(ctx, backoff(tries)) {
			continue
		}
		bounds := make([]cluster.Bounds, len(found))
		for p, b := range found {
			bounds[p.Number] = b
		}
		return bounds, err
	}
}

// commit writes records, of which there is at least one, and the group's offsets in
// one transaction.
func (a *stoppedApp) commit(ctx context.Context, records []*kgo.Record, offsets []kmsg.TxnOffsetCommitRequestTopic) error {
	if err := a.session.Begin(); err != nil {
		return err
	}
	for _, result := range a.session.ProduceSync(ctx, records...) {
		if result.Err != nil {
			_, _ = a.session.End(ctx, kgo.TryAbort) // failing that, the timeout aborts it
			return fmt.Errorf("writing a transaction: %w", cluster.NeedsACL(result.Err, "Write", result.Record.Topic))
		}
	}
	committed, err := a.session.End(kgo.PreTxnCommitFnContext(ctx, func(req *kmsg.TxnOffsetCommitRequest) error {
		req.Topics = offsets
		return nil
	}), kgo.TryCommit)
	if err == nil && !committed {
		err = errors.New("the command lost its place in the group")
	}
	if err != nil {
		return fmt.Errorf("committing, which may or may not have happened; run the command again: %w", cluster.NeedsRead(ctx, a.client, err, offsets))
	}
	return nil
}
