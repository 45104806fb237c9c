package processor

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/assign"
)

func TestCommitIsEarlyOnlyWithNoBacklog(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		took, want time.Duration
		backlog    bool
	}{
		{took: 0, want: 100 * ms},
		{took: 30 * ms, want: 70 * ms},
		{took: 900 * ms, want: 50 * ms},
		{took: 30 * ms, backlog: true, want: 100 * ms},
	} {
		l := &loop{
			service: &service{Config: &Config{CommitInterval: 100 * ms}}, lastSeal: time.Unix(1, 0), lastTook: c.took,
			workers: map[assign.Task]*worker{{Partition: 0}: {queues: []queue{{}}}, {Partition: 1}: {queues: []queue{{}, {backlog: c.backlog}}}},
		}
		if got := l.commitDue().Sub(l.lastSeal); got != c.want {
			t.Errorf("after a commit of %v, with backlog %v, the next is due in %v, want %v", c.took, c.backlog, got, c.want)
		}
	}
}
