package registry

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/codec"
)

// A cache holds what has been fetched, for ever, and is read without a lock.
//
// A commit waits for every task that is processing, so a task must not wait long for the network.
// A fetch runs in the background. Tasks wait a moment for it, and are then told to come back.
type cache[V any] struct {
	fetch func(ctx context.Context, id uint32) (V, error)
	found atomic.Pointer[map[uint32]V]

	mu       sync.Mutex
	attempts map[uint32]*attempt[V]
}

type attempt[V any] struct {
	// Tasks wait for it until waitUntil. Its results are set when done is closed.
	waitUntil time.Time
	done      chan struct{}
	value     V
	err       error
	expires   time.Time
}

const (
	fetchTimeout = 30 * time.Second
	// Tasks wait firstWait for a fetch, but only laterWait once one has failed.
	firstWait, laterWait = time.Second, 20 * time.Millisecond
	// A failure is remembered so that many tasks, or many bad records, make one request. A verdict has
	// to outlast a task's longest back-off.
	outageMemory, verdictMemory = 100 * time.Millisecond, 10 * time.Second
	maxAttempts                 = 1000
)

func (c *cache[V]) all() map[uint32]V {
	if found := c.found.Load(); found != nil {
		return *found
	}
	return nil
}

// get waits for the whole of a fetch only if patient is set.
func (c *cache[V]) get(id uint32, patient bool) (V, error) {
	value, ok := c.all()[id]
	if ok {
		return value, nil
	}
	a := c.attempt(id)
	var impatience <-chan time.Time
	if !patient && !a.finished() {
		impatience = time.After(time.Until(a.waitUntil))
	}
	select {
	case <-a.done:
		return a.value, a.err
	case <-impatience:
		return value, unavailable("the schema registry has yet to answer")
	}
}

func (a *attempt[V]) finished() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (a *attempt[V]) expired() bool {
	return a.finished() && a.err != nil && time.Now().After(a.expires)
}

// attempt returns the one for id, which it starts if need be.
func (c *cache[V]) attempt(id uint32) *attempt[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, wait := c.attempts[id], firstWait
	switch {
	case last != nil && !last.expired():
		return last
	case last != nil && errors.Is(last.err, codec.ErrUnavailable):
		wait = laterWait
	case c.attempts == nil || len(c.attempts) >= maxAttempts: // junk has any number of IDs
		c.attempts = map[uint32]*attempt[V]{}
	}
	a := &attempt[V]{waitUntil: time.Now().Add(wait), done: make(chan struct{})}
	c.attempts[id] = a
	go c.run(id, a)
	return a
}

func (c *cache[V]) run(id uint32, a *attempt[V]) {
	defer close(a.done)
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	switch a.value, a.err = c.fetch(ctx, id); {
	case errors.Is(a.err, codec.ErrUnavailable):
		a.expires = time.Now().Add(outageMemory)
	case a.err != nil:
		a.expires = time.Now().Add(verdictMemory)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		found := map[uint32]V{id: a.value}
		maps.Copy(found, c.all())
		c.found.Store(&found)
	}
}
