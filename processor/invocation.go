package processor

import (
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/topology"
)

// An invocation is one run of a command. Results go to out, and all else to the log.
type invocation struct {
	*Config
	command   command
	run       commandFunc
	job       *topology.Topology
	args      []string
	yes, json bool
	in        io.Reader
	out       io.Writer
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
