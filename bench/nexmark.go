package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/examples/nexmark/batch"
)

const (
	// nexmarkRate is the events in a second of event time.
	nexmarkRate = 10_000
	// nexmarkGap is how many events are left out after a backlog. No window spans their minute, and
	// no event refers back so far, so each backlog has results of its own.
	nexmarkGap = 60 * nexmarkRate
)

// auctions is the script of a Nexmark query. It demands the batch model's results, each as many
// times, in any order.
type auctions struct {
	query     string
	generator nexmark.Generator
	in        input
	skipped   int64
	backlog   []nexmark.Event
	awaited   map[batch.Result]int
}

// nexmarkSteps has the queries that a pipeline can do. It has no join without a bound, for query 3,
// and no list in a window, for the ties of 5 and 7.
var nexmarkSteps = map[string]string{
	"q8": `
  - filter: value.person != nil || value.auction != nil
  - key_by: value.person?.id ?? value.auction.seller
  - window:
      name: activity
      tumbling: 10s
      fields: {name: 'max(value.person?.name ?? "")', seller: 'max(value.auction?.seller ?? -1)'}
  - filter: value.name != "" && value.seller >= 0
  - map: '{"end": value.window_end, "person": value.seller, "name": value.name}'`,
	"q11": `
  - filter: value.bid != nil
  - key_by: value.bid.bidder
  - window: {name: counts, session: 10s, fields: {bids: count()}}
  - map: '{"bidder": int(key), "start": value.window_start, "end": value.window_end, "bids": value.bids}'`,
}

func nexmarkJob(query string) job {
	const source = ", time: value.time, out_of_order: 1s"
	return job{name: query, source: source, steps: nexmarkSteps[query], sparse: true, script: func(in input) script {
		g := nexmark.Generator{Seed: in.seed, Start: time.UnixMilli(firstMilli), Rate: nexmarkRate}
		return &auctions{query: query, generator: g, in: in, awaited: map[batch.Result]int{}}
	}}
}

func (a *auctions) record(id int) *kgo.Record {
	e := a.generator.Event(int64(id) + a.skipped)
	a.backlog = append(a.backlog, e)
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 112), uint64(id))
	return &kgo.Record{Key: key, Value: a.appendEvent(key[len(key):], e)}
}

// appendEvent gives what encoding/json would, but with the fields in any order.
func (a *auctions) appendEvent(b []byte, e nexmark.Event) []byte {
	return a.in.fields.appendObject(b, 2, func(b []byte, field int) []byte {
		switch {
		case field == 0:
			return member{name: "time", number: e.Time}.append(b)
		case e.Person != nil:
			p := e.Person
			return a.appendMembers(append(b, `"person":`...), []member{{"id", p.ID, ""}, {"name", 0, p.Name}, {"city", 0, p.City}, {"state", 0, p.State}})
		case e.Auction != nil:
			u := e.Auction
			return a.appendMembers(append(b, `"auction":`...), []member{{"id", u.ID, ""}, {"seller", u.Seller, ""}, {"category", u.Category, ""}})
		}
		bid := e.Bid
		return a.appendMembers(append(b, `"bid":`...), []member{{"auction", bid.Auction, ""}, {"bidder", bid.Bidder, ""}, {"price", bid.Price, ""}})
	})
}

func (a *auctions) appendMembers(b []byte, members []member) []byte {
	return a.in.fields.appendObject(b, len(members), func(b []byte, field int) []byte { return members[field].append(b) })
}

// A member of a JSON object is its text, or its number if it has none.
type member struct {
	name   string
	number int64
	text   string
}

func (m member) append(b []byte) []byte {
	b = append(append(append(b, '"'), m.name...), `":`...)
	if m.text != "" {
		return strconv.AppendQuote(b, m.text)
	}
	return strconv.AppendInt(b, m.number, 10)
}

func (a *auctions) endBacklog(_, to int) (outputs int, clock []byte) {
	results := batch.Queries[a.query](a.backlog)
	for _, result := range results {
		a.awaited[result]++
	}
	midGap := a.generator.Event(int64(to) + a.skipped + nexmarkGap/2).Time
	a.backlog, a.skipped = nil, a.skipped+nexmarkGap
	return len(results), fmt.Appendf(nil, `{"time":%d}`, midGap)
}

func (a *auctions) add(r *kgo.Record) error {
	key, err := a.outputKey(r.Key)
	if err != nil {
		return err
	}
	result := batch.Result{Key: key, Value: string(r.Value)}
	if a.awaited[result] == 0 {
		return errors.New("repeated, or not among the model's results")
	}
	a.awaited[result]--
	return nil
}

func (a *auctions) outputKey(key []byte) (int64, error) {
	if a.in.textKeys {
		return strconv.ParseInt(string(key), 10, 64)
	}
	if len(key) != 8 {
		return 0, errors.New("want a key of 8 bytes")
	}
	return int64(binary.BigEndian.Uint64(key)), nil
}

func (a *auctions) finish(int) error {
	for result, n := range a.awaited {
		if n > 0 {
			return fmt.Errorf("lost output, such as %s", result.Value)
		}
	}
	return nil
}
