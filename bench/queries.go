package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"time"
)

// queryToken guards only a process on loopback, for the length of a run.
const queryToken = "bench"

// latencies are those of queries, and of the probes between them, which show what the machine
// and HTTP take by themselves.
type latencies struct {
	rate            int
	queries, probes []time.Duration
}

// queriesSuite asks for cached keys, one at a time, while the job takes half of what it can.
func queriesSuite(ctx context.Context, s settings) error {
	t := table{{"Contender", "Records per second", "Queries", "p50, ms", "p99, ms", "p99 of /healthz, ms"}}
	at := func(all []time.Duration, percent int) string {
		return fmt.Sprintf("%.2f", 1000*slices.Sorted(slices.Values(all))[len(all)*percent/100].Seconds())
	}
	for _, c := range s.contenders {
		if c.role != product {
			continue
		}
		log.Printf("%s on queries", c)
		l, err := execute(ctx, newRun(s, workloads[0], c), measureQueries)
		if err != nil {
			return err
		}
		t = append(t, []string{c.title, grouped(l.rate), grouped(len(l.queries)), at(l.queries, 50), at(l.queries, 99), at(l.probes, 99)})
	}
	fmt.Printf("%s%s\n", heading(workloads[0]), t)
	return nil
}

func measureQueries(ctx context.Context, r *run) (l latencies, _ error) {
	p, err := r.start(firstInstance, deployment{queries: true})
	if err != nil {
		return l, err
	}
	var m measurement
	for range 2 {
		if m, err = r.workOff(ctx, p, r.records); err != nil {
			return l, err
		}
	}
	log.Printf("  flat out: %s", m)
	l.rate = int(m.perSecond()) * r.queries.load / 100
	url, err := p.url()
	if err != nil {
		return l, err
	}
	input, err := r.kafka.writeDrip(ctx, l.rate, r.queries.duration)
	if err != nil {
		return l, err
	}
	err = alongside(ctx, func(ctx context.Context) error {
		query, err := timeGet(ctx, url+"/state/totals/"+string(r.in.event(len(l.queries)).appendKey(nil)), `ount":`)
		if err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
		probe, err := timeGet(ctx, url+"/healthz", "live")
		l.queries, l.probes = append(l.queries, query), append(l.probes, probe)
		time.Sleep(time.Millisecond)
		return err
	}, func(ctx context.Context) error { return input.release(ctx, r.kafka) })
	if err != nil {
		return l, err
	}
	return l, r.awaitBacklog(ctx, 0)
}

func timeGet(ctx context.Context, url, part string) (time.Duration, error) {
	began := time.Now()
	body, err := get(ctx, url)
	if err == nil && !bytes.Contains(body, []byte(part)) {
		err = fmt.Errorf("%s answers %s", url, body)
	}
	return time.Since(began), err
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+queryToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
