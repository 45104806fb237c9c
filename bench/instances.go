package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// An instance's name is its static ID in the group, and names its state folder.
const firstInstance, secondInstance = "first", "second"

// A deployment is the settings that differ between the starts of one run.
type deployment struct {
	standbys           int
	snapshots, queries bool
}

func (r *run) stateDir(instance string) string { return filepath.Join(r.dir, instance) }
func (r *run) snapshotDir() string             { return filepath.Join(r.dir, "snapshots") }

// start runs an instance on whatever its state folder holds.
func (r *run) start(instance string, d deployment) (*process, error) {
	log, err := os.Create(filepath.Join(r.dir, time.Now().Format("15:04:05.000-")+instance+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p, err := startProcess(r.contender.command(r), r.environment(instance, d), log)
	if err == nil {
		r.instances[instance] = p
	}
	return p, err
}

func (r *run) kill(instance string) error {
	p := r.instances[instance]
	delete(r.instances, instance)
	return errors.Join(p.ended(), p.kill())
}

func (r *run) stopAll() (err error) {
	for _, p := range r.instances {
		err = errors.Join(err, p.stop())
	}
	clear(r.instances)
	return err
}

// logTails is how the logs of the last few processes end.
func (r *run) logTails() string {
	const logs, limit = 3, 3000
	paths, _ := filepath.Glob(filepath.Join(r.dir, "*.log")) // the pattern is well formed
	var tails strings.Builder
	for _, path := range paths[max(0, len(paths)-logs):] {
		text, err := os.ReadFile(path)
		if err != nil {
			text = []byte(err.Error())
		}
		fmt.Fprintf(&tails, "\nThe log %s ends:\n%s", filepath.Base(path), text[max(0, len(text)-limit):])
	}
	return tails.String()
}
