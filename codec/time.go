package codec

import (
	"fmt"
	"time"

	"github.com/goccy/go-json"

	"github.com/weir/weir/internal/spelling"
)

// ParseTime reads milliseconds since 1970, or a time with its zone in any usual spelling, such as
// RFC 3339, ISO 8601 or RFC 1123. For one that is ambiguous, such as a time with no zone or a
// number that looks like seconds, the error names the cause. The result is in UTC.
func ParseTime(text string) (time.Time, error) {
	at, err := spelling.Time(text)
	if err != nil {
		return at, fmt.Errorf("the time %.60q: %w", text, err)
	}
	return at.UTC(), nil
}

// A Time is a JSON field that reads a number or a string with [ParseTime], and writes RFC 3339.
type Time struct{ time.Time }

// UnmarshalJSON implements json.Unmarshaler. Unlike a [time.Time], it refuses null, which would
// pass for the year 1. Use a *Time for a field that may be null.
func (t *Time) UnmarshalJSON(data []byte) (err error) {
	text := string(data)
	if len(data) > 0 && data[0] == '"' {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	t.Time, err = ParseTime(text)
	return err
}
