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

	"github.com/weir/weir/internal/spelling"
)

// A command is something that every service can do besides running.
type command struct {
	// name is one word or two. operands shows what it takes besides flags, if anything.
	name, operands, summary, help string
	// changes gives it --yes. offline is set if it needs the job alone, and no brokers.
	changes, offline bool
	// define declares its own flags, and returns the command itself.
	define func(*flag.FlagSet) commandFunc
}

type commandFunc func(ctx context.Context, call *invocation) error

var commands = []command{
	tryCommand,
	describeCommand,
	checkCommand,
	dlqListCommand,
	dlqReplayCommand,
	rescaleCommand,
	resetCommand,
	seekCommand,
	stateDumpCommand,
	stateImportCommand,
	stateVerifyCommand,
}

// A usageError is a mistake on the command line, or in the settings.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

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

func asksForHelp(arg string) bool {
	return slices.Contains([]string{"-h", "-help", "--help", "help"}, arg)
}

// findCommand returns the command that args start with, and the rest of them.
func findCommand(args []string) (command, []string, error) {
	var names []string
	typed := args[0]
	for _, c := range commands {
		words := strings.Fields(c.name)
		if slices.EqualFunc(words, args[:min(len(words), len(args))], strings.EqualFold) {
			return c, args[len(words):], nil
		}
		if names = append(names, c.name); words[0] == args[0] && len(args) > 1 {
			typed = args[0] + " " + args[1]
		}
	}
	if slices.ContainsFunc(strings.Fields(typed), asksForHelp) {
		fmt.Print(usage())
		return command{}, nil, flag.ErrHelp
	}
	return command{}, nil, fmt.Errorf("there is no command %q%s. The commands are: %s", typed, spelling.Hint(typed, names), strings.Join(names, ", "))
}

// parseCommand returns nil for the service itself. For [flag.ErrHelp], it has printed the help.
func parseCommand(args []string) (*invocation, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if args[0] == "help" && len(args) > 1 {
		args = append(slices.Clone(args[1:]), "--help")
	}
	c, args, err := findCommand(args)
	if err != nil {
		return nil, err
	}
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	call := &invocation{command: c, out: os.Stdout, errs: os.Stderr, run: c.define(flags)}
	flags.BoolVar(&call.json, "json", false, "write JSON")
	if c.changes {
		flags.BoolVar(&call.yes, "yes", false, "do it, rather than only show what it would do")
	}
	// Flags may follow operands.
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		call.args = append(call.args, flags.Arg(0))
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Printf("Usage: %s\n\n%s\n\n", strings.TrimSpace(fmt.Sprintln(os.Args[0], c.name, "[flags]", c.operands)), c.help)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w; see %s --help", err, c.name)
	case len(call.args) > 0 && c.operands == "":
		return nil, fmt.Errorf("%s takes only flags, not %q; see %[1]s --help", c.name, call.args[0])
	}
	return call, nil
}

func usage() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s [command]\n\nWith no command, runs a Weir job until SIGTERM. The commands, which each take --help, are:\n\n", os.Args[0])
	for _, c := range commands {
		fmt.Fprintf(&b, "  %-13s %s\n", c.name, c.summary)
	}
	b.WriteString("\nAll are set up by these variables, shown with their defaults:\n\n")
	fields, _ := env.GetFieldParams(&Config{}) // the tags are right
	defaults := map[string]string{}
	for _, f := range fields {
		defaults[f.Key] = f.DefaultValue
	}
	for _, name := range slices.Sorted(slices.Values(knownVariables())) {
		fmt.Fprintf(&b, "  %s=%s\n", variablePrefix+name, defaults[variablePrefix+name])
	}
	b.WriteString("\nWEIR_BROKERS is required, except by try and describe. The stock service also needs\nWEIR_APP_ID, and its job in WEIR_PIPELINE or WEIR_PIPELINE_FILE.\n")
	return b.String()
}
