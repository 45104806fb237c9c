// Package spelling reads what people type, and helps with what they mistype.
package spelling

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word that typed is likely a slip for, or "".
func Nearest(typed string, known []string) (nearest string) {
	const longest = 100
	if len(typed) > longest {
		return ""
	}
	fold := func(word string) string { return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(word)) }
	least := min(max(2, len(typed)/4), 3, len(typed)-1) + 1
	for _, word := range known {
		if d := levenshtein.ComputeDistance(fold(typed), fold(word)); d < least {
			nearest, least = word, d
		}
	}
	return nearest
}

// Hint returns " (did you mean x?)" if there is a [Nearest] word, and otherwise "".
func Hint(typed string, known []string) string {
	if word := Nearest(typed, known); word != "" {
		return fmt.Sprintf(" (did you mean %s?)", word)
	}
	return ""
}
