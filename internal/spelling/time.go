package spelling

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These times could each be one of several, and a guess would be a wrong result that nobody sees.
var (
	ErrSeconds      = errors.New("it looks like seconds since 1970, and as milliseconds would be in 1970: multiply it by 1000")
	ErrMicroseconds = errors.New("it looks like microseconds since 1970, not milliseconds: divide it by 1000")
	ErrNanoseconds  = errors.New("it looks like nanoseconds since 1970, not milliseconds: divide it by 1000000")
	ErrNoZone       = errors.New("it has no time zone: add Z or an offset, as in 2027-01-02T15:04:05+01:00")
	ErrAbbreviation = errors.New("its zone is an abbreviation, and those such as CST have several meanings: use an offset, as in 2027-01-02T15:04:05-06:00")
	ErrDayOrMonth   = errors.New("either its day or its month could be first: start with the year, as in 2027-01-02T15:04:05Z")
	ErrDateOrNumber = errors.New("its digits could be a date with no time zone, or milliseconds since 1970: write it as in 2027-01-02T15:04:05Z")
)

// ErrNotTime is for what is in no spelling of a time.
var ErrNotTime = errors.New("it is neither whole milliseconds since 1970 nor a valid time with its zone, such as RFC 3339's 2027-01-02T15:04:05Z")

// Millis returns the time n milliseconds after 1970, unless n looks like the present in another unit.
func Millis(n int64) (time.Time, error) {
	switch {
	case n >= 1e17:
		return time.Time{}, ErrNanoseconds
	case n >= 1e14:
		return time.Time{}, ErrMicroseconds
	case n >= 1e9 && n < 1e10:
		return time.Time{}, ErrSeconds
	case n <= -1e14:
		return time.Time{}, ErrNotTime
	}
	return time.UnixMilli(n), nil
}

// FloatMillis is [Millis] for a number that may have a fraction.
func FloatMillis(f float64) (time.Time, error) {
	// A small number with a fraction is more likely to be seconds.
	if math.IsNaN(f) || f < 1e9 && f != math.Floor(f) {
		return time.Time{}, ErrNotTime
	}
	// Seconds that were multiplied by 1000 can fall just short of their millisecond.
	const halfMicrosecond = 0.0005
	return Millis(int64(math.Floor(min(max(f+halfMicrosecond, -1e18), 1e18))))
}

// Time reads a time in any usual spelling that has only one meaning.
func Time(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if len(text) >= len("2006-01-02T15:04:05Z") && text[10] == 'T' {
		if at, err := time.Parse(time.RFC3339, text); err == nil {
			return at.UTC(), nil
		}
	}
	if day, rest, ok := cutDate(text); ok {
		return timeOn(day, rest)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if isCompactDate(text) {
			return time.Time{}, ErrDateOrNumber
		}
		return Millis(n)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.Trim(text, digits+".eE+-") == "" {
		return FloatMillis(f)
	}
	if yearLast.MatchString(text) {
		return time.Time{}, ErrDayOrMonth
	}
	return time.Time{}, ErrNotTime
}

const digits = "0123456789"

var (
	yearLast  = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-]\d\d`)
	namedDate = regexp.MustCompile(`^(?:[A-Za-z]{3}, )?(\d\d? [A-Za-z]{3} \d{4})(.*)$`)
	// afterOffset is what Go and Java add, which says no more than the offset has.
	afterOffset  = regexp.MustCompile(`^(?:\[[\w/+:-]+\]|(?: [A-Z]{3,5}| [+-]\d{2,4})?(?: M=[+-][\d.]+)?)$`)
	abbreviation = regexp.MustCompile(`^[A-Z]{3,5}$`)
)

func isCompactDate(text string) bool {
	const layout = "20060102150405"
	if n := len(text); n != 8 && n != 12 && n != 14 {
		return false
	}
	at, err := time.Parse(layout[:len(text)], text)
	return err == nil && at.Year() >= 1970 && at.Year() < 2100
}

// cutDate reads the date that text starts with.
func cutDate(text string) (day time.Time, rest string, ok bool) {
	var layout string
	switch {
	case len(text) >= 10 && text[4] == '-':
		layout = time.DateOnly
	case len(text) >= 10 && text[4] == '/':
		layout = "2006/01/02"
	case len(text) > 8 && (text[8] == 'T' || text[8] == 't'):
		layout = "20060102"
	case strings.Contains(text, " "):
		if parts := namedDate.FindStringSubmatch(text); parts != nil {
			day, err := time.Parse("2 Jan 2006", parts[1])
			return day, parts[2], err == nil
		}
		fallthrough
	default:
		return day, "", false
	}
	day, err := time.Parse(layout, text[:len(layout)])
	return day, text[len(layout):], err == nil
}

// timeOn reads the time of day and the zone that follow a date.
func timeOn(day time.Time, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, ErrNoZone
	}
	zone := strings.TrimLeft(text[1:], digits+":.,")
	clock := text[1 : len(text)-len(zone)]
	var layout string
	switch colons := strings.Count(clock, ":"); {
	case colons == 2:
		layout = time.TimeOnly
	case colons == 1:
		layout = "15:04"
	case len(clock) == 4:
		layout = "1504"
	default:
		layout = "150405"
	}
	at, err := time.Parse(layout, clock)
	if err != nil || !strings.ContainsAny(text[:1], "Tt ") {
		return time.Time{}, ErrNotTime
	}
	offset, err := zoneOffset(strings.ToUpper(strings.TrimSpace(zone)))
	if err != nil {
		return time.Time{}, err
	}
	return day.Add(at.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)) - offset), nil
}

func zoneOffset(zone string) (offset time.Duration, err error) {
	if zone == "" || zone[0] == '[' {
		return 0, ErrNoZone
	}
	// GMT+1 is east to some programs and west to others, so a name takes only a whole offset.
	rest := zone
	for _, name := range []string{"Z", "UTC", "GMT"} {
		rest = strings.TrimPrefix(rest, name)
	}
	if rest != "" && (rest[0] == '+' || rest[0] == '-') {
		after := strings.TrimLeft(rest[1:], digits+":")
		number := rest[1 : len(rest)-len(after)]
		at, err := time.Parse(offsetLayouts[len(number)], number)
		if err != nil || number == "" || rest != zone && (len(number) < 4 || zone[0] == 'Z') {
			return 0, ErrNotTime
		}
		if offset = time.Duration(at.Hour()*60+at.Minute()) * time.Minute; rest[0] == '-' {
			offset = -offset
		}
		rest = after
	} else if rest != "" && rest[0] == ' ' {
		return 0, ErrNotTime
	}
	switch {
	case rest == "" || afterOffset.MatchString(rest):
		return offset, nil
	case abbreviation.MatchString(zone):
		return 0, ErrAbbreviation
	}
	return 0, ErrNotTime
}

// offsetLayouts are by their length.
var offsetLayouts = map[int]string{2: "15", 4: "1504", 5: "15:04"}
