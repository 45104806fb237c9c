package processor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/task"
)

// A producer commits epochs, one transaction at a time. After an error it is
// only closed.
//
// It is a franz-go session with a group but no topics, since that is the only
// way to add offsets to a transaction. It never joins: each commit borrows the
// membership's identity.
type producer struct {
	session  *kgo.GroupTransactSession
	layout   *layout
	admin    *kgo.Client
	instance string
	yields   bool // its core, to queries
	open     bool // a transaction has begun and not been ended

	free    chan *slab
	slabs   int
	sending sync.WaitGroup // counts slabs
	failure atomic.Pointer[error]
}

// A slab is records that are lent to the client until all have been answered.
// Reusing a few keeps them in the processor's cache and bounds what is in flight.
type slab struct {
	records [512]kgo.Record
	waiting int // touched only by promises, which run one at a time, once sent
	promise func(*kgo.Record, error)
}

// A sealedEpoch is a task's share of a transaction.
type sealedEpoch struct {
	*task.Epoch
	worker *worker
}

func newProducer(ctx context.Context, s *service, l *layout) (*producer, error) {
	pinned := map[string]bool{}
	for _, g := range l.groups {
		for _, name := range g.logs {
			pinned[name] = true
		}
	}
	maxSlabs := max(8, s.budget.sending/int(unsafe.Sizeof(slab{})))
	session, err := kgo.NewGroupTransactSession(clientOptions(s.Config,
		kgo.ConsumerGroup(s.AppID),
		kgo.TransactionalID(s.transactionalID(s.dir.instance)), kgo.TransactionTimeout(s.TransactionTimeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression(compressions[s.Compression]),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(batchBytes(l.settings[topic])) }),
		kgo.ProducerLinger(5*time.Millisecond),
		kgo.MaxBufferedRecords(2*maxSlabs*len(slab{}.records)),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(topic string) func(*kgo.Record, int) int {
			if pinned[topic] {
				return func(r *kgo.Record, _ int) int { return int(r.Partition) }
			}
			return spread
		})),
	)...)
	if err != nil {
		return nil, err
	}
	// This ends whatever an earlier holder of the ID left open, which would
	// otherwise hold up the restore until it timed out.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		session.Close()
		return nil, cluster.Errorf("starting the transactional producer: %w", err)
	}
	return &producer{session: session, layout: l, admin: s.admin, instance: s.dir.instance, yields: s.servesState(), free: make(chan *slab, maxSlabs)}, nil
}

// spread returns the partition of a record that is not for a log. One with no key goes by
// its task's number, so that a task's records stay in order.
func spread(r *kgo.Record, partitions int) int {
	if r.Key == nil {
		return int(r.Partition) % partitions
	}
	return task.PartitionOf(r, partitions)
}

// commit writes the epochs and their offsets in one transaction. An error says
// nothing of whether it committed.
func (p *producer) commit(ctx context.Context, fence fence, epochs []sealedEpoch) error {
	verified := make(chan error, 1)
	go func() { verified <- p.layout.verify(ctx, p.admin) }()

	if err := p.session.Begin(); err != nil {
		return cluster.Errorf("beginning a transaction: %w", err)
	}
	p.open = true
	for _, e := range epochs {
		if err := p.send(ctx, e.Epoch); err != nil {
			return cluster.Errorf("writing a transaction: %w", err)
		}
	}
	if err := p.session.Client().Flush(ctx); err != nil {
		return cluster.Errorf("writing a transaction: %w", err)
	}
	// End would commit whatever had been written, even after a failure.
	p.sending.Wait()
	if err := p.failure.Load(); err != nil {
		return *err
	}
	if err := <-verified; err != nil {
		return err
	}

	p.open = false
	committed, err := p.session.End(kgo.PreTxnCommitFnContext(ctx, func(req *kmsg.TxnOffsetCommitRequest) error {
		// Left as they are, these fields would bypass the coordinator's fencing.
		if fence.member == "" || fence.generation < 0 {
			return errors.New("the instance is not in the group")
		}
		req.MemberID, req.InstanceID, req.Generation = fence.member, &p.instance, fence.generation
		req.Topics = p.offsets(epochs)
		return nil
	}), kgo.TryCommit)
	if err != nil {
		return cluster.Errorf("committing a transaction: %w", cluster.NeedsRead(ctx, p.admin, err, p.offsets(epochs)))
	}
	if !committed {
		return cluster.Errorf("the group coordinator refused the offsets of generation %d, and the transaction was aborted", fence.generation)
	}
	return nil
}

func (p *producer) send(ctx context.Context, e *task.Epoch) error {
	client := p.session.Client()
	log := 0 // the logs' last messages come in their order
	for i := 0; i < e.Len(); {
		s, err := p.slab(ctx)
		if err != nil {
			return err
		}
		batch := s.records[:min(len(s.records), e.Len()-i)]
		s.waiting = len(batch)
		if p.yields {
			yieldCore()
		}
		p.sending.Add(1)
		for n := range batch {
			for e.Logs[log].Last < i {
				log++
			}
			promise := s.promise
			if end := &e.Logs[log]; end.Last == i {
				promise = func(r *kgo.Record, err error) {
					end.End = r.Offset + 1
					s.promise(r, err)
				}
			}
			e.Message(i, &batch[n])
			client.Produce(context.Background(), &batch[n], promise) //nolint:contextcheck // Flush bounds the wait, and a context costs time for each record.
			i++
		}
	}
	return nil
}

func (p *producer) slab(ctx context.Context) (*slab, error) {
	if len(p.free) == 0 && p.slabs < cap(p.free) {
		p.slabs++
		s := new(slab)
		s.promise = func(r *kgo.Record, err error) {
			if err != nil && p.failure.Load() == nil {
				p.failure.Store(new(cluster.Errorf("writing to topic %q: %w", r.Topic, cluster.NeedsACL(err, "Write", r.Topic))))
			}
			if s.waiting--; s.waiting == 0 {
				p.free <- s
				p.sending.Done()
			}
		}
		return s, nil
	}
	select {
	case s := <-p.free:
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Config) transactionalID(instance string) string { return c.AppID + "-" + instance }

func (p *producer) offsets(epochs []sealedEpoch) (offsets offsetCommits) {
	for _, e := range epochs {
		group := e.worker.group
		mark := offsetMark(p.layout.topics[group.positionTopic()].ID, p.instance)
		for i, source := range group.Sources {
			offsets.add(p.layout.topics[source], e.Partition, e.Offsets[i], mark)
		}
	}
	return offsets
}

// close tries to abort an open transaction, to spare readers its timeout.
func (p *producer) close(ctx context.Context) {
	if p.open {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = p.session.End(ctx, kgo.TryAbort) // failing that, the next producer or the timeout aborts it
	}
	p.session.Close()
}
