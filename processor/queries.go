package processor

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/admin"
	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/stores"
)

// A reader is the way in to a worker's store for queries, which do not go through the loop.
type reader struct {
	// turn is held by whatever changes the store once the task has been restored. It is not a
	// mutex, since a query must be able to give up on a handler that is stuck.
	turn chan struct{}
	// readers counts the queries that wait for it, and ends processing within a few records.
	readers atomic.Int32
	served  *stores.Store // nil while the task is not running
}

func (r *reader) lock()   { r.turn <- struct{}{} }
func (r *reader) unlock() { <-r.turn }

func (r *reader) serve(store *stores.Store) {
	r.lock()
	defer r.unlock()
	r.served = store
}

// interruptions returns what tells a task that a query waits for it.
func (r *reader) interruptions(yield bool) func() bool {
	asked := 0
	return func() bool {
		if asked++; yield && asked%8 == 0 {
			yieldCore()
		}
		return r.readers.Load() > 0
	}
}

func (c *Config) servesState() bool { return c.HTTPToken != "" || c.Queries != nil }

// spareThreads is how many goroutines more than there are cores may run while state is served.
// With all that may run busy, Go looks at the network only each 10 ms.
const spareThreads = 4

// Read implements admin.Task.
func (r *reader) Read(ctx context.Context, state string, key, from []byte, limit int) (items []json.RawMessage, next []byte, err error) {
	r.readers.Add(1)
	select {
	case r.turn <- struct{}{}:
		r.readers.Add(-1)
	case <-ctx.Done():
		r.readers.Add(-1)
		return nil, nil, fmt.Errorf("waiting for the task, which is busy: %w", ctx.Err())
	}
	defer r.unlock()
	if r.served == nil {
		return nil, nil, admin.ErrMoving
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the job's code panicked on a value: %v", p)
		}
	}()
	page, err := r.served.Read(state, key, from, limit, time.Now().UnixMilli())
	items = make([]json.RawMessage, len(page.Items))
	for i := 0; err == nil && i < len(items); i++ {
		items[i], err = r.served.Show(state, page.Items[i])
	}
	return items, page.Next, err
}

// reroute tells the HTTP server where the tasks are.
func (l *loop) reroute() {
	routes := &admin.Routes{App: l.AppID, Groups: l.groups, Peers: l.members.verdict.Peers, Owners: l.members.verdict.Owners, Local: map[assign.Task]admin.Task{}}
	for id, w := range l.workers {
		routes.Local[id] = &w.reader
	}
	l.router.SetRoutes(routes)
}

// advertised returns where other instances can reach a server that listens on address, or "".
func advertised(ctx context.Context, c *Config, address string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return ""
	}
	if c.AdvertisedAddr != "" {
		return c.AdvertisedAddr
	}
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
		// This picks a route, and sends nothing.
		for _, broker := range c.Brokers {
			if conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(ctx, "udp", broker); err == nil {
				host, _, _ = net.SplitHostPort(conn.LocalAddr().String())
				conn.Close()
				break
			}
		}
	}
	return net.JoinHostPort(host, port)
}
