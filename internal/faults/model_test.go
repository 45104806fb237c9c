package faults

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A total is one output of the job.
type total struct{ ID, Count, Sum int64 }

// A model is the job with no faults: a count and a sum for each key.
type model struct {
	state map[string]total
	want  map[string][]total // each key's outputs, in order
}

func newModel() *model { return &model{map[string]total{}, map[string][]total{}} }

func (m *model) add(key string, id, n int64) {
	m.state[key] = total{id, m.state[key].Count + 1, m.state[key].Sum + n}
	m.want[key] = append(m.want[key], m.state[key])
}

// compare names the first difference between the outputs and the model's.
func (m *model) compare(outputs []*kgo.Record) error {
	got := map[string][]total{}
	for _, r := range outputs {
		var t total
		if err := json.Unmarshal(r.Value, &t); err != nil {
			return fmt.Errorf("output %q: %w", r.Value, err)
		}
		got[string(r.Key)] = append(got[string(r.Key)], t)
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(m.want)), slices.Collect(maps.Keys(got))) {
		got, want := got[key], m.want[key]
		for i := range max(len(got), len(want)) {
			if i >= len(got) || i >= len(want) || got[i] != want[i] {
				return fmt.Errorf("key %.20q, from output %d: got %v, want %v", key, i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
			}
		}
	}
	return nil
}

func TestModelSeesEveryKindOfDifference(t *testing.T) {
	m := newModel()
	m.add("a", 1, 5)
	m.add("a", 2, 7)
	output := func(key string, id, count, sum int) *kgo.Record {
		return kgo.KeyStringRecord(key, fmt.Sprintf(`{"id":%d,"count":%d,"sum":%d}`, id, count, sum))
	}
	first, second := output("a", 1, 1, 5), output("a", 2, 2, 12)
	if err := m.compare([]*kgo.Record{first, second}); err != nil {
		t.Errorf("the right outputs: %v", err)
	}
	for name, outputs := range map[string][]*kgo.Record{
		"lost":       {first},
		"repeated":   {first, second, second},
		"reordered":  {second, first},
		"lost state": {first, output("a", 2, 1, 7)},
		"stray key":  {first, second, output("b", 1, 1, 5)},
	} {
		if m.compare(outputs) == nil {
			t.Errorf("%s: no difference was found", name)
		}
	}
}
