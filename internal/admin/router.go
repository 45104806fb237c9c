package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/topology"
)

// Routes say where an application's tasks are, as of one assignment.
type Routes struct {
	App    string
	Groups []*topology.Group
	// Owners has, for each source and partition, an index in Peers, or -1.
	Peers  []assign.Peer
	Owners map[string][]int
	Local  map[assign.Task]Task
}

// A Task is one that this instance owns.
type Task interface {
	// Read returns up to limit of the items that a state has committed for a key, from the first
	// or from an earlier call's next. There may be none, and yet be a next.
	Read(ctx context.Context, state string, key, from []byte, limit int) (items []json.RawMessage, next []byte, err error)
}

// ErrMoving is what a task gives that is restoring, or has left.
var ErrMoving = errors.New("the task is moving or restoring")

// A Router answers for the whole application, by asking the other instances.
type Router struct {
	instance, token string
	queries         *prometheus.CounterVec
	client          http.Client
	routes          atomic.Pointer[Routes]
	tasks           atomic.Pointer[[]TaskStatus]
}

// NewRouter returns one that knows of no tasks yet. It counts queries by their status.
func NewRouter(instance, token string, queries *prometheus.CounterVec) *Router {
	rt := &Router{instance: instance, token: token, queries: queries, client: http.Client{
		// The token must go to no proxy, and nowhere that an answer names.
		Transport:     &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	rt.SetRoutes(new(Routes))
	rt.SetTasks(nil)
	return rt
}

// SetRoutes keeps routes, which must not change afterwards.
func (rt *Router) SetRoutes(routes *Routes) { rt.routes.Store(routes) }

// SetTasks keeps the status of this instance's tasks and standbys.
func (rt *Router) SetTasks(tasks []TaskStatus) { rt.tasks.Store(&tasks) }

// Close ends the connections to other instances.
func (rt *Router) Close() { rt.client.CloseIdleConnections() }

// instanceHeader says whom a request is meant for. An address may be out of date, or be a
// loopback one that leads back to the sender.
const instanceHeader = "Weir-Instance"

func (rt *Router) misdirected(r *http.Request) *failure {
	if meant := r.Header.Get(instanceHeader); meant != "" && meant != rt.instance {
		return failf(http.StatusServiceUnavailable, "its address leads to instance %s: check WEIR_HTTP_ADDR and WEIR_ADVERTISED_ADDR", rt.instance)
	}
	return nil
}

// ask gets a path from another instance, with a token if there is one.
func ask[T any](ctx context.Context, rt *Router, peer assign.Peer, path, token string) (value T, _ *failure) {
	unavailable := func(cause string) *failure {
		return failf(http.StatusServiceUnavailable, "asking instance %s: %s", peer.Instance, cause)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+peer.Address+path, nil)
	if err != nil || peer.Address == "" {
		return value, unavailable("it has no HTTP address")
	}
	if req.Header.Set(instanceHeader, peer.Instance); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := rt.client.Do(req)
	if err != nil {
		return value, unavailable(err.Error())
	}
	defer resp.Body.Close()
	body := json.NewDecoder(io.LimitReader(resp.Body, 256<<20))
	if resp.StatusCode != http.StatusOK {
		f := failure{Text: resp.Status}
		_ = body.Decode(&f) // the status will do
		if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusInternalServerError {
			return value, failf(http.StatusBadGateway, "asking instance %s: %s", peer.Instance, f.Text)
		}
		return value, unavailable(f.Text)
	}
	if err := body.Decode(&value); err != nil {
		return value, unavailable(err.Error())
	}
	return value, nil
}
