package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

// skipped writes input that the application is to pass over.
func (a *app) skipped(n int) {
	for range n {
		a.Produce(a.record("0", 1000, ""))
	}
}

func TestSkippingLostInputIsAnExplicitChoice(t *testing.T) {
	a := newApp(t, stock, 1)
	dir := t.TempDir()
	a.run(dir, 100)
	a.skipped(3)
	a.truncate(a.in, 103)
	a.feed(100)

	a.command("seek", "--to", "available").Exits(0, "skips 3 offsets", "add --yes")
	a.start(dir).Exits(1, "3 offsets were deleted unread")
	a.command("seek", "--to", "Available", "--yes", "--json").Exits(0, `"from":100,"to":103}],"done":true`)
	a.finish(a.start(dir))
}

func TestSeekSettlesMovedOffsets(t *testing.T) {
	a := newApp(t, stock, 1)
	move := func(to int64) { rig.Check(t, a.Admin.CommitAllOffsets(a.Context(), a.App, a.offset(a.in, to))) }
	a.run(t.TempDir(), 100)
	move(7)
	a.command("seek", "--to", "position", "--yes").Exits(0, "none", "Done")
	a.run(t.TempDir(), 100)
	a.skipped(5)
	move(205)
	a.command("seek", "--to", "group", "--yes").Exits(0, "skips 5 offsets")
	a.finish(a.start(t.TempDir()))
}

func TestSeekToATimeAnOffsetAndTheEnds(t *testing.T) {
	a := newApp(t, stock, 1)
	a.run(t.TempDir(), 100)
	a.skipped(4)
	later := time.Now().Add(time.Minute).Truncate(time.Second)
	stamped := a.counted("0", "")
	stamped.Timestamp = later
	a.Produce(stamped)

	for to, says := range map[string]string{"start": "goes back 100", "end": "skips 5", "102": "skips 2", "2999-01-01T00:00:00Z": "skips 5"} {
		a.command("seek", "--to", to).Exits(0, says)
	}
	a.command("seek", "--to", "106", "--yes").Exits(1, "outside 0 to 105")
	a.command("seek", "--to", "2027-01-02 15:04").Exits(2, "a time with its zone")
	a.command("seek", "--to", "end", "--topic", "other").Exits(2, `no input "other"`)
	a.command("seek", "--to", "end", "--partition", "1").Exits(2, "no partition 1")
	a.command("seek", "--to", "end", "--partition", "-2").Exits(2, "from 0 up")
	a.command("seek", "--help").Exits(0, "available")
	a.command("seek", "--to", later.Format("2006-01-02 15:04:05Z07:00"), "--yes").Exits(0, "skips 4")
	a.finish(a.start(t.TempDir()))
}

func TestSeekMovesTasksThatHaveNeverRun(t *testing.T) {
	a := newApp(t, stock, 1)
	a.skipped(5)
	rig.Check(t, a.Admin.CommitAllOffsets(a.Context(), a.App, a.offset(a.in, 1)))
	a.truncate(a.in, 5)
	a.command("seek", "--to", "available", "--yes").Exits(0, "skips 4")
	a.feed(100)
	a.finish(a.start(t.TempDir()))
}

func TestSeekMovesPartitionsThatWereAdded(t *testing.T) {
	a := newApp(t, stock, 1)
	a.env = append(a.env, "WEIR_PIPELINE={source: {topic: "+a.in+"}, sink: {topic: "+a.out+"}}")
	a.run(t.TempDir(), 10)
	a.Grow(a.in, 2)
	a.feed(100)
	a.command("seek", "--to", "end", "--yes").Exits(0, "Done")
	a.run(t.TempDir(), 10)
	if n := len(a.Committed(a.out)); n != 20 {
		t.Errorf("%d records were copied, not 20", n)
	}
}

func TestSeekAdoptsARecreatedInput(t *testing.T) {
	a := newApp(t, stock, 1)
	a.run(t.TempDir(), 100)
	a.Delete(a.in)
	a.Topic("in", 1)
	rig.Check(t, a.Client().ProduceSync(a.Context(), a.batch(50)...).FirstErr())
	a.command("seek", "--to", "available", "--yes").Exits(1, "deleted and created again")
	a.command("seek", "--to", "start", "--yes").Exits(0, "Done")
	p := a.start(t.TempDir())
	a.drain(p)
	a.verify()
}

func TestSeekAndInstancesExcludeEachOther(t *testing.T) {
	a := newApp(t, stock, 1)
	p := a.start(t.TempDir())
	a.feed(100)
	a.drain(p)
	a.command("seek", "--to", "start", "--yes").Exits(1, "has members", "stop every instance")
	p.Stop()

	proxy, env := a.Proxy(), a.env
	held, release := make(chan struct{}), make(chan struct{})
	proxy.At(kmsg.Produce, 1, func(_ kmsg.Key, _ []byte, forward func()) bool {
		close(held)
		<-release
		return rig.Pass(forward)
	})
	seek := rig.StartCommand(t, strings.Fields(a.binary+" seek --to end --yes"), append(env, "WEIR_BROKERS="+proxy.Address)...)
	<-held
	a.start(t.TempDir()).Exits(1, "in use by a command")
	close(release)
	seek.Exits(0, "Done")
	a.finish(a.start(t.TempDir()))
}
