package admin

import (
	"cmp"
	"context"
	_ "embed" // the page
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/assign"
)

// Nothing in this file holds the contents of a record or of state, so it needs no token.

// A TaskStatus is that of a task, or of a standby for one.
type TaskStatus struct {
	Source    string `json:"source"`
	Partition int32  `json:"partition"`
	Instance  string `json:"instance"`
	Phase     string `json:"phase"`
	// Lag is in offsets of its sources. Restored and Remaining are in those of its changelogs.
	Lag       int64  `json:"lag"`
	Restored  int64  `json:"restored"`
	Remaining int64  `json:"remaining"`
	Watermark *int64 `json:"watermark"`
	// Standbys is set for the task itself.
	Standbys []TaskStatus `json:"standbys,omitempty"`
}

func (t TaskStatus) follows() bool { return t.Phase == "standby" || t.Phase == "warming" }

type instanceStatus struct {
	assign.Peer
	// Problem is why it is not ready, or "".
	Problem string       `json:"problem"`
	Tasks   []TaskStatus `json:"tasks,omitempty"`
}

type appStatus struct {
	App       string           `json:"app"`
	Healthy   bool             `json:"healthy"`
	Lag       int64            `json:"lag"`
	Topology  []GroupOutline   `json:"topology"`
	Instances []instanceStatus `json:"instances"`
	Tasks     []TaskStatus     `json:"tasks"`
}

type statusServer struct {
	*Router
	notReady func() string
}

func (s *statusServer) local() instanceStatus {
	return instanceStatus{assign.Peer{Instance: s.instance}, s.notReady(), *s.tasks.Load()}
}

func (s *statusServer) serveLocal(w http.ResponseWriter, r *http.Request) {
	if f := s.misdirected(r); f != nil {
		fail(w, f)
		return
	}
	answerJSON(w, http.StatusOK, s.local())
}

func (s *statusServer) gatherInstances(ctx context.Context, peers []assign.Peer) []instanceStatus {
	if len(peers) == 0 {
		return []instanceStatus{s.local()}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	instances := make([]instanceStatus, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			status, f := s.local(), (*failure)(nil)
			if peer.Instance != s.instance {
				status, f = ask[instanceStatus](ctx, s.Router, peer, "/status/local", "")
			}
			if status.Peer = peer; f != nil {
				status.Problem = f.Text
			}
			instances[i] = status
		})
	}
	asking.Wait()
	return instances
}

func (s *statusServer) gather(ctx context.Context) appStatus {
	routes := s.routes.Load()
	app := appStatus{App: routes.App, Healthy: true, Topology: Outline(routes.Groups), Instances: s.gatherInstances(ctx, routes.Peers)}
	reported := map[assign.Task][]TaskStatus{}
	for i, instance := range app.Instances {
		for _, t := range instance.Tasks {
			id := assign.Task{Source: t.Source, Partition: t.Partition}
			reported[id] = append(reported[id], t)
		}
		app.Healthy, app.Instances[i].Tasks = app.Healthy && instance.Problem == "", nil
	}
	slices.SortFunc(app.Instances, func(a, b instanceStatus) int { return cmp.Compare(a.Instance, b.Instance) })

	for _, g := range routes.Groups {
		for p, owner := range routes.Owners[g.Name()] {
			task := TaskStatus{Source: g.Name(), Partition: int32(p), Phase: "moving"}
			if owner >= 0 {
				task.Instance, task.Phase = routes.Peers[owner].Instance, "unknown"
			}
			copies := reported[assign.Task{Source: task.Source, Partition: task.Partition}]
			if i := slices.IndexFunc(copies, func(t TaskStatus) bool { return !t.follows() }); i >= 0 {
				task = copies[i]
			}
			task.Standbys = slices.DeleteFunc(copies, func(t TaskStatus) bool { return !t.follows() })
			app.Tasks, app.Lag, app.Healthy = append(app.Tasks, task), app.Lag+task.Lag, app.Healthy && task.Phase == "running"
		}
	}
	return app
}

func (s *statusServer) serveJSON(w http.ResponseWriter, r *http.Request) {
	answerJSON(w, http.StatusOK, s.gather(r.Context()))
}

//go:embed status.html
var pageText string

var page = template.Must(template.New("status").Funcs(template.FuncMap{
	"draw":    draw,
	"count":   humanize.Comma,
	"percent": func(t TaskStatus) int64 { return 100 * t.Restored / max(1, t.Restored+t.Remaining) },
	"time":    func(ms *int64) string { return time.UnixMilli(*ms).UTC().Format("2006-01-02 15:04:05") },
}).Parse(pageText))

func (s *statusServer) servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
	_ = page.Execute(w, s.gather(r.Context())) // the client has gone
}
