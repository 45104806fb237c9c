package chaos

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// restart kills an instance, does something to its copies, and starts it again.
func (r *run) restart(in *instance, harm func(tasks string) error) {
	in.Kill()
	rig.Check(r.t, harm(filepath.Join(in.dir, "tasks")))
	r.start(in)
}

func unharmed(string) error { return nil }

// damage changes a byte of one of the files that match a pattern.
func (r *run) damage(pattern ...string) {
	where := r.schedule.Float64()
	files, _ := filepath.Glob(filepath.Join(pattern...))
	if len(files) == 0 {
		return
	}
	// It may have been deleted since.
	file := files[int(where*float64(len(files)))]
	if data, _ := os.ReadFile(file); len(data) > 0 {
		data[int(where*float64(len(data)))]++
		rig.Check(r.t, os.WriteFile(file, data, 0o600))
	}
}

// zombie freezes an instance until its tasks have gone. It then wakes, and hears nothing
// from the group until it has had the time to commit.
func zombie(in *instance, beforeItsOffsets func() (pass bool)) {
	in.Freeze()
	in.later(session+2*time.Second, func() {
		until := time.Now().Add(time.Second)
		in.proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
			if key == kmsg.Heartbeat {
				time.Sleep(time.Until(until))
			}
			return (key != kmsg.TxnOffsetCommit || beforeItsOffsets()) && rig.Pass(forward)
		})
		in.Thaw()
	})
}

// hideCommits has a zombie die in a commit. Its open transaction hides what the new owners
// go on to commit, and they then have to restore. No other fault may be under way.
func (r *run) hideCommits(in *instance) {
	victim := in.Process
	zombie(in, func() bool {
		victim.Kill()
		return false
	})
	r.feedUntil("the zombie to wake", func() bool { return in.mend == nil })
	in.Process = nil
	r.feedFor(2 * time.Second)
	victim.Kill()
	in.proxy.Set(nil)
	for _, other := range r.instances {
		if other != in {
			r.restart(other, unharmed)
		}
	}
	in.later(2*time.Second, func() { r.start(in) })
}

// lasting begins a fault that may or may not outlast the instance's session.
func (r *run) lasting(in *instance, begin, end func()) {
	begin()
	in.later(time.Duration(r.schedule.Int64N(int64(2*session))), end)
}

func (r *run) freezeInACommit(in *instance) {
	at, forwarded, victim := []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}[r.schedule.IntN(3)], r.schedule.IntN(2) == 0, in.Process
	done := in.proxy.At(at, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
		if forwarded {
			forward()
		}
		victim.Freeze()
		return false
	})
	// It may have no tasks just now.
	deadline := time.Now().Add(time.Second)
	r.feedUntil("a commit", func() bool { return done() || time.Now().After(deadline) })
	in.proxy.Set(nil)
}

var harms = map[string]func(*run, *instance){
	"kill": func(r *run, in *instance) { r.restart(in, unharmed) },
	"kill in a commit": func(r *run, in *instance) {
		r.freezeInACommit(in)
		r.restart(in, unharmed)
	},
	"lose the machine in a commit": func(r *run, in *instance) {
		r.freezeInACommit(in)
		in.Kill()
		in.dir = r.t.TempDir()
		r.start(in)
	},
	"make a zombie": func(_ *run, in *instance) { zombie(in, func() bool { return true }) },
	"lose the disk": func(r *run, in *instance) { r.restart(in, os.RemoveAll) },
	"go back to an old disk": func(r *run, in *instance) {
		r.restart(in, func(tasks string) error {
			return cmp.Or(os.MkdirAll(tasks, 0o700), os.Rename(tasks, in.backup+".new"), os.Rename(in.backup, tasks), os.Rename(in.backup+".new", in.backup))
		})
	},
	"damage a file": func(r *run, in *instance) {
		r.restart(in, func(tasks string) error {
			r.damage(tasks, "*", "*", "0*")
			return nil
		})
	},
	"damage snapshots, and lose the disk": func(r *run, in *instance) {
		for _, kind := range strings.Fields(strings.Repeat("files files manifests ", 3*partitions)) {
			r.damage(r.snapshots, "*", "*", "*", kind, "*")
		}
		r.restart(in, os.RemoveAll)
	},
	"freeze": func(r *run, in *instance) { r.lasting(in, in.Freeze, in.Thaw) },
	"cut off": func(r *run, in *instance) {
		// The brokers may or may not get the requests whose answers are lost.
		forwarded := r.schedule.IntN(2) == 0
		r.lasting(in, func() {
			in.proxy.Set(func(_ kmsg.Key, _ []byte, forward func()) bool {
				if forwarded {
					forward()
				}
				return false
			})
		}, func() { in.proxy.Set(nil) })
	},
	"scale": func(r *run, in *instance) {
		in.Get("/healthz") // by then it handles the signal
		in.Stop()
		in.Process = nil
		in.later(time.Duration(r.schedule.IntN(5000))*time.Millisecond, func() { r.start(in) })
	},
}

func (r *run) restartBroker() {
	b := r.brokers[r.schedule.IntN(len(r.brokers))]
	b.Kill()
	b.Start()
}

// outage stops every broker for a while. The instances must stay live, and not be ready.
func (r *run) outage(d time.Duration) {
	for _, b := range r.brokers {
		b.Kill()
	}
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Second) {
		for _, in := range r.instances {
			live, _ := in.Get("/healthz")
			if ready, _ := in.Get("/readyz"); live != 200 || ready != 503 && time.Since(began) > time.Minute {
				r.t.Fatalf("after %v with no broker, /healthz answers %d and /readyz %d", time.Since(began), live, ready)
			}
		}
	}
	for _, b := range r.brokers {
		b.Start()
	}
	for _, b := range r.brokers {
		b.Await()
	}
}
