package nexmark

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/topology"
)

// A Generator makes events. Each follows from these fields and its index alone, so any
// range of them can be made by itself, on any goroutine.
type Generator struct {
	Seed uint64
	// Start is when the first event is due.
	Start time.Time
	// Rate is how many events are due in each second of event time. It must be positive.
	Rate int64
}

const (
	// A round of events has one person, then the auctions, and then bids.
	round, auctionsPerRound = 50, 3
	// Events refer to the latest so many people and auctions, and to a few that are yet
	// to come, so that a join sees either side first.
	activePeople, activeAuctions, lead = 1000, 100, 10
	// The hot seller, bidder and auction each change after so many new IDs.
	hotFor = 100
)

var states = [...]string{"AZ", "CA", "ID", "OR", "WA", "WY"}

// Event returns the event with index i, from 0 up. Its time is less than [MaxDelay] before it is due.
func (g Generator) Event(i int64) Event {
	var d dice
	d.Seed(g.Seed, uint64(i)*0x9e3779b97f4a7c15) // spreads neighbouring indexes apart
	e := Event{Time: g.Start.UnixMilli() + i*1000/g.Rate - d.roll(MaxDelay.Milliseconds())}

	person, place := i/round, i%round
	auction := person*auctionsPerRound + min(place, auctionsPerRound) - 1
	switch {
	case place == 0:
		e.Person = &Person{
			ID:    person,
			Name:  "person-" + strconv.FormatInt(person, 10),
			City:  "city-" + strconv.FormatInt(d.roll(10), 10),
			State: states[d.roll(int64(len(states)))],
		}
	case place <= auctionsPerRound:
		e.Auction = &Auction{ID: auction, Seller: d.pick(person, activePeople, 75), Category: 10 + d.roll(5)}
	default:
		e.Bid = &Bid{Auction: d.pick(auction, activeAuctions, 50), Bidder: d.pick(person, activePeople, 75), Price: 100 + d.roll(100<<d.roll(20))}
	}
	return e
}

type dice struct{ rand.PCG }

// roll returns a number from 0 up to but not including n.
func (d *dice) roll(n int64) int64 { return int64(d.Uint64() % uint64(n)) }

// pick returns the hot ID so many times in a hundred, and otherwise any that is active.
func (d *dice) pick(latest, active, hotPercent int64) int64 {
	if d.roll(100) < hotPercent {
		return latest - latest%hotFor
	}
	return latest + lead - d.roll(min(latest+1, active)+lead)
}

// Write writes the first n events to a topic, and waits until Kafka has them.
func (g Generator) Write(ctx context.Context, client *kgo.Client, topic string, n int64) error {
	var batch []*kgo.Record
	add := Events(topic).Encoder(func(key, value []byte, _ time.Time, _ []topology.Header) error {
		batch = append(batch, &kgo.Record{Topic: topic, Key: slices.Clone(key), Value: slices.Clone(value)})
		return nil
	})
	for i := range n {
		err := add(event{Key: i, Value: g.Event(i)})
		if err == nil && (len(batch) == 10_000 || i == n-1) {
			err, batch = client.ProduceSync(ctx, batch...).FirstErr(), batch[:0]
		}
		if err != nil {
			return fmt.Errorf("writing events to topic %q: %w", topic, err)
		}
	}
	return nil
}
