// Package processor runs a topology as a service: a member of a Kafka consumer
// group that commits outputs, state and offsets in one transaction.
//
// [Main] is a whole program. [Run] is the same service inside another one.
package processor

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/topology"
)

// Run processes the job until ctx ends, and then commits, leaves the group and
// returns nil. It retries failures that pass, such as a broker that is down, and
// returns an error for those that need a person.
//
// Run leaves the garbage collector's settings alone. Give MemoryLimit only the
// part of the process's memory that the job may use.
func Run(ctx context.Context, job *topology.Topology, config Config) error {
	if err := prepare(job, &config); err != nil {
		return err
	}
	return serve(ctx, job, &config)
}

func prepare(job *topology.Topology, config *Config) error {
	err := config.complete(job.Name())
	groups, mistakes := job.Groups(config.AppID)
	err = errors.Join(err, mistakes)
	for _, g := range groups {
		err = errors.Join(err, task.CheckKeys(g))
		for _, state := range g.States {
			if slices.Contains(config.DropStates, state.Name) {
				err = errors.Join(err, fmt.Errorf("WEIR_DROP_STATES: the job still declares state %q; to start it afresh, rename it", state.Name))
			}
		}
	}
	return err
}

// Main runs the job with its settings from the environment, until SIGTERM or
// SIGINT. It exits with 0 after a clean shutdown, 2 for a mistake in the settings
// or the job, and 1 when the service had to stop. Given a command on the command
// line, such as seek, it runs that instead.
func Main(job *topology.Topology) {
	MainFunc(func() (*topology.Topology, error) { return job, nil })
}

// MainFunc is [Main] for a job that is built from settings of its own. An error
// from load is reported together with the other mistakes.
func MainFunc(load func() (*topology.Topology, error)) { os.Exit(runMain(load)) }

func runMain(load func() (*topology.Topology, error)) int {
	call, err := parseCommand(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return exitCode(usageError{err})
	}

	config, unreadable := ConfigFromEnv()
	job, err := load()
	if call != nil && call.command.offline {
		config, unreadable = offlineConfig(os.Getenv, job)
	}
	if err == nil {
		err = prepare(job, &config)
	} else {
		// With no job, there is no telling whether it would have had a name.
		err = errors.Join(config.complete(cmp.Or(job, topology.New("job")).Name()), err)
	}
	if err := errors.Join(unreadable, err); err != nil {
		fmt.Fprintf(os.Stderr, "Cannot start:\n  %s\n", strings.ReplaceAll(withStrayVariables(err).Error(), "\n", "\n  "))
		return 2
	}
	config.warnOfStrayVariables()

	// The runtime's own variables win.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(newBudget(&config).heap)
	}
	if os.Getenv("GOMAXPROCS") == "" && config.servesState() {
		runtime.GOMAXPROCS(config.cores + spareThreads)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	if os.Getenv("GOGC") == "" {
		paceCollector(debug.SetMemoryLimit(-1))
	}
	if call != nil {
		// A command whose reader has gone, as head does, must still clean up.
		signal.Ignore(syscall.SIGPIPE)
		call.Config, call.job, call.in = &config, job, interruptible(ctx, os.Stdin)
		return exitCode(config.advise(call.run(ctx, call)))
	}
	if err := serve(ctx, job, &config); err != nil {
		config.Logger.Error("stopped", "cause", err)
		return failureCode(err)
	}
	return 0
}

// exitCode prints how a command has failed, if it has, and returns its exit code.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if !errors.Is(err, syscall.EPIPE) || errors.As(err, new(*net.OpError)) {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	return failureCode(err)
}

func failureCode(err error) int {
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}
