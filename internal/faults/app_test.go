package faults

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

// The same job, as a pipeline and in the Go API.
var stock, ledger string

// A job with every other kind of state.
var keeper string

// The same with no race detector, for tests of volume and of memory.
var plainStock, plainKeeper string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-faults")
	if err != nil {
		log.Fatal(err)
	}
	build := func(dir, pkg string, flags ...string) string {
		binary, buildErr := rig.Build(dir, pkg, flags...)
		err = cmp.Or(err, buildErr)
		return binary
	}
	// The product runs only in these, so the tests themselves need no race detector.
	stock, ledger, keeper = build(dir, "../../cmd/processor", "-race"), build(dir, "./ledger", "-race"), build(dir, "./keeper", "-race")
	plain := filepath.Join(dir, "plain")
	plainStock, plainKeeper = build(plain, "../../cmd/processor", "-race=false"), build(plain, "./keeper", "-race=false")
	code := 1
	if err != nil {
		log.Print(err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir) // it is only temporary
	os.Exit(code)
}

// An app is one test's application: its topics, what it has been fed, and what
// the model says it must commit.
type app struct {
	*rig.Kafka
	*model
	t       *testing.T
	binary  string
	in, out string
	env     []string
	random  *rand.Rand
	keys    int
	padding string // of each key
	lastID  int64
}

func newApp(t *testing.T, binary string, partitions int32, env ...string) *app {
	t.Parallel()
	a := &app{Kafka: rig.Connect(t), model: newModel(), t: t, binary: binary, keys: 200}
	a.in, a.out = a.Topic("in", partitions), a.Topic("out", 3)
	a.env = append([]string{
		"WEIR_BROKERS=" + strings.Join(a.Brokers, ","), "WEIR_APP_ID=" + a.App,
		"INPUTS=" + a.in, "OUTPUT=" + a.out, a.pipeline("totals"),
		// Tests set the least memory limit to get small caches. Its heap limit, with the race detector,
		// would have the collector take most of their time.
		"GOMEMLIMIT=1GiB",
	}, env...)

	name := fnv.New64()
	_, _ = name.Write([]byte(t.Name()))
	seed, _ := strconv.ParseUint(os.Getenv("WEIR_TEST_SEED"), 10, 64)
	a.random = rand.New(rand.NewPCG(seed, name.Sum64()))
	return a
}

func (a *app) pipeline(state string, settings ...string) string {
	return fmt.Sprintf(`WEIR_PIPELINE=
source: {topic: %s}
steps:
  - aggregate:
      name: %s
      %[4]s
      fields:
        count: count()
        sum: sum(value.n)
  - map: '{"id": value.id, "count": %[2]s.count, "sum": %[2]s.sum}'
sink: {topic: %[3]s}`, a.in, state, a.out, strings.Join(settings, "\n      "))
}

func (a *app) changelog() string     { return a.App + "-totals-changelog" }
func (a *app) positionTopic() string { return a.App + "-" + a.in + "-position" }

func (a *app) start(dir string, env ...string) *rig.Process {
	return rig.Start(a.t, a.binary, slices.Concat(a.env, []string{"WEIR_STATE_DIR=" + dir}, env)...)
}

// command starts one of the binary's commands.
func (a *app) command(args ...string) *rig.Process {
	return rig.StartCommand(a.t, append([]string{a.binary}, args...), append(slices.Clip(a.env), "WEIR_STATE_DIR="+a.t.TempDir())...)
}

// record makes the next input for a key. The model does not see it.
func (a *app) record(key string, n int64, do string) *kgo.Record {
	a.lastID++
	return &kgo.Record{Topic: a.in, Key: []byte(key), Value: fmt.Appendf(nil, `{"id":%d,"n":%d,"do":%q}`, a.lastID, n, do)}
}

// counted makes the next input for a key, and adds it to the model.
func (a *app) counted(key, do string) *kgo.Record {
	n := a.random.Int64N(2000) - 1000
	r := a.record(key, n, do)
	if a.add(key, a.lastID, n); do == "clear" {
		delete(a.state, key)
	}
	return r
}

// batch makes n inputs for random keys, and adds them to the model.
func (a *app) batch(n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = a.counted(strconv.Itoa(a.random.IntN(a.keys))+a.padding, "")
	}
	return records
}

func (a *app) feed(n int) { a.Produce(a.batch(n)...) }

// feedUntil keeps a trickle of input going until a condition holds.
func (a *app) feedUntil(what string, holds func() bool) {
	a.t.Helper()
	rig.Eventually(a.t, what, func() bool {
		a.feed(50)
		return holds()
	})
}

// feedFor keeps a trickle of input going for a while, to pick a moment at random.
func (a *app) feedFor(d time.Duration) {
	end := time.Now().Add(d)
	a.feedUntil("the moment", func() bool { return time.Now().After(end) })
}

// drain waits until all the input is committed, with p running throughout.
func (a *app) drain(p *rig.Process) {
	a.t.Helper()
	p.Await("all input to be committed", func() bool { return a.Lag(a.in) == 0 })
}

// run feeds n records to a new process, and shuts it down once it has committed them.
func (a *app) run(dir string, n int, env ...string) {
	a.t.Helper()
	p := a.start(dir, env...)
	a.feed(n)
	a.drain(p)
	p.Stop()
}

// verify compares the committed output with the model's.
func (a *app) verify() {
	a.t.Helper()
	rig.Check(a.t, a.compare(a.Committed(a.out)))
}

// finish shows that the output is right and, by one more record for every key,
// that the state is too: first as the given processes hold it, and then as a new
// instance restores it from the changelog.
func (a *app) finish(running ...*rig.Process) {
	a.t.Helper()
	touchAll := func(p *rig.Process) {
		var records []*kgo.Record
		for key := range a.want {
			records = append(records, a.counted(key, ""))
		}
		a.Produce(records...)
		a.drain(p)
	}
	touchAll(running[0])
	for _, p := range running {
		p.Stop()
	}
	fresh := a.start(a.t.TempDir())
	touchAll(fresh)
	fresh.Stop()
	a.verify()
}
