package processor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/assign"
)

// An inventory is all the replicas of an instance. Only a loop changes it.
type inventory struct {
	service *service
	mu      sync.Mutex
	byTask  map[assign.Task]*replica
}

func newInventory(s *service) *inventory {
	v := &inventory{service: s, byTask: map[assign.Task]*replica{}}
	for _, id := range s.dir.copies() {
		r := v.use(id)
		r.reached.Store(s.dir.reached(r.dir))
		r.unused = true
	}
	return v
}

// use returns a task's replica, which is then kept until it has been set aside.
func (v *inventory) use(id assign.Task) *replica {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := cmp.Or(v.byTask[id], &replica{id: id, service: v.service, dir: v.service.dir.task(id)})
	v.byTask[id], r.unused = r, false
	return r
}

func (v *inventory) all() []*replica {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.byTask))
}

// copies is what the instance tells the group of its replicas.
func (v *inventory) copies() (copies []assign.Copy) {
	for _, r := range v.all() {
		if c := (assign.Copy{Task: r.id, Reached: r.reached.Load(), Warm: r.warm.Load()}); c.Reached > 0 || c.Warm {
			copies = append(copies, c)
		}
	}
	return copies
}

// setAside saves a replica that the instance has no more use for, unless the next
// assignment says otherwise.
func (l *loop) setAside(r *replica) {
	r.warm.Store(false)
	r.unused = true
	r.then(r.retire)
}

// removeUnused frees the disk of the copies that the group has done without since the
// last rebalance, and for long enough that their tasks' instance has not just restarted.
func (l *loop) removeUnused(now time.Time) {
	const sessions = 6
	if l.removed || len(*l.members.declined.Load()) > 0 || now.Sub(l.placedAt) < sessions*l.SessionTimeout {
		return
	}
	l.removed = true
	for _, r := range l.replicas.all() {
		if r.unused {
			r.unused = false
			r.then(func(context.Context) {
				if err := r.remove(); err != nil {
					l.Logger.Warn("could not remove a copy that is no longer needed", "task", r.String(), "cause", err)
					return
				}
				l.Logger.Info("removed a copy that is no longer needed", "task", r.String())
			})
		}
	}
}
