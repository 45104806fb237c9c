// Package processor runs a topology as a service: a member of a Kafka consumer
// group that commits outputs, state and offsets in one transaction.
//
// [Main] is a whole program. [Run] is the same service inside another one.
package processor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/caarlos0/env/v11"

	"github.com/weir/weir/topology"
)

// Run processes the job until ctx ends, and then commits, leaves the group and
// returns nil. It retries failures that pass, such as a broker that is down, and
// returns an error for those that need a person.
//
// Run leaves the garbage collector's settings alone. Give MemoryLimit only the
// part of the process's memory that the job may use.
func Run(ctx context.Context, job *topology.Topology, config Config) error {
	groups, err := prepare(job, &config)
	if err != nil {
		return err
	}
	return serve(ctx, groups, &config)
}

func prepare(job *topology.Topology, config *Config) ([]*topology.Group, error) {
	groups, err := job.Groups()
	err = errors.Join(config.complete(job.Name()), err)
	for _, g := range groups {
		for _, state := range g.States {
			if slices.Contains(config.DropStates, state.Name) {
				err = errors.Join(err, fmt.Errorf("WEIR_DROP_STATES: the job still declares state %q; to start it afresh, rename it", state.Name))
			}
		}
	}
	return groups, err
}

// Main runs the job with its settings from the environment, until SIGTERM or
// SIGINT. It exits with 0 after a clean shutdown, 2 for a mistake in the settings
// or the job, and 1 when the service had to stop.
func Main(job *topology.Topology) {
	MainFunc(func() (*topology.Topology, error) { return job, nil })
}

// MainFunc is [Main] for a job that is built from settings of its own. An error
// from load is reported together with the other mistakes.
func MainFunc(load func() (*topology.Topology, error)) { os.Exit(runMain(load)) }

func runMain(load func() (*topology.Topology, error)) int {
	if len(os.Args) > 1 {
		if arg := os.Args[1]; arg == "-h" || arg == "-help" || arg == "--help" || arg == "help" {
			fmt.Print(usage())
			return 0
		}
		fmt.Fprintf(os.Stderr, "Unknown argument %q.\n\n%s", os.Args[1], usage())
		return 2
	}

	config, unreadable := ConfigFromEnv()
	var groups []*topology.Group
	job, err := load()
	if err == nil {
		groups, err = prepare(job, &config)
	} else {
		err = errors.Join(config.complete(""), err)
	}
	if err := errors.Join(unreadable, err); err != nil {
		fmt.Fprintf(os.Stderr, "Cannot start:\n  %s\n", strings.ReplaceAll(err.Error(), "\n", "\n  "))
		return 2
	}

	// The runtime's own variables win.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(newBudget(&config).heap)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := serve(ctx, groups, &config); err != nil {
		config.Logger.Error("stopped", "cause", err)
		return 1
	}
	return 0
}

func usage() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s\n\nRuns a Weir job until SIGTERM. It is set up by these variables, shown with their defaults:\n\n", os.Args[0])
	fields, _ := env.GetFieldParams(&Config{}) // the tags are right
	for _, f := range fields {
		fmt.Fprintf(&b, "  %s=%s\n", f.Key, f.DefaultValue)
	}
	b.WriteString("\nWEIR_BROKERS is required. The stock service also needs WEIR_APP_ID, and its job\nin WEIR_PIPELINE or WEIR_PIPELINE_FILE.\n")
	return b.String()
}
