package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// dripInterval is how often a drip's input comes.
const dripInterval = 10 * time.Millisecond

// A drip is steady input whose writer takes no CPU from the contender, as if it were on another
// machine. It is written beforehand, in many transactions that are left open.
type drip struct {
	// rate is in records a second. The first input has the ID first, and a transaction has each so many.
	rate, first, each int
	commits           []*kmsg.EndTxnRequest
	released          []time.Time
}

type loadSettings struct {
	percent  int
	duration time.Duration
}

// prepareLoad finds what a contender can do on a backlog, and writes a drip at a share of that.
func (r *run) prepareLoad(ctx context.Context, p *process, load loadSettings) (*drip, error) {
	m, err := r.flatOut(ctx, p)
	if err != nil {
		return nil, err
	}
	return r.kafka.writeDrip(ctx, int(m.perSecond())*load.percent/100, load.duration)
}

func (k *kafka) writeDrip(ctx context.Context, rate int, lasts time.Duration) (*drip, error) {
	d := &drip{rate: rate, first: k.written, each: max(1, rate/int(time.Second/dripInterval))}
	for range max(1, lasts/dripInterval) {
		end := kmsg.NewPtrEndTxnRequest()
		end.TransactionalID, end.Commit, d.commits = fmt.Sprint("feed-", k.run.app, "-", k.written), true, append(d.commits, end)
		client, err := kgo.NewClient(slices.Concat(k.options, transactional(end.TransactionalID))...)
		if err != nil {
			return nil, err
		}
		if err = client.BeginTransaction(); err == nil {
			err = k.produce(ctx, client, d.each)
		}
		if err == nil {
			end.ProducerID, end.ProducerEpoch, err = client.ProducerID(ctx)
		}
		if client.Close(); err != nil {
			return nil, err
		}
	}
	syscall.Sync() // or the system would write the input out while the contender is timed
	return d, nil
}

// release commits the transactions, each at its time.
func (d *drip) release(ctx context.Context, k *kafka) error {
	began := time.Now()
	for i, end := range d.commits {
		time.Sleep(time.Until(began.Add(time.Duration(i) * dripInterval)))
		d.released = append(d.released, time.Now())
		resp, err := end.RequestWith(ctx, k.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return fmt.Errorf("release the input: %w", err)
		}
	}
	if late := time.Since(began) - time.Duration(len(d.commits))*dripInterval; late > commitInterval {
		return fmt.Errorf("the input was released %v late", late)
	}
	return nil
}

// releaseOf is when the commit of an input was sent.
func (d *drip) releaseOf(id int) time.Time { return d.released[(id-d.first)/d.each] }
