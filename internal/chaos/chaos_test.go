package chaos

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the input and of the schedule; 0 for a random one")
	faults = flag.Int("faults", len(harms)+2, "number of faults")
	outage = flag.Duration("outage", 0, "how long all the brokers are down, halfway through")
	broken = flag.String("break", "", "a bug to build into the service, to show that the run fails: fence or target")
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

func (in *instance) later(d time.Duration, mend func()) { in.mend, in.mendAt = mend, time.Now().Add(d) }

type run struct {
	*rig.Kafka
	*model
	t                         *testing.T
	binary, snapshots         string
	brokers                   []*rig.Broker
	instances                 []*instance
	schedule, input, settings *rand.Rand
	lastID                    int64
}

func encode(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func (r *run) feed(chosen ...int) {
	var records []*kgo.Record
	for _, key := range chosen {
		r.lastID++
		records = append(records, &kgo.Record{Topic: r.App + "-in", Key: []byte(strconv.Itoa(key)), Value: encode(r.input.Int64N(1000)), Timestamp: time.UnixMilli(r.lastID)})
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
		if mend := in.mend; mend != nil && time.Now().After(in.mendAt) {
			in.mend = nil
			mend()
		}
	}
}

func (r *run) feedUntil(what string, holds func() bool) {
	rig.Eventually(r.t, what, func() bool {
		r.step()
		return holds()
	})
}

func (r *run) feedFor(d time.Duration) {
	until := time.Now().Add(d)
	r.feedUntil("the moment", func() bool { return time.Now().After(until) })
}

func (r *run) busiest() *instance {
	return slices.MaxFunc(r.instances, func(a, b *instance) int { return a.Tasks("running") - b.Tasks("running") })
}

// start picks the backend and the number of standbys anew, since no result may depend on them.
func (r *run) start(in *instance) {
	in.Process = rig.Start(r.t, r.binary, "WEIR_BROKERS="+in.proxy.Address, "WEIR_APP_ID="+r.App, "WEIR_STATE_DIR="+in.dir,
		"WEIR_SESSION_TIMEOUT="+session.String(), "WEIR_TRANSACTION_TIMEOUT="+transaction.String(), "WEIR_MEMORY_LIMIT=128MiB",
		"WEIR_SNAPSHOT_URL=file://"+r.snapshots, "WEIR_SNAPSHOT_INTERVAL=3s",
		"WEIR_STATE_BACKEND="+[]string{"rocksdb", "rocksdb", "rocksdb", "memory"}[r.settings.IntN(4)],
		"WEIR_STANDBY_REPLICAS="+[]string{"0", "0", "1"}[r.settings.IntN(3)])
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

func count(byKey map[string][]string) int {
	return len(slices.Concat(slices.Collect(maps.Values(byKey))...))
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
	seed := cmp.Or(*seed, rand.Uint64())
	fmt.Printf("Seed %d, %d faults.\n", seed, *faults)
	random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }
	r := &run{t: t, snapshots: t.TempDir(), model: newModel(1 + 2 + 3), schedule: random(0), input: random(1), settings: random(2)}
	r.startBrokers()
	var err error
	r.binary, err = rig.Build(t.TempDir(), "./job", sabotage(t, *broken)...)
	rig.Check(t, err)
	var addresses []string
	for _, b := range r.brokers {
		addresses = append(addresses, b.Address)
	}
	t.Setenv("WEIR_TEST_BROKERS", strings.Join(addresses, ","))
	r.Kafka = rig.Connect(t)
	for _, suffix := range []string{"in", "out", "echoes", "rules", "labels", "windows", "pairs"} {
		r.Topic(suffix, partitions)
	}
	for n := range int64(3) {
		r.Produce(&kgo.Record{Topic: r.App + "-rules", Key: encode(n), Value: encode(n + 1)})
	}
	for key := range 11 {
		r.Produce(&kgo.Record{Topic: r.App + "-labels", Key: []byte(strconv.Itoa(key)), Value: fmt.Append(nil, "label ", key)})
	}
	for range 3 {
		in := &instance{dir: t.TempDir(), backup: t.TempDir(), proxy: r.Proxy()}
		r.instances = append(r.instances, in)
		r.start(in)
	}

	var deck []string
	counts := map[string]int{}
	for n := range *faults {
		// Settling shows that work goes on, and keeps two brokers from being behind at once.
		const round = 10
		if n%round == 0 {
			r.settle()
			fmt.Printf("%d faults, %d records.\n", n, r.lastID)
			if *outage > 0 && n >= *faults/2 && counts["stop every broker"] == 0 {
				r.outage(*outage)
				counts["stop every broker"]++
				r.settle()
			}
		}
		r.feedFor(time.Duration(r.schedule.IntN(1200)) * time.Millisecond)
		if n%(3*round) == round {
			r.hideCommits(r.busiest())
			counts["hide commits behind a dead zombie's"]++
			continue
		}
		if n%(2*round) == round/2 {
			r.restartBroker()
			counts["restart a broker"]++
			continue
		}
		// Each kind comes once before any comes again, so that a short run has them all.
		if len(deck) == 0 {
			deck = slices.Sorted(maps.Keys(harms))
			r.schedule.Shuffle(len(deck), reflect.Swapper(deck))
		}
		// A fault that lasts runs its course, so the next goes to another instance.
		next, name := r.schedule.IntN(len(r.instances)), deck[0]
		deck = deck[1:]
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
	windows, pairs := r.windows(), r.pairs()
	for suffix, want := range map[string]int{"echoes": len(r.passed), "windows": count(windows), "pairs": count(pairs)} {
		// If some never come, the comparison says which.
		deadline := time.Now().Add(time.Minute)
		r.instances[0].Await("the "+suffix, func() bool { return len(r.Committed(r.App+"-"+suffix)) >= want || time.Now().After(deadline) })
	}
	r.instances[0].Stop()

	texts := func(suffix string) map[string][]string {
		return byKey(r.Committed(r.App+"-"+suffix), func(b []byte) string { return string(b) })
	}
	compare(t, "the outputs", texts("out"), r.outputs)
	compare(t, "the windows", sorted(texts("windows")), windows)
	compare(t, "the pairs", sorted(texts("pairs")), pairs)
	compare(t, "the echoes", byKey(r.Committed(r.App+"-echoes"), func(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }), r.echoes)
	if n := len(r.Committed(r.App + "-dlq")); n != r.deadLetters {
		t.Errorf("there are %d dead letters, not %d", n, r.deadLetters)
	}
	fmt.Printf("Checked %d records, %d windows and %d pairs after these faults: %v\n", r.lastID, count(windows), count(pairs), counts)
}
