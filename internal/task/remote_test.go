package task_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/internal/task"
	"github.com/weir/weir/stores"
	"github.com/weir/weir/stores/memory"
	"github.com/weir/weir/topology"
)

// A flaky codec is unavailable for one call, counting from 1.
type flaky struct {
	codec.Codec[string]
	calls, failAt int
}

func (f *flaky) call() error {
	if f.calls++; f.calls == f.failAt {
		return codec.ErrUnavailable
	}
	return nil
}

func (f *flaky) Encode(dst []byte, v *string) ([]byte, error) { return append(dst, *v...), f.call() }

func (f *flaky) Decode(data []byte, v *string) error {
	*v = string(data)
	return f.call()
}

// Whichever call fails, be it for the order of a merge, a record or a timer, the result is the same.
func TestAnOutageLeavesNoTrace(t *testing.T) {
	for failAt := 0; ; failAt++ {
		c := &flaky{Codec: codec.String, failAt: failAt}
		core := openJob(t, memory.NewBudget(0).Open(), func(job *topology.Topology) {
			source := func(name string) *stream {
				return topology.Source(job, topology.NewTopic(name, codec.String, c).TimeFrom(func(r record) (time.Time, error) {
					ms, err := strconv.Atoi(r.Value)
					return time.UnixMilli(int64(ms)), err
				}))
			}
			topology.Process(topology.Merge(source("a"), source("b")), "p", func(s *scope) handler {
				seen := stores.NewReducing(s.State, "seen", codec.String, func(a, b string) string { return a + b })
				timers := s.ProcessingTimers("timers", func(topology.Timer[string]) error {
					s.Emit(seen.Add("t"))
					return nil
				})
				return func(r record) error {
					if r.Value == "2" {
						timers.Set(s.Now())
					}
					s.Emit(seen.Add(r.Value))
					return nil
				}
			}).Sink(topology.NewTopic("out", codec.String, c))
		})

		failures := 0
		for waiting := [][]*kgo.Record{inputs("k=1", "k=3"), inputs("k=2", "k=4")}; len(waiting[0])+len(waiting[1]) > 0; {
			if err := core.Process(waiting, 1000, unlimited); errors.Is(err, codec.ErrUnavailable) && errors.As(err, new(*task.RecordError)) {
				failures++
			} else {
				check(t, err)
			}
		}
		var got []string
		epoch := core.Seal(1000)
		for i := range epoch.Len() {
			var r kgo.Record
			if epoch.Message(i, &r); r.Topic == "out" || r.Topic == "dlq" {
				got = append(got, string(r.Value))
			}
		}
		if strings.Join(got, " ") != "1 12 12t 12t3 12t34" {
			t.Errorf("with call %d failing: %q", failAt, got)
		}
		if failAt > 0 && failures == 0 {
			if failAt <= c.calls {
				t.Errorf("the failure of call %d was not reported", failAt)
			}
			return
		}
	}
}

func TestStateCannotGoByRegistryKeys(t *testing.T) {
	for _, rekeyed := range []bool{false, true} {
		job, keys := topology.New("job"), registry.Avro[string](registry.Detached(), registry.Schema{Text: `"string"`})
		in := topology.Source(job, topology.NewTopic("in", keys, codec.String))
		if rekeyed {
			in = topology.KeyBy(in, "keys", keys, codec.String, func(r record) (string, error) { return r.Key, nil })
		}
		topology.Process(in, "p", func(s *scope) handler {
			stores.NewValue(s.State, "state", codec.String)
			return func(record) error { return nil }
		})
		groups, err := job.Groups("app")
		check(t, err)
		for _, g := range groups {
			err = errors.Join(err, task.CheckKeys(g))
		}
		if (err == nil) != rekeyed {
			t.Errorf("re-keyed: %t, but got %v", rekeyed, err)
		}
	}
}
