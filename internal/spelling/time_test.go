package spelling

import (
	"errors"
	"strings"
	"testing"
	"time"
)

var newYear = []string{
	"1767225600000", " 1767225600000.0\r\n", "1.7672256e12", "1767225599999.9998",
	"2026-01-01T00:00:00Z", "2026-01-01t00:00:00z", "2026-01-01 01:00:00,000+0100", "2026-01-01 01:00+01", "2025-12-31T18:30-05:30",
	"2026-01-01 00:00:00 UTC", "2026/01/01 00:00:00 gmt", "2026-01-01 01:00:00 GMT+0100", "20260101T000000Z", "20260101T0100+01", "20260101T000000.000Z",
	"Thu, 01 Jan 2026 00:00:00 GMT", "thu, 1 jan 2026 01:00:00 +0100", "1 Jan 2026 00:00 Z",
	"2026-01-01 01:00:00 +0100 CET", "2025-12-31 21:00:00 -0300 -03 m=+0.000012", "2026-01-01 00:00:00 +0000 UTC",
	"2026-01-01T01:00+01:00[Europe/Paris]", "2026-01-01T00:00Z[UTC]",
}

var refused = map[error][]string{
	ErrSeconds:      {"1767225600", "1767225600.5", "1.7e9"},
	ErrMicroseconds: {"1767225600000000"},
	ErrNanoseconds:  {"1767225600000000000", "99999999999999999999"},
	ErrNoZone:       {"2026-01-01", "2026-01-01T00:00:00", "2026-01-01 00:00", "20260101T000000", "1 Jan 2026", "2026-01-01T00:00[Europe/Paris]"},
	ErrAbbreviation: {"2026-01-01 00:00:00 CST", "Thu, 01 Jan 2026 00:00:00 EST"},
	ErrDayOrMonth:   {"01/02/2027", "1.2.2027 10:00Z", "01-02-27"},
	ErrDateOrNumber: {"20260101", "202601011200", "20260101120000"},
	ErrNotTime: {
		"", "soon", "1.5", "NaN", "Inf", "0x1p40", "1_000", "2026-02-30T00:00:00Z", "2026-01-01T25:00Z", "2026-01-01 03:00:00 PM +0100", "2026-01-01 03:00:00 +0100 PM",
		"2026-01-01 00:00 GMT+1", "2026-01-01T00:00Z+0100", "2026-01-01 00:00 UTC +0100", "2026-01-01T00:00+", "2026-01-01T00:00+01:",
	},
}

func TestUsualTimes(t *testing.T) {
	for _, text := range newYear {
		if at, err := Time(text); err != nil || at.UnixNano() != 1767225600e9 {
			t.Errorf("%q gave %v, %v", text, at, err)
		}
	}
	for text, want := range map[string]int64{"0": 0, "1000": 1000, "61000.0": 61000, "-5": -5, "86400000": 86400000} {
		if at, err := Time(text); err != nil || at.UnixMilli() != want {
			t.Errorf("%q gave %v, %v", text, at, err)
		}
	}
}

func TestAmbiguousTimesNameTheirCause(t *testing.T) {
	for want, texts := range refused {
		for _, text := range texts {
			if at, err := Time(text); !errors.Is(err, want) {
				t.Errorf("%q gave %v, %v", text, at, err)
			}
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, text := range newYear {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := Time(text)
		if again, againErr := Time(" " + strings.ToLower(text) + "\r\n"); err == nil && (againErr != nil || !again.Equal(at)) {
			// The standard library lets an offset reach 24 hours or 60 minutes, which no zone has.
			if !strings.Contains(text, "24:") && !strings.Contains(text, ":60") {
				t.Errorf("it is %v, but in lower case %v, %v", at, again, againErr)
			}
		}
		if want, wantErr := time.Parse(time.RFC3339, text); wantErr == nil && (err != nil || !at.Equal(want)) {
			t.Errorf("got %v, %v; want %v", at, err, want)
		}
	})
}

func FuzzTimeAsGoWritesIt(f *testing.F) {
	f.Add(uint32(1767225600), uint32(120_000_000), int16(-330))
	f.Fuzz(func(t *testing.T, seconds, nanoseconds uint32, minutes int16) {
		at := time.Unix(int64(seconds), int64(nanoseconds)).In(time.FixedZone("", int(minutes)%(18*60)*60))
		for layout, precision := range map[string]time.Duration{
			time.RFC3339Nano: 1, "2006-01-02 15:04:05.999999999 -0700 MST": 1, "20060102T150405,000Z0700": time.Millisecond,
			time.RFC1123Z: time.Second, "2006-01-02T15:04Z07:00[Europe/Paris]": time.Minute,
		} {
			if got, err := Time(at.Format(layout)); err != nil || !got.Equal(at.Truncate(precision)) {
				t.Errorf("%s gave %v, %v", at.Format(layout), got, err)
			}
		}
	})
}

func BenchmarkTime(b *testing.B) {
	for _, text := range []string{"1767225600000", "2026-01-01T00:00:00Z", "2026-01-01 01:00:00,000+0100"} {
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				_, _ = Time(text)
			}
		})
	}
}
