package processor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/topology"
)

// An invocation is one run of a command. Results go to out, and all else to errs or the log.
type invocation struct {
	*Config
	command   command
	run       commandFunc
	job       *topology.Topology
	args      []string
	yes, json bool
	in        io.Reader
	out, errs io.Writer
}

// show writes a result: as JSON if that was asked for, and otherwise as text, whose tabs
// make columns.
func show[T any](call *invocation, result T, text string) error {
	if call.json {
		encoder := json.NewEncoder(call.out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	table := tabwriter.NewWriter(call.out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text)
	return cmp.Or(err, table.Flush())
}

// printable escapes what would break a line or a column, or command a terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// interruptible returns a reader that stops waiting when ctx ends.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	var start sync.Once
	return readerFunc(func(p []byte) (int, error) {
		start.Do(func() {
			go func() {
				_, err := bufio.NewReaderSize(struct{ io.Reader }{r}, 256<<10).WriteTo(in)
				in.CloseWithError(err)
			}()
		})
		return out.Read(p)
	})
}

// ending is the last line of a command that has changed something, or would have.
func (call *invocation) ending() string {
	if call.yes {
		return "Done.\n"
	}
	return "Nothing was changed. To do this, add --yes.\n"
}

// A meter logs how far long work has got. It is for one goroutine.
type meter struct {
	log         *slog.Logger
	doing, unit string
	// total is 0 if it is not known.
	done, total int64
	next        time.Time
}

const meterPeriod = 2 * time.Second

func (call *invocation) meter(doing, unit string, total int64) *meter {
	return &meter{log: call.Logger, doing: doing, unit: unit, total: total, next: time.Now().Add(meterPeriod)}
}

func (m *meter) add(n int64) {
	m.done += n
	now := time.Now()
	if now.Before(m.next) {
		return
	}
	if m.next = now.Add(meterPeriod); m.total > 0 {
		m.log.Info(m.doing, m.unit, m.done, "of", m.total)
	} else {
		m.log.Info(m.doing, m.unit, m.done)
	}
}
