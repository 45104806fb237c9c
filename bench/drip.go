package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// dripInterval is how often a drip's input comes.
const dripInterval = 10 * time.Millisecond

// A drip is steady input whose writer takes no CPU from the contender, as if it were on another
// machine. It is written beforehand, in many transactions that are left open.
type drip []*kmsg.EndTxnRequest

func (k *kafka) writeDrip(ctx context.Context, rate int, lasts time.Duration) (drip, error) {
	d := make(drip, lasts/dripInterval)
	for i := range d {
		end := kmsg.NewPtrEndTxnRequest()
		end.TransactionalID, end.Commit, d[i] = fmt.Sprint("feed-", k.run.app, "-", k.written), true, end
		client, err := kgo.NewClient(slices.Concat(k.options, transactional(end.TransactionalID))...)
		if err != nil {
			return nil, err
		}
		if err = client.BeginTransaction(); err == nil {
			err = k.produce(ctx, client, max(1, rate/int(time.Second/dripInterval)))
		}
		if err == nil {
			end.ProducerID, end.ProducerEpoch, err = client.ProducerID(ctx)
		}
		if client.Close(); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// release commits the transactions, each at its time.
func (d drip) release(ctx context.Context, k *kafka) error {
	began := time.Now()
	for i, end := range d {
		time.Sleep(time.Until(began.Add(time.Duration(i) * dripInterval)))
		resp, err := end.RequestWith(ctx, k.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return fmt.Errorf("release the input: %w", err)
		}
	}
	if late := time.Since(began) - time.Duration(len(d))*dripInterval; late > commitInterval {
		return fmt.Errorf("the input was released %v late", late)
	}
	return nil
}
