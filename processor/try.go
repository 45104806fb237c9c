package processor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/internal/trial"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

var tryCommand = command{
	name: "try", operands: "[[TOPIC=]FILE ...]", offline: true,
	summary: "Runs the job on JSON Lines, with no broker, and prints its outputs.",
	help: `Runs the job on JSON Lines, with no broker, and prints each output as a line of JSON. Each line
is one record's value or, with --kcat, an envelope as kcat -J writes it. With no FILE, or with -,
it reads standard input. TOPIC is the job's first source unless it is given; tables are read first.

Windows close at the end of the input. A line that fails is reported by its number, and the
rest go on; the exit code is then 1.`,
	define: func(flags *flag.FlagSet) commandFunc {
		t := &try{inputs: map[string]topology.Port{}, outputs: map[string]topology.Port{}}
		flags.BoolVar(&t.envelopes, "kcat", false, "read kcat's envelopes, which have keys, timestamps, headers and topics")
		flags.Func("key", "the `key` of each record that has none", func(key string) error {
			t.key = &key
			return nil
		})
		return t.run
	},
}

type try struct {
	*invocation
	envelopes bool
	key       *string

	inputs, outputs map[string]topology.Port
	trial           *trial.Trial
	files           []triedFile
	printed         *bufio.Writer
	line            []byte
	failures        int
}

// A triedFile's records have offsets that count the lines of all files so far.
type triedFile struct {
	path, topic string
	// named is set if the topic was given.
	named bool
	// base is the offset before its first line.
	base int64
}

func (t *try) run(ctx context.Context, call *invocation) error {
	t.invocation, t.printed = call, bufio.NewWriterSize(call.out, 64<<10)
	groups, err := t.job.Groups(t.AppID)
	if err != nil {
		return err
	}
	t.detach(groups)
	return inScratch(func(dir string) error { return t.runIn(ctx, groups, dir) })
}

func (t *try) runIn(ctx context.Context, groups []*topology.Group, dir string) (err error) {
	budget := newBudget(t.Config)
	engine := newEngine(t.StateBackend, budget.backend)
	defer engine.close()
	t.trial, err = trial.New(trial.Config{Groups: groups, CacheBytes: budget.cache, Output: t.print, Failed: t.failed, Backend: func() (stores.Backend, error) {
		own, err := os.MkdirTemp(dir, "")
		if err != nil {
			return nil, err
		}
		return engine.open(own)
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.trial.Close()) }()
	if err = t.chooseFiles(inputsOf(groups...)); err == nil {
		err = t.readAll(ctx)
	}
	if err = cmp.Or(err, t.printed.Flush()); err == nil && t.failures > 0 {
		return fmt.Errorf("failures: %d", t.failures)
	}
	return err
}

func (t *try) detach(groups []*topology.Group) {
	for _, g := range groups {
		for _, port := range g.Ports {
			if port.Writes {
				t.outputs[port.Topic] = port
			} else {
				t.inputs[port.Topic] = port
			}
			for _, remote := range port.Remotes() {
				remote.Detach()
			}
		}
	}
}

func (t *try) chooseFiles(sources []string) error {
	first := sources[max(0, slices.IndexFunc(sources, func(topic string) bool { return !t.trial.IsTable(topic) }))]
	if len(t.args) == 0 {
		t.args = []string{"-"}
	}
	for _, arg := range t.args {
		f := triedFile{path: arg, topic: first, base: math.MaxInt64}
		if _, err := os.Stat(arg); err != nil && arg != "-" {
			if f.topic, f.path, f.named = strings.Cut(arg, "="); !f.named {
				return usageError{err}
			}
			if _, err = os.Stat(f.path); f.path == "-" {
				err = nil
			}
			if err := cmp.Or(t.checkInput(f.topic), err); err != nil {
				return usageError{err}
			}
		}
		t.files = append(t.files, f)
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(t.files, func(a, b triedFile) int { return rank[t.trial.IsTable(a.topic)] - rank[t.trial.IsTable(b.topic)] })
	return nil
}

func (t *try) checkInput(topic string) error {
	if _, ok := t.inputs[topic]; ok {
		return nil
	}
	names := slices.Sorted(maps.Keys(t.inputs))
	return fmt.Errorf("the job does not read topic %.300q%s; it reads %s", topic, spelling.Hint(topic, names), strings.Join(names, ", "))
}

func (t *try) readAll(ctx context.Context) error {
	var record kgo.Record
	progress := t.meter("trying", "lines", 0)
	for i := range t.files {
		f := &t.files[i]
		f.base = record.Offset
		file, err := t.open(f.path)
		if err != nil {
			return err
		}
		// Whenever it may have to wait for more, what has come so far is shown.
		in := bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
			progress.add(record.Offset - progress.done)
			if err := cmp.Or(t.trial.Flush(), t.printed.Flush()); err != nil {
				return 0, err
			}
			return file.Read(p)
		}), 256<<10)
		err = eachLine(ctx, in, func(number int, line []byte) error {
			record = kgo.Record{Topic: f.topic, Offset: f.base + int64(number), Timestamp: t.trial.Now()}
			if err := t.parse(f, line, &record); err != nil {
				return t.failed(task.DeadLetter{Record: record, Cause: err.Error()})
			}
			return t.trial.Send(&record)
		})
		if file.Close(); err != nil {
			return fmt.Errorf("%s: %w", f.name(), err)
		}
	}
	return t.trial.Finish()
}

func (f *triedFile) name() string {
	if f.path == "-" {
		return "standard input"
	}
	return f.path
}

func (t *try) failed(d task.DeadLetter) error {
	t.failures++
	failure := struct {
		File  string `json:"file,omitempty"`
		Line  int64  `json:"line,omitempty"`
		Error string `json:"error"`
	}{Error: d.Cause}
	if d.Timers != "" {
		failure.Error = fmt.Sprintf("the timer of %s for key %.200q at %s: %s", d.Timers, d.Record.Key, d.Record.Timestamp.UTC().Format(time.RFC3339Nano), d.Cause)
	} else if strings.Contains(d.Cause, "the key is null") && t.key == nil && !t.envelopes {
		failure.Error += "; give keys with --key or --kcat"
	}
	where := "at the end of the input"
	for _, f := range t.files {
		if line := d.Record.Offset - f.base; line > 0 {
			failure.File, failure.Line, where = f.name(), line, fmt.Sprintf("%s: line %d", f.name(), line)
		}
	}
	errs := *t.invocation
	errs.out = t.errs
	return show(&errs, failure, where+": "+printable(failure.Error)+"\n")
}
