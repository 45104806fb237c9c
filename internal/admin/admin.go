// Package admin is the service's HTTP interface: probes, metrics, status, profiles and queries.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewServer returns the server. notReady says why the instance is not processing all of its
// tasks, or returns "".
//
// An instance that answers is live: it retries what can pass and exits on what
// cannot, so a restart would never help it.
func NewServer(router *Router, metrics prometheus.Gatherer, notReady func() string) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "live") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := notReady(); reason != "" {
			answer(w, http.StatusServiceUnavailable, reason)
			return
		}
		answer(w, http.StatusOK, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	status := &statusServer{router, notReady}
	mux.Handle("GET /{$}", limited(4, status.servePage))
	mux.Handle("GET /status", limited(4, status.serveJSON))
	mux.Handle("GET /status/local", limited(64, status.serveLocal))
	mux.Handle("GET /debug/pprof/{name...}", router.guarded(limited(2, serveProfile)))
	state := router.guarded(limited(128, router.ServeState))

	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			// The mux would tidy the slashes and dots in a key.
			if strings.HasPrefix(r.URL.Path, statePrefix) && r.Method == http.MethodGet {
				state.ServeHTTP(w, r)
			} else {
				mux.ServeHTTP(w, r)
			}
		}),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
}

func (rt *Router) guarded(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(rt.token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if rt.token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		fail(w, failf(http.StatusUnauthorized, "state and profiles are served only if WEIR_HTTP_TOKEN is set, and is sent as a bearer token"))
	})
}

// limited refuses requests beyond so many at once.
func limited(atOnce int, next http.HandlerFunc) http.Handler {
	slots := make(chan struct{}, atOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next(w, r)
		default:
			fail(w, failf(http.StatusServiceUnavailable, "%d such requests are under way already", atOnce))
		}
	})
}

func answer(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text) // the client has gone
}

func answerJSON[T any](w http.ResponseWriter, status int, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		fail(w, failf(http.StatusInternalServerError, "%v", err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // the client has gone
}

// A failure is an answer other than the one asked for.
type failure struct {
	status int
	Text   string `json:"error"`
}

func failf(status int, format string, args ...any) *failure {
	return &failure{status, fmt.Sprintf(format, args...)}
}

func fail(w http.ResponseWriter, f *failure) {
	if f.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Refresh", "5") // or a browser on the status page would stop reloading
	}
	answerJSON(w, f.status, f)
}
