package processor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/weir/weir/topology"
)

// A command is something that every service can do besides running.
type command struct {
	name, summary, help string
	// define declares the flags, and returns the command itself.
	define func(*flag.FlagSet) commandFunc
}

type commandFunc func(ctx context.Context, c *Config, job *topology.Topology, out io.Writer) error

var commands = []command{rescaleCommand, seekCommand}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// countFlag declares a flag for a number that is decimal and not negative.
func countFlag(flags *flag.FlagSet, n *int, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		parsed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
		if *n = int(parsed); err != nil {
			return errors.New("it is not a whole number from 0 up")
		}
		return nil
	})
}

// parseCommand returns nil for the service itself. For [flag.ErrHelp], it has printed the help.
func parseCommand(args []string) (commandFunc, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if slices.Contains([]string{"-h", "-help", "--help", "help"}, args[0]) {
		fmt.Print(usage())
		return nil, flag.ErrHelp
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return nil, fmt.Errorf("there is no command %q.\n\n%s", args[0], usage())
	}
	c, flags := commands[i], flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := c.define(flags)
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Printf("Usage: %s %s [flags]\n\n%s\n\n", os.Args[0], c.name, c.help)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w; see %s --help", err, c.name)
	case flags.NArg() > 0:
		return nil, fmt.Errorf("%s takes only flags, not %q; see %[1]s --help", c.name, flags.Arg(0))
	}
	return run, nil
}

func usage() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s [command]\n\nWith no command, runs a Weir job until SIGTERM. The commands, which each take --help, are:\n\n", os.Args[0])
	for _, c := range commands {
		fmt.Fprintf(&b, "  %-8s %s\n", c.name, c.summary)
	}
	b.WriteString("\nAll are set up by these variables, shown with their defaults:\n\n")
	fields, _ := env.GetFieldParams(&Config{}) // the tags are right
	for _, f := range fields {
		fmt.Fprintf(&b, "  %s=%s\n", f.Key, f.DefaultValue)
	}
	b.WriteString("\nWEIR_BROKERS is required. The stock service also needs WEIR_APP_ID, and its job\nin WEIR_PIPELINE or WEIR_PIPELINE_FILE.\n")
	return b.String()
}
