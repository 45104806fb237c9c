package nexmark_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/weir/weir/examples/nexmark"
	"github.com/weir/weir/examples/nexmark/batch"
)

// expected returns a query's results as JSON. Too few would make a test prove little.
func expected(t *testing.T, query string, events []nexmark.Event, atLeast int) (want []string) {
	t.Helper()
	for _, result := range batch.Queries[query](events) {
		want = append(want, result.Value)
	}
	if len(want) < atLeast {
		t.Fatalf("the input gives %s only %d results", query, len(want))
	}
	return want
}

// compare demands the same results, each as many times, in any order.
func compare(got, want []string) error {
	surplus := map[string]int{}
	for _, result := range got {
		surplus[result]++
	}
	for _, result := range want {
		surplus[result]--
	}
	var wrong []string
	for _, result := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[result]; n != 0 {
			wrong = append(wrong, fmt.Sprintf("\n%+d of %s", n, result))
		}
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%d results for the batch's %d, with %d differences: %s", len(got), len(want), len(wrong), wrong[:min(len(wrong), 10)])
	}
	return nil
}
