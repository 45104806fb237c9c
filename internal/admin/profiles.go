package admin

import (
	"cmp"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"
)

// serveProfile stands in for net/http/pprof. Importing that would also add profiles, with no
// token, to the default mux of any program that runs a job.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if profile := pprof.Lookup(name); profile != nil {
		debug, _ := strconv.Atoi(r.FormValue("debug"))
		_ = profile.WriteTo(w, debug) // the client has gone
		return
	}
	if name != "profile" {
		fail(w, failf(http.StatusNotFound, "the profiles are profile, for the CPU, and the runtime's, such as heap and goroutine"))
		return
	}
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "30"))
	if err != nil || seconds < 1 || seconds > 120 {
		fail(w, failf(http.StatusBadRequest, "seconds must be from 1 to 120"))
		return
	}
	duration := time.Duration(seconds) * time.Second
	deadline, controller := time.Now().Add(duration+30*time.Second), http.NewResponseController(w)
	if err := cmp.Or(controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline), pprof.StartCPUProfile(w)); err != nil {
		fail(w, failf(http.StatusServiceUnavailable, "%v", err))
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(duration):
	case <-r.Context().Done():
	}
}
