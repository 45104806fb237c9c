package deploy

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// kcat is built on librdkafka, which shares no code with the service's client.
func TestKcatReadsExactlyTheCommittedOutput(t *testing.T) {
	t.Parallel()
	m := newMaxima(t)
	brokers := strings.Join(m.Brokers, ",")
	want := map[string][]string{}
	produce := func(from, to int) {
		var lines strings.Builder
		for n := from; n < to; n++ {
			key := fmt.Sprint("capteur-é-", n%7)
			fmt.Fprintf(&lines, "%s:%d\n", key, n)
			want[key] = append(want[key], fmt.Sprintf("n=%d [%d,%d]", from, n, len(want[key])+1))
		}
		kcat := tool(t, "kcat", "-P", "-b", brokers, "-t", m.in, "-K:", "-z", "lz4", "-H", fmt.Sprint("n=", from), "-X", "enable.idempotence=true")
		kcat.Stdin = strings.NewReader(lines.String())
		output(t, kcat)
	}
	consume := func(isolation string) (byKey map[string][]string, n int) {
		byKey = map[string][]string{}
		kcat := tool(t, "kcat", "-C", "-b", brokers, "-t", m.out, "-e", "-q", "-f", `%k %h %s\n`,
			"-X", "fetch.wait.max.ms=10", "-X", "isolation.level="+isolation)
		for line := range strings.Lines(output(t, kcat)) {
			key, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			byKey[key] = append(byKey[key], rest)
			n++
		}
		return byKey, n
	}
	committed := func() bool { return m.Lag(m.in) == 0 }

	proxy := m.Proxy()
	m.pipeline = m.rename(`
source: {topic: readings}
steps:
  - aggregate: {name: totals, fields: {count: count()}}
  - map: '[value, totals.count]'
sink: {topic: maxima}`)
	env := append(m.env(t), "WEIR_BROKERS="+proxy.Address)
	doomed := rig.Start(t, binary(t), env...)
	produce(0, 100)
	doomed.Await("the first records to be committed", committed)

	// It dies with its outputs written, and about to commit them.
	var written atomic.Bool
	proxy.Set(func(key kmsg.Key, request []byte, forward func()) bool {
		if key == kmsg.Produce && bytes.Contains(request, []byte("[100,")) {
			written.Store(true)
		}
		if key == kmsg.EndTxn && written.Load() {
			doomed.Kill()
			return false
		}
		return rig.Pass(forward)
	})
	produce(100, 200)
	rig.Eventually(t, "the kill", doomed.Exited)

	p := rig.Start(t, binary(t), append(env, "WEIR_BROKERS="+brokers)...)
	produce(200, 300)
	p.Await("all records to be committed", committed)
	p.Stop()
	rig.Eventually(t, "the transactions' markers", func() bool {
		stable, err := m.Admin.ListCommittedOffsets(m.Context(), m.out)
		rig.Check(t, err)
		ends, err := m.Admin.ListEndOffsets(m.Context(), m.out)
		rig.Check(t, err)
		return encode(t, stable.KOffsets()) == encode(t, ends.KOffsets())
	})

	got, n := consume("read_committed")
	equal(t, "what kcat reads", got, want)
	if _, all := consume("read_uncommitted"); all <= n {
		t.Errorf("the output has %d records, of which %d are committed: none was aborted", all, n)
	}
}
