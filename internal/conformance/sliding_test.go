package conformance

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// The traces' windows are short. These are long enough to be worked out from each other, and
// are held to a model that keeps every window by itself.
func TestLongSlidingWindows(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 5))
		slide := 1 + random.Int64N(4)
		size, offset, lateness := slide*(5+random.Int64N(20))+random.Int64N(slide), random.Int64N(9)-4, random.Int64N(2)*random.Int64N(40)
		c := windowCase{Kind: "sliding", Size: time.Duration(size), Slide: time.Duration(slide), Offset: time.Duration(offset), AllowedLateness: time.Duration(lateness)}

		open, watermark := map[string]map[int64]output{"a": {}, "b": {}}, int64(-100)
		advance := func(to int64) {
			s := step{Watermark: &to, WatermarkOut: &to}
			for _, key := range []string{"a", "b"} {
				for _, start := range slices.Sorted(maps.Keys(open[key])) {
					if w := open[key][start]; w.TS > watermark && w.TS <= to {
						s.Want = append(s.Want, w)
					}
				}
			}
			slices.SortStableFunc(s.Want, func(a, b output) int { return int(a.TS - b.TS) })
			watermark, c.Steps = to, append(c.Steps, s)
		}
		advance(watermark)
		for range 80 {
			if random.IntN(2) == 0 {
				advance(watermark + 1 + random.Int64N([]int64{2, 6, 3 * size}[random.IntN(7)/3]))
				continue
			}
			s := step{Key: []string{"a", "a", "b"}[random.IntN(3)], TS: watermark + 6 - random.Int64N([]int64{6, 6, 2 * size}[random.IntN(3)]), Value: random.Int64N(1000), Late: true}
			for start := s.TS; start > s.TS-size; start-- {
				if last := start + size - 1; (start-offset)%slide == 0 && last+lateness > watermark {
					old := open[s.Key][start]
					w := output{Key: s.Key, TS: last, Start: start, End: last + 1, Count: old.Count + 1, Sum: old.Sum + s.Value}
					if open[s.Key][start], s.Late = w, false; last <= watermark {
						s.Want = append(s.Want, w)
					}
				}
			}
			c.Steps = append(c.Steps, s)
		}
		advance(math.MaxInt64)
		for name, options := range backends {
			t.Run(fmt.Sprint("seed ", seed, " on ", name), func(t *testing.T) {
				t.Parallel()
				c.play(t, options(t))
			})
		}
	}
}
