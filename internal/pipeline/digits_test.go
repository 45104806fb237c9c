package pipeline

import "testing"

func TestKeysKeepEveryDigit(t *testing.T) {
	newJob(t).expect(withSteps("- key_by: value\n- map: key"),
		`1234567890123456789.00`, `"1234567890123456789"`,
		`-1.234567890123456789E18`, `"-1234567890123456789"`,
		`12345678901234567891e2`, `"1234567890123456789100"`,
		`0.001234567890123456789010`, `"0.00123456789012345678901"`,
		`1.500000000000000000`, `"1.5"`,
		`0.000000000000000000`, `"0"`,
		`{"id": [12345678901234567.890]}`, `"{\"id\":[12345678901234567.89]}"`)
	newJob(t).expect(withSteps("- dedupe: {name: seen, by: value}"),
		`1234567890123456789.00`, `1234567890123456789.00`,
		`1234567890123456788.00`, `1234567890123456788.00`,
		`1234567890123456788`, "-")
}

func TestCopiesKeepEveryDigit(t *testing.T) {
	const value = `{"p":12345678901234567.89,"n":null,"p":1}`
	for source, want := range map[string]string{
		`value.p ?? 0`: `12345678901234567.89`,
		`{"a": value.n ?? value.m ?? value.p ?? 0}`:   `{"a":12345678901234567.89}`,
		`value.n ?? (1 + 1)`:                          `2`,
		`merge(value, value.n ?? {}, {"n": value.p})`: `{"n":12345678901234567.89,"p":12345678901234567.89}`,
		`merge(value, value.n)`:                       `error: merge needs objects`,
	} {
		newJob(t).expect(withSteps("- map: '"+source+"'"), value, want)
	}
}
