package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
	return compare(ctx, s, fewKeys, products, measureQueries,
		[]string{"Records per second", "Queries", "p50, ms", "p99, ms", "p99 of /healthz, ms"}, func(l latencies) []string {
			slices.Sort(l.queries)
			slices.Sort(l.probes)
			return []string{grouped(l.rate), grouped(len(l.queries)), percentile(l.queries, 50), percentile(l.queries, 99), percentile(l.probes, 99)}
		})
}

func measureQueries(ctx context.Context, r *run) (l latencies, _ error) {
	p, err := r.start(firstInstance, deployment{queries: true})
	if err != nil {
		return l, err
	}
	input, err := r.prepareLoad(ctx, p, r.queries)
	if err != nil {
		return l, err
	}
	l.rate = input.rate
	url, err := p.url()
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
