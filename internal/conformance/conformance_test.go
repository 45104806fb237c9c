package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir/topology/topologytest"
)

// backends gives the driver's options for each.
var backends = map[string]func(*testing.T) []topologytest.Option{
	"memory": func(*testing.T) []topologytest.Option { return []topologytest.Option{topologytest.Seeds(3)} },
}

// A player plays one case. The runs with faults are the ones that reach the backend.
type player func(t *testing.T, line []byte, options []topologytest.Option)

var players = map[string]player{
	"value": playState, "list": playState, "map": playState,
	"reducing_sum": playState, "reducing_max": playState, "aggregating": playState,
	"timers":   playTimers,
	"tumbling": playWindows, "sliding": playWindows, "session": playWindows,
	"interval_join": playJoin,
}

func parse[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestTraces(t *testing.T) {
	dir := cmp.Or(os.Getenv("WEIR_CASES"), "testdata")
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	played := 0
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".jsonl" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			if len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			c := parse[struct{ ID, Kind string }](t, line)
			play := players[c.Kind]
			if play == nil {
				t.Errorf("%s: the kind %q is unknown", c.ID, c.Kind)
				continue
			}
			played++
			for name, options := range backends {
				t.Run(c.ID+" on "+name, func(t *testing.T) {
					t.Parallel()
					play(t, line, options(t))
				})
			}
		}
	}
	if played == 0 {
		t.Fatalf("%s has no case that can be played", dir)
	}
	fmt.Printf("Playing %d cases on %d backends.\n", played, len(backends))
}
