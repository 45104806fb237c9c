package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // an image may have no zones of its own

	"github.com/weir/weir/internal/spelling"
)

// This file reads times, in the same way whatever the machine's own zone.

// eventTime returns a function that all tasks may call to read a record's time.
func eventTime(e expression) func(record) (time.Time, error) {
	eval := shared(e)
	return func(r record) (at time.Time, err error) {
		d, err := eval(r)
		switch d = d.scalar(); {
		case err != nil:
			return at, err
		case d.kind == integer:
			at, err = spelling.Millis(int64(d.bits))
		case d.kind == float:
			at, err = spelling.FloatMillis(d.float())
		case d.kind == text:
			at, err = spelling.Time(d.text)
		default:
			return at, fmt.Errorf("%s must be whole milliseconds since 1970 or a string such as 2027-01-02T15:04:05Z, but is %s", e.source, d.describe())
		}
		if err == nil {
			return at, nil
		}
		if remedy, ok := timeRemedies[err]; ok {
			return at, fmt.Errorf("%s: %w; in the pipeline, write something like time: "+remedy, e.source, err, e.source)
		}
		return at, fmt.Errorf("%s: %w", e.source, err)
	}
}

var timeRemedies = map[error]string{
	spelling.ErrSeconds:      "float(%s) * 1000",
	spelling.ErrMicroseconds: "int(%s) / 1000",
	spelling.ErrNanoseconds:  "int(%s) / 1000000",
	spelling.ErrNoZone:       `date(%s, "2006-01-02 15:04:05", "Europe/Paris")`,
	spelling.ErrAbbreviation: `date(%s, "2006-01-02 15:04:05 MST", "America/Chicago")`,
	spelling.ErrDayOrMonth:   `date(%s, "02/01/2006", "Europe/Paris")`,
	spelling.ErrDateOrNumber: `date(%s, "20060102", "Europe/Paris")`,
}

var (
	// zones spares reading a file for each record.
	zones    sync.Map
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+){0,2}$`)
)

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if name != "Local" && zoneName.MatchString(name) {
		name = strings.Clone(name) // it may be borrowed from the record
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.60q is not a time zone such as UTC or Europe/Paris", name)
}

// date takes a text, and optionally its layout and then its zone.
func date(args ...any) (_ any, err error) {
	var texts []string
	for _, arg := range args {
		s, ok := arg.(string)
		if !ok {
			return nil, errors.New("date takes strings: a time, and optionally its layout and its zone")
		}
		texts = append(texts, s)
	}
	zone := time.UTC
	switch len(texts) {
	case 1:
		return usualDate(texts[0])
	case 3:
		if zone, err = loadZone(texts[2]); err != nil {
			return nil, err
		}
	}
	at, err := time.ParseInLocation(texts[1], texts[0], zone)
	// Go gives an abbreviation that the zone does not have an offset of zero.
	if name, offset := at.Zone(); err == nil && at.Location() != zone && offset == 0 && name != "" && name != "UTC" && name != "GMT" {
		err = fmt.Errorf("%s is not an abbreviation in the zone %s: give date the zone that has it", name, zone)
	}
	return at, err
}

// usualDate is in UTC, and takes a text with no zone to be so too.
func usualDate(s string) (time.Time, error) {
	at, err := spelling.Time(s)
	if errors.Is(err, spelling.ErrNoZone) {
		if s = strings.TrimSpace(s); len(s) <= len("Mon, 02 Jan 2006") && !strings.Contains(s, ":") && !strings.Contains(s[8:], "T") {
			s += " 00:00"
		}
		at, err = spelling.Time(s + "Z")
	}
	return at.UTC(), err
}
