package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

const (
	statePrefix  = "/state/"
	defaultLimit = 1000
	maxLimit     = 10_000
	queryTimeout = 10 * time.Second
)

// A query is a request for what one state holds for one key.
type query struct {
	*Router
	routes *Routes
	group  *topology.Group
	state  stores.Declaration
	text   string // the key as it was given
	raw    bool   // text is the key's own bytes
	key    []byte
	limit  int
	// A page after the first is from a place in the task where that was found.
	paged     bool
	partition int32
	from      []byte
	// asked are the tasks that another instance wants searched.
	asked []int32
}

// A finding is what a task has, if it has anything.
type finding struct {
	Items []json.RawMessage `json:"items"`
	Next  string            `json:"next"`
}

type stateAnswer[T any] struct {
	Key   string `json:"key"`
	Value T      `json:"value"`
	Next  string `json:"next,omitempty"`
}

// ServeState answers GET /state/<state>/<key>. It does not check the token.
func (rt *Router) ServeState(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
	defer cancel()
	var found finding
	q, f := rt.parse(r)
	forwarded := r.Header.Get(instanceHeader) != ""
	if f == nil && forwarded {
		found, f = q.searchHere(ctx, q.asked)
	} else if f == nil {
		found, f = q.search(ctx)
	}

	status := http.StatusOK
	switch {
	case f != nil:
		status = f.status
		fail(w, f)
	case forwarded:
		answerJSON(w, status, found)
	case len(found.Items) == 0 && !q.paged:
		status = http.StatusNotFound
		answerJSON(w, status, stateAnswer[json.RawMessage]{Key: q.text})
	case slices.Contains([]stores.Kind{stores.KindValue, stores.KindReducing, stores.KindAggregating}, q.state.Kind) && !q.paged:
		answerJSON(w, status, stateAnswer[json.RawMessage]{Key: q.text, Value: found.Items[0]})
	default:
		answerJSON(w, status, stateAnswer[[]json.RawMessage]{q.text, append([]json.RawMessage{}, found.Items...), found.Next})
	}
	if !forwarded {
		rt.queries.WithLabelValues(strconv.Itoa(status)).Inc()
	}
}

func (rt *Router) parse(r *http.Request) (*query, *failure) {
	q := &query{Router: rt, routes: rt.routes.Load(), limit: defaultLimit}
	if f := rt.misdirected(r); f != nil || q.routes.Groups == nil {
		return nil, cmp.Or(f, failf(http.StatusServiceUnavailable, "the instance has yet to join its group"))
	}
	// A state's name has no slash, so the rest is the key whether or not its own are escaped.
	name, text, ok := strings.Cut(strings.TrimPrefix(r.URL.Path, statePrefix), "/")
	var names []string
	for _, g := range q.routes.Groups {
		for _, state := range g.States {
			if names = append(names, state.Name); state.Name == name {
				q.group, q.state, q.text = g, state, text
			}
		}
	}
	if q.group == nil || !ok {
		return nil, failf(http.StatusNotFound, "ask for /state/<state>/<key>; the states are: %s", strings.Join(names, ", "))
	}

	var err error
	parameters := r.URL.Query()
	if q.raw, err = strconv.ParseBool(cmp.Or(parameters.Get("raw"), "false")); err != nil {
		return nil, failf(http.StatusBadRequest, "raw must be true or false")
	}
	switch {
	case !q.state.Kind.Keyed():
		if q.partition, ok = q.parsePartition(text); !ok {
			return nil, failf(http.StatusBadRequest, "state %q belongs to tasks, so its key is a partition from 0 to %d", name, len(q.owners())-1)
		}
	case q.raw:
		q.key = []byte(text)
	default:
		if q.key, err = q.group.ParseKey(name, text); err != nil {
			return nil, failf(http.StatusBadRequest, "the key: %v", err)
		}
	}
	if limit := parameters.Get("limit"); limit != "" {
		if q.limit, err = strconv.Atoi(limit); err != nil || q.limit < 1 || q.limit > maxLimit {
			return nil, failf(http.StatusBadRequest, "limit must be from 1 to %d", maxLimit)
		}
	}
	if next := parameters.Get("next"); next != "" {
		partition, from, _ := strings.Cut(next, ".")
		q.partition, q.paged = q.parsePartition(partition)
		if q.from, err = base64.RawURLEncoding.DecodeString(from); err != nil || !q.paged {
			return nil, failf(http.StatusBadRequest, "next is not from an earlier answer")
		}
	}
	for text := range strings.FieldsSeq(parameters.Get("tasks")) {
		p, ok := q.parsePartition(text)
		if !ok {
			return nil, moving()
		}
		q.asked = append(q.asked, p)
	}
	return q, nil
}

func moving() *failure { return failf(http.StatusServiceUnavailable, "%v", ErrMoving) }

func (q *query) owners() []int { return q.routes.Owners[q.group.Name()] }

func (q *query) parsePartition(text string) (int32, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int32(n), err == nil && int(n) < len(q.owners())
}

// candidates returns the task that is likeliest to have the key, and whether it is sure to.
// A lone input may be partitioned in any way.
func (q *query) candidates() (likeliest int32, sure bool) {
	if q.paged || !q.state.Kind.Keyed() || len(q.owners()) == 0 {
		return q.partition, true
	}
	return int32(task.PartitionOf(&kgo.Record{Key: q.key}, len(q.owners()))), len(q.group.Sources) > 1 || q.group.Inputs[0].Feeder != nil
}

// search asks the likeliest task's instance, and then if need be all the others.
func (q *query) search(ctx context.Context) (finding, *failure) {
	likeliest, sure := q.candidates()
	if len(q.owners()) == 0 {
		return finding{}, moving()
	}
	first := q.owners()[likeliest]
	found, f := q.searchAt(ctx, first)
	if sure || len(found.Items) > 0 {
		return found, f
	}
	var others sync.WaitGroup
	var mu sync.Mutex
	for _, owner := range slices.Compact(slices.Sorted(slices.Values(q.owners()))) {
		if owner != first {
			others.Go(func() {
				theirs, failure := q.searchAt(ctx, owner)
				mu.Lock()
				defer mu.Unlock()
				if f = cmp.Or(f, failure); len(theirs.Items) > 0 {
					found = theirs
				}
			})
		}
	}
	if others.Wait(); len(found.Items) > 0 {
		return found, nil
	}
	return found, f
}

// searchAt asks one instance, for all the tasks that the routes give it.
func (q *query) searchAt(ctx context.Context, owner int) (finding, *failure) {
	if owner < 0 {
		return finding{}, moving()
	}
	likeliest, sure := q.candidates()
	var partitions []int32
	if q.owners()[likeliest] == owner {
		partitions = append(partitions, likeliest)
	}
	for p, other := range q.owners() {
		if !sure && other == owner && int32(p) != likeliest {
			partitions = append(partitions, int32(p))
		}
	}
	peer := q.routes.Peers[owner]
	if peer.Instance == q.instance {
		return q.searchHere(ctx, partitions)
	}
	parameters := url.Values{"raw": {strconv.FormatBool(q.raw)}, "limit": {strconv.Itoa(q.limit)}, "tasks": {strings.Trim(fmt.Sprint(partitions), "[]")}}
	if q.paged {
		parameters.Set("next", cursor(q.partition, q.from))
	}
	return ask[finding](ctx, q.Router, peer, statePrefix+q.state.Name+"/"+url.PathEscape(q.text)+"?"+parameters.Encode(), q.token)
}

func cursor(partition int32, from []byte) string {
	return fmt.Sprint(partition, ".", base64.RawURLEncoding.EncodeToString(from))
}

// searchHere returns the first page that one of these tasks has. To find none, it needs them all.
func (q *query) searchHere(ctx context.Context, partitions []int32) (_ finding, f *failure) {
	for _, p := range partitions {
		local, err := q.routes.Local[assign.Task{Source: q.group.Name(), Partition: p}], ErrMoving
		var items []json.RawMessage
		for next := q.from; local != nil; {
			if items, next, err = local.Read(ctx, q.state.Name, q.key, next, q.limit); err == nil && len(items) > 0 {
				if next == nil {
					return finding{Items: items}, nil
				}
				return finding{items, cursor(p, next)}, nil
			}
			if err = cmp.Or(err, ctx.Err()); err != nil || next == nil {
				break
			}
		}
		if errors.Is(err, ErrMoving) || ctx.Err() != nil {
			f = cmp.Or(f, failf(http.StatusServiceUnavailable, "%v", err))
		} else if err != nil {
			f = failf(http.StatusInternalServerError, "%v", err)
		}
	}
	return finding{}, f
}
