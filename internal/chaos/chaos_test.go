//go:build chaos

package chaos

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

var (
	seed   = flag.Uint64("seed", rand.Uint64(), "seed of the input and of the schedule")
	faults = flag.Int("faults", 500, "number of faults")
)

const (
	partitions = 6
	keys       = 600
	session    = 6 * time.Second
	// A dead instance's transaction stays open well after its tasks have moved.
	transaction = 15 * time.Second
)

// An instance is one place in the deployment, which a series of processes fills.
type instance struct {
	*rig.Process // nil while it is scaled away
	dir, backup  string
	proxy        *rig.Proxy
	// mend ends the freeze or the cut that it is in, at mendAt.
	mend   func()
	mendAt time.Time
}

type run struct {
	*rig.Kafka
	*model
	t               *testing.T
	binary          string
	brokers         []*broker
	instances       []*instance
	schedule, input *rand.Rand
	lastID          int64
}

func number(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func (r *run) feed(chosen ...int) {
	var records []*kgo.Record
	for _, key := range chosen {
		r.lastID++
		records = append(records, &kgo.Record{Topic: r.App + "-in", Key: []byte(strconv.Itoa(key)), Value: number(r.input.Int64N(1000)), Timestamp: time.UnixMilli(r.lastID)})
	}
	r.Produce(records...)
	for _, record := range records {
		r.add(record.Partition, string(record.Key), record.Timestamp.UnixMilli(), int64(binary.BigEndian.Uint64(record.Value)))
	}
}

// step feeds a few records, and ends the faults whose time is up.
func (r *run) step() {
	r.feed(r.input.Perm(keys)[:10]...)
	for _, in := range r.instances {
		if in.Process != nil && in.Exited() {
			r.t.Fatal("an instance exited by itself")
		}
		if in.mend != nil && time.Now().After(in.mendAt) {
			in.mend()
			in.mend = nil
		}
	}
}

func (r *run) feedUntil(what string, holds func() bool) {
	rig.Eventually(r.t, what, func() bool {
		r.step()
		return holds()
	})
}

func (r *run) start(in *instance) {
	in.Process = rig.Start(r.t, r.binary, "WEIR_BROKERS="+in.proxy.Address, "WEIR_APP_ID="+r.App, "WEIR_STATE_DIR="+in.dir,
		"WEIR_SESSION_TIMEOUT="+session.String(), "WEIR_TRANSACTION_TIMEOUT="+transaction.String(), "WEIR_MEMORY_LIMIT=128MiB")
}

// restart kills an instance, does something to its copies, and starts it again.
func (r *run) restart(in *instance, harm func(tasks string) error) {
	in.Kill()
	rig.Check(r.t, harm(filepath.Join(in.dir, "tasks")))
	r.start(in)
}

// lasting begins a fault that may or may not outlast the instance's session.
func (r *run) lasting(in *instance, begin, end func()) {
	begin()
	in.mend, in.mendAt = end, time.Now().Add(time.Duration(r.schedule.Int64N(int64(2*session))))
}

func (r *run) freezeInACommit(in *instance) {
	at, forwarded, victim := []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}[r.schedule.IntN(3)], r.schedule.IntN(2) == 0, in.Process
	done := in.proxy.At(at, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
		if forwarded {
			forward()
		}
		victim.Freeze()
		return false
	})
	// It may have no tasks just now.
	deadline := time.Now().Add(time.Second)
	r.feedUntil("a commit", func() bool { return done() || time.Now().After(deadline) })
	in.proxy.Set(nil)
}

var harms = map[string]func(*run, *instance){
	"kill": func(r *run, in *instance) { r.restart(in, func(string) error { return nil }) },
	"kill in a commit": func(r *run, in *instance) {
		r.freezeInACommit(in)
		r.restart(in, func(string) error { return nil })
	},
	"lose the machine in a commit": func(r *run, in *instance) {
		r.freezeInACommit(in)
		in.Kill()
		in.dir = r.t.TempDir()
		r.start(in)
	},
	// It wakes with its tasks gone, and hears nothing from the group until it has
	// had the time to commit.
	"make a zombie": func(_ *run, in *instance) {
		in.Freeze()
		in.mendAt, in.mend = time.Now().Add(session+2*time.Second), func() {
			until := time.Now().Add(time.Second)
			in.proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
				return (key != kmsg.Heartbeat || time.Now().After(until)) && rig.Pass(forward)
			})
			in.Thaw()
		}
	},
	"lose the disk": func(r *run, in *instance) { r.restart(in, os.RemoveAll) },
	"go back to an old disk": func(r *run, in *instance) {
		r.restart(in, func(tasks string) error {
			return cmp.Or(os.MkdirAll(tasks, 0o700), os.Rename(tasks, in.backup+".new"), os.Rename(in.backup, tasks), os.Rename(in.backup+".new", in.backup))
		})
	},
	"damage a file": func(r *run, in *instance) {
		where := r.schedule.Float64()
		r.restart(in, func(tasks string) error {
			tables, _ := filepath.Glob(filepath.Join(tasks, "*", "*", "*.sst"))
			if len(tables) == 0 {
				return nil
			}
			table := tables[int(where*float64(len(tables)))]
			data, err := os.ReadFile(table)
			if len(data) > 0 {
				data[int(where*float64(len(data)))]++
			}
			return cmp.Or(err, os.WriteFile(table, data, 0o600))
		})
	},
	"freeze": func(r *run, in *instance) { r.lasting(in, in.Freeze, in.Thaw) },
	"cut off": func(r *run, in *instance) {
		// The brokers may or may not get the requests whose answers are lost.
		forwarded := r.schedule.IntN(2) == 0
		r.lasting(in, func() {
			in.proxy.Set(func(_ kmsg.Key, _ []byte, forward func()) bool {
				if forwarded {
					forward()
				}
				return false
			})
		}, func() { in.proxy.Set(nil) })
	},
	"scale": func(r *run, in *instance) {
		in.Get("/healthz") // by then it handles the signal
		in.Stop()
		in.Process = nil
		in.mend, in.mendAt = func() { r.start(in) }, time.Now().Add(time.Duration(r.schedule.IntN(5000))*time.Millisecond)
	},
}

func (r *run) restartBroker() {
	b := r.brokers[r.schedule.IntN(len(r.brokers))]
	b.kill()
	b.start()
}

// settle waits until the faults have ended, the brokers are whole and all input is committed.
func (r *run) settle() {
	r.feedUntil("the faults to end", func() bool {
		return !slices.ContainsFunc(r.instances, func(in *instance) bool { return in.mend != nil })
	})
	r.feedUntil("every replica to be in sync", func() bool {
		topics, err := r.Admin.ListTopicsWithInternal(r.Context())
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				if len(p.ISR) < len(r.brokers) {
					return false
				}
			}
		}
		return err == nil
	})
	r.instances[0].Await("all input to be committed", func() bool { return r.Lag(r.App+"-in") == 0 })
}

func byKey[T any](records []*kgo.Record, decode func([]byte) T) map[string][]T {
	values := map[string][]T{}
	for _, record := range records {
		values[string(record.Key)] = append(values[string(record.Key)], decode(record.Value))
	}
	return values
}

func compare[T comparable](t *testing.T, what string, got, want map[string][]T) {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		got, want := got[key], want[key]
		for i := range max(len(got), len(want)) {
			if i >= len(got) || i >= len(want) || got[i] != want[i] {
				t.Fatalf("%s of key %s, from number %d:\n got %v\nwant %v", what, key, i, got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
			}
		}
	}
}

func TestChaos(t *testing.T) {
	fmt.Printf("Seed %d, %d faults.\n", *seed, *faults)
	r := &run{t: t, brokers: startBrokers(t), model: newModel(1 + 2 + 3), schedule: rand.New(rand.NewPCG(*seed, 0)), input: rand.New(rand.NewPCG(*seed, 1))}
	var err error
	r.binary, err = rig.Build(t.TempDir(), "./job")
	rig.Check(t, err)
	var addresses []string
	for _, b := range r.brokers {
		addresses = append(addresses, b.address)
	}
	t.Setenv("WEIR_TEST_BROKERS", strings.Join(addresses, ","))
	r.Kafka = rig.Connect(t)
	for _, suffix := range []string{"in", "out", "echoes", "rules"} {
		r.Topic(suffix, partitions)
	}
	for n := range int64(3) {
		r.Produce(&kgo.Record{Topic: r.App + "-rules", Key: number(n), Value: number(n + 1)})
	}
	for range 3 {
		in := &instance{dir: t.TempDir(), backup: t.TempDir(), proxy: r.Proxy()}
		r.instances = append(r.instances, in)
		r.start(in)
	}

	names, counts := slices.Sorted(maps.Keys(harms)), map[string]int{}
	for n := range *faults {
		// Settling shows that work goes on, and keeps two brokers from being behind at once.
		const round = 10
		if n%round == 0 {
			r.settle()
			fmt.Printf("%d faults, %d records.\n", n, r.lastID)
		}
		until := time.Now().Add(time.Duration(r.schedule.IntN(1200)) * time.Millisecond)
		r.feedUntil("the next fault", func() bool { return time.Now().After(until) })
		if n%(2*round) == round/2 {
			r.restartBroker()
			counts["restart a broker"]++
			continue
		}
		// A fault that lasts runs its course, so the next goes to another instance.
		next, name := r.schedule.IntN(len(r.instances)), names[r.schedule.IntN(len(names))]
		r.feedUntil("an instance to harm", func() bool {
			next = (next + 1) % len(r.instances)
			return r.instances[next].mend == nil
		})
		harms[name](r, r.instances[next])
		counts[name]++
	}

	// One more record for each key shows its state: as the instances hold it, and then
	// as a new one restores it.
	r.feed(r.input.Perm(keys)...)
	r.settle()
	for _, in := range r.instances {
		in.Get("/healthz")
		in.Stop()
	}
	r.instances = []*instance{{dir: t.TempDir(), proxy: r.Proxy()}}
	r.start(r.instances[0])
	r.feed(r.input.Perm(keys)...)
	r.settle()
	var echoes []*kgo.Record
	for tries := 0; len(echoes) < int(r.lastID)-r.deadLetters && tries < 20; tries++ {
		echoes = r.Committed(r.App + "-echoes")
	}
	r.instances[0].Stop()

	compare(t, "the outputs", byKey(r.Committed(r.App+"-out"), func(b []byte) string { return string(b) }), r.outputs)
	compare(t, "the echoes", byKey(r.Committed(r.App+"-echoes"), func(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }), r.echoes)
	if n := len(r.Committed(r.App + "-dlq")); n != r.deadLetters {
		t.Errorf("there are %d dead letters, not %d", n, r.deadLetters)
	}
	fmt.Printf("Checked %d records after these faults: %v\n", r.lastID, counts)
}
