// Package query reads the committed state of a running job, from any of its instances.
//
// A key is given as text: a string as it is, and anything else as JSON. For operator and
// broadcast state it is the number of a partition. Values are decoded from JSON.
package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// ErrUnavailable marks a failure that passes, such as a task that is moving. Try again.
var ErrUnavailable = errors.New("the state is not available just now")

// A Client is safe for concurrent use.
type Client struct {
	url, token string
	local      *atomic.Pointer[http.Handler]
	raw        bool
}

// Remote returns a client for the instance at a URL such as http://weir:8080. token is its
// WEIR_HTTP_TOKEN.
func Remote(url, token string) *Client {
	return &Client{url: strings.TrimRight(url, "/"), token: token}
}

// Local returns a client for a job in this process. Put it in processor.Config.
func Local() *Client { return &Client{local: new(atomic.Pointer[http.Handler])} }

// RawKeys returns a client that takes a key as the very bytes that its records have. Use it if
// their producer spells keys otherwise than the job's codec would, as JSON allows.
func (c *Client) RawKeys() *Client {
	raw := *c
	raw.raw = true
	return &raw
}

// Attach serves the code that runs a job.
func (c *Client) Attach(h http.Handler) (detach func()) {
	if c.local == nil {
		return func() {}
	}
	c.local.Store(&h)
	return func() { c.local.Store(nil) }
}

type answer[T any] struct {
	Key   *string `json:"key"`
	Value T       `json:"value"`
	Next  string  `json:"next"`
	Error string  `json:"error"`
}

// A recorder takes the answer of a job in this process.
type recorder struct {
	strings.Builder
	status int
}

func (*recorder) Header() http.Header      { return http.Header{} }
func (r *recorder) WriteHeader(status int) { r.status = status }

func (c *Client) send(req *http.Request) (status int, body io.ReadCloser, err error) {
	if c.local == nil {
		req.Header.Set("Authorization", "Bearer "+c.token)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0, nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return resp.StatusCode, resp.Body, nil
	}
	handler := c.local.Load()
	if handler == nil {
		return 0, nil, fmt.Errorf("%w: the job is not running", ErrUnavailable)
	}
	var r recorder
	(*handler).ServeHTTP(&r, req)
	return r.status, io.NopCloser(strings.NewReader(r.String())), nil
}

func get[T any](ctx context.Context, c *Client, state, key, next string) (a answer[T], found bool, err error) {
	path := fmt.Sprintf("/state/%s/%s?raw=%t&next=%s", url.PathEscape(state), url.PathEscape(key), c.raw, next)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+path, nil)
	if err != nil {
		return a, false, err
	}
	status, body, err := c.send(req)
	if err != nil {
		return a, false, err
	}
	defer body.Close()
	switch err := json.NewDecoder(body).Decode(&a); {
	case status == http.StatusServiceUnavailable:
		return a, false, fmt.Errorf("%w: %s", ErrUnavailable, a.Error)
	case status != http.StatusOK && a.Key == nil:
		return a, false, fmt.Errorf("querying state %q: %s: %s", state, http.StatusText(status), a.Error)
	case err != nil:
		return a, false, fmt.Errorf("querying state %q: %w", state, err)
	}
	return a, status == http.StatusOK, nil
}

// Value returns what a value or reducing state holds, or the result of an aggregating one,
// and whether there is any.
func Value[T any](ctx context.Context, c *Client, state, key string) (value T, ok bool, err error) {
	a, ok, err := get[T](ctx, c, state, key, "")
	if a.Next != "" {
		return value, false, fmt.Errorf("state %q has more than a page for the key: use List or Map", state)
	}
	return a.Value, ok, err
}

// List yields the elements of a list state. They come a page at a time, and each page is as of
// its own commit. An error is the last thing yielded.
func List[T any](ctx context.Context, c *Client, state, key string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for next, more := "", true; more; more = next != "" {
			page, _, err := get[[]T](ctx, c, state, key, next)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Value {
				if !yield(item, nil) {
					return
				}
			}
			next = page.Next
		}
	}
}

// An Entry is one of a map's.
type Entry[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

// Map is [List] for the entries of a map or broadcast state.
func Map[K, V any](ctx context.Context, c *Client, state, key string) iter.Seq2[Entry[K, V], error] {
	return List[Entry[K, V]](ctx, c, state, key)
}

// Timers is [List] for the times of a key's timers.
func Timers(ctx context.Context, c *Client, state, key string) iter.Seq2[time.Time, error] {
	return func(yield func(time.Time, error) bool) {
		for ms, err := range List[int64](ctx, c, state, key) {
			if !yield(time.UnixMilli(ms), err) {
				return
			}
		}
	}
}
