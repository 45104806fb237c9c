package processor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/cluster"
)

// A stoppedApp is an application that no instance is running, as a command sees it.
//
// To change it, the command joins its group with a protocol that no one else has. That
// works only while the group is empty, keeps instances out until the command has left,
// and fences the command's commits as it does theirs.
type stoppedApp struct {
	*application
	session *kgo.GroupTransactSession // nil unless the command is to change anything
}

type exclusiveBalancer struct {
	kgo.GroupBalancer
	protocol string
}

func (b exclusiveBalancer) ProtocolName() string { return b.protocol }

func openStopped(ctx context.Context, call *invocation) (*stoppedApp, error) {
	groups, err := call.job.Groups(call.AppID)
	if err != nil {
		return nil, err
	}
	a, err := connectStopped(ctx, call)
	if err != nil || !call.yes {
		return a, err
	}
	if err := a.lock(ctx, inputsOf(groups...)[0]); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

// connectStopped is openStopped without the lock.
func connectStopped(ctx context.Context, call *invocation) (*stoppedApp, error) {
	app, err := connect(ctx, call)
	if err != nil {
		return nil, err
	}
	a := &stoppedApp{application: app}
	if a.running {
		a.close()
		return nil, a.live()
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

func (a *stoppedApp) unlock() {
	if a.session != nil {
		a.session.Close()
		a.session = nil
	}
}

func (a *stoppedApp) close() {
	a.unlock()
	a.client.Close()
}

// delete deletes a topic, if it exists, and waits until it has gone.
func (a *stoppedApp) delete(ctx context.Context, name string) error {
	for tries := 0; ; tries++ {
		topics, err := cluster.Describe(ctx, a.client, name)
		if len(topics) == 0 {
			return err
		}
		if _, err := a.admin.DeleteTopic(ctx, name); err != nil && tries >= 8 {
			return fmt.Errorf("deleting topic %q: %w", name, cluster.NeedsACL(err, "Delete", name))
		}
		cluster.Sleep(ctx, backoff(tries))
	}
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

// provideChecked is provide for a topic that someone else may have made, with other settings.
func (a *stoppedApp) provideChecked(ctx context.Context, spec topicSpec, check func(string, cluster.Settings) error) error {
	topics, err := cluster.Describe(ctx, a.client, spec.name)
	if len(topics) > 0 {
		var settings map[string]cluster.Settings
		if settings, err = cluster.ReadSettings(ctx, a.client, spec.name); err == nil {
			err = check(spec.name, settings[spec.name])
		}
	}
	if err != nil {
		return err
	}
	return a.provide(ctx, spec)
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
