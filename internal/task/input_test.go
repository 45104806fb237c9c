package task_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

func TestSourcesAreMergedByTimeAndABacklogIsWaitedFor(t *testing.T) {
	var seen []string
	core := openJob(t, memory.NewBudget(0).Open(), func(job *topology.Topology) {
		// The second's times are the lengths of its values.
		other := text("other").TimeFrom(func(r record) (time.Time, error) { return time.UnixMilli(int64(len(r.Value))), nil })
		topology.Merge(topology.Source(job, text("in")), topology.Source(job, other)).Filter(func(r record) bool {
			seen = append(seen, r.Value)
			return false
		})
	})
	core.SetEnds(task.Ends{Sources: []task.SourceEnd{{Stable: 2, High: 2}, {Stable: 3, High: 3}}})
	others := inputs("k=22", "k=666666", "k=7777777")
	waiting := [][]*kgo.Record{inputs("k=5", "k=five"), nil}
	step := func(want ...string) {
		t.Helper()
		for core.Ready(waiting) {
			check(t, core.Process(waiting, 0, unlimited))
		}
		if !slices.Equal(seen, want) {
			t.Fatalf("got %q, want %q", seen, want)
		}
	}
	step()
	waiting[1] = others[:1]
	step("22")
	waiting[1] = others[1:]
	step("22", "5", "five", "666666", "7777777")
}
