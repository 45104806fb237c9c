package pipeline

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestDatesIgnoreTheMachinesZone(t *testing.T) {
	// A process reads its zone once.
	if zone := "America/Chicago"; os.Getenv("TZ") != zone {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ="+zone)
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("in %s: %s", zone, output)
		}
	}
	for source, want := range map[string]string{
		`date("2026-01-01") + duration("90m")`: `"2026-01-01T01:30:00Z"`,
		`date("1 Jan 2026")`:                   `"2026-01-01T00:00:00Z"`,
		`date("20260101T0130")`:                `"2026-01-01T01:30:00Z"`,
		`date("1767225600000").Hour()`:         `0`,
		`date(string(time + 62135596800000)).In(timezone("Asia/Tokyo")).Hour()`: `9`,
		`date("2026-01-01 -0600", "2006-01-02 -0700").AddDate(0, 6, 0)`:         `"2026-07-01T00:00:00-06:00"`,
		`date("2026-07-01", "2006-01-02", "Europe/Paris")`:                      `"2026-07-01T00:00:00+02:00"`,
		`date("2026-01-01 CST", "2006-01-02 MST")`:                              "CST is not an abbreviation in the zone UTC",
		`date("Thu, 01 Jan 2026 00:00:00 CST")`:                                 "its zone is an abbreviation",
		`date("2026-01-01", "2006-01-02", "Local")`:                             "is not a time zone",
		`timezone("localtime")`:                                                 "is not a time zone",
		`date("2026-01-01").Local()`:                                            "differs between machines",
	} {
		if got, err := evaluate(source, "1"); got != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %s, %v", source, got, err)
		}
	}
}
