package topologytest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/stores"
	"github.com/weir/weir/topology"
)

// Run runs test once as [New] would, and then again for each of several seeds, with
// commits at random points, aborts, crashes, lost disks and caches as small as
// nothing. Every run must give the same outputs, dead letters and state.
//
// That catches a job which remembers something outside its state, or reads the real
// clock. job is called once for each run.
func Run(t *testing.T, job func() *topology.Topology, test func(*testing.T, *Driver), options ...Option) {
	t.Helper()
	s := newSettings(options)
	var want []string
	ok := t.Run("no faults", func(t *testing.T) {
		d := start(t, job(), s, nil)
		test(t, d)
		want = d.transcript()
	})
	for seed := 1; ok && seed <= s.seeds; seed++ {
		ok = t.Run(fmt.Sprint("faults from seed ", seed), func(t *testing.T) {
			d := start(t, job(), s, rand.New(rand.NewPCG(uint64(seed), 0)))
			test(t, d)
			if difference := differ(d.transcript(), want); difference != "" {
				t.Fatal("crashes and aborts changed the results; is something remembered outside state?\n" + difference)
			}
		})
	}
}

func differ(got, want []string) string {
	got, want = append(got, "nothing more"), append(slices.Clip(want), "nothing more")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Sprintf("with faults: %.500s\nwithout:     %.500s", got[i], want[i])
		}
	}
	return ""
}

// transcript lists all that has been committed, in a form that faults must not change.
func (d *Driver) transcript() (lines []string) {
	d.commit()
	for _, r := range d.tasks {
		for _, topic := range append(slices.Clone(r.group.Sinks[len(r.group.Outlets):]), deadLetterTopic) {
			for _, record := range r.log.topics[topic] {
				// Offsets in an internal topic depend on how often tasks have opened.
				headers := slices.DeleteFunc(headersOf(record), func(h topology.Header) bool { return h.Key == "weir.stack" || h.Key == "weir.offset" })
				lines = append(lines, fmt.Sprintf("to %s: %q = %q at %d with %q", topic, record.Key, record.Value, record.Timestamp.UnixMilli(), headers))
			}
		}
		for i, state := range r.group.States {
			entries := r.log.compacted(state.Name)
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				value := entries[key]
				// A list's numbering is of no account, nor is an age that no TTL goes by.
				if state.Kind == stores.KindList || state.Kind == stores.KindOperatorList || state.Kind == stores.KindUnionList {
					key = key[:len(key)-8]
				}
				if at := stores.WrittenAt(value); at >= r.store.Expiry(i).Floor {
					lines = append(lines, fmt.Sprintf("in %s: %q = %q at %d", state.Name, key, stores.Payload(value), at*min(1, int64(state.TTL))))
				}
			}
		}
	}
	return lines
}

// chance is true one time in n, and never in a run with no faults.
func (d *Driver) chance(n int) bool { return d.random != nil && d.random.IntN(n) == 0 }

// harm may commit, save or crash, and reports whether it crashed.
func (r *runner) harm() (crashed bool) {
	d := r.driver
	if d.chance(3) {
		r.commitUpTo(1)
		if d.chance(2) {
			r.save(d.random.IntN(1 << d.random.IntN(14)))
		}
	}
	if !d.chance(6) {
		return false
	}
	r.close()
	if d.chance(3) {
		r.disk = d.disk()
	}
	r.open(r.pending[0].now)
	return true
}
