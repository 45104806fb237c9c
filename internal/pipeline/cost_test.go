package pipeline

import (
	"fmt"
	"strings"
	"testing"
)

func evaluate(source, value string) (string, error) {
	e, err := newExpression(source, nil)
	if err != nil {
		return "", err
	}
	d, err := e.evaluator()(&record{Key: "k", Value: message{json: value}})
	if err != nil {
		return "", err
	}
	data, err := d.appendJSON(nil)
	return string(data), err
}

// order has 5,000 items, and a note of 500 kB.
var order = fmt.Sprintf(`{"items":[%s{"n":1}],"note":%q,"rate":2}`, strings.Repeat(`{"n":1},`, 4999), strings.Repeat("ab", 250_000))

func TestCostlyExpressionsFail(t *testing.T) {
	doubling := func(step string) (source string) {
		for i := range 60 {
			source += fmt.Sprintf("let a%d = "+step+"; ", i+1, i)
		}
		return "let a0 = value.note; " + source + "a60"
	}
	const cost, memory, deep = "costs more than", "memory budget", "levels deep"
	for source, want := range map[string]string{
		`uniq(1..3000000)`:                               cost,
		`1..1000000000000`:                               memory,
		`repeat(value.note, 100)`:                        memory,
		`replace(value.note, "a", value.note)`:           memory,
		`join(split(value.note[:9999], ""), value.note)`: memory,
		`all(value.items, all(value.items, key != "a literal counts in each turn of its loop, so this one makes the test short"))`: cost,
		`all(value.items, not (value.note contains "c"))`:                                                                          cost,
		`all(value.items, len(value.note) > 0)`:                                                                                    cost,
		`let r = 1..10000; all(r, not (0 in r))`:                                                                                   cost,
		`map(value.items, value.note)`:                                                                                             cost,
		`reduce(1..99, #acc + #acc, "a")`:                                                                                          cost,
		`toJSON(reduce(1..99, [#acc, #acc], value.note))`:                                                                          cost,
		`reduce(1..9999, [#acc], 1)`:                                                                                               deep,
		`fromJSON(repeat("[", 9999))`:                                                                                              deep,
		`value.note matches "(a|b){900}c"`:                                                                                         cost,
		`key matches value.note`:                                                                                                   "a pattern may have",
		`key matches repeat("a{1000}", 20)`:                                                                                        "a pattern may have",
		`trim(value.note, value.note)`:                                                                                             "256 bytes",
		doubling("a%[2]d + a%[2]d"):                                                                                                cost,
		doubling("[a%[2]d, a%[2]d]"):                                                                                               cost,
		"value.note" + strings.Repeat(` + "a"`, 300):                                                                               cost,
		"{" + strings.Repeat("a: {", 99) + "b: value" + strings.Repeat("}", 100):                                                   cost,

		strings.Repeat("(", 99) + "key" + strings.Repeat(" ?: 1)", 99):    "parts at most",
		strings.Repeat("0 < (", 99) + "key" + strings.Repeat(") < 1", 99): "parts at most",
		strings.Repeat("(", 20_000) + "1" + strings.Repeat(")", 20_000):   "nest",
		"value" + strings.Repeat(".a", 300):                               deep,
		`"` + strings.Repeat("a", maxExpressionBytes) + `"`:               "KiB at most",
	} {
		t.Run(source[:min(len(source), 40)], func(t *testing.T) {
			if got, err := evaluate(source, order); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %.80s, %.200v; want %s", got, err, want)
			}
		})
	}
}

func TestLargeRecordsAreWithinTheLimits(t *testing.T) {
	for source, want := range map[string]string{
		`sum(value.items, #.n * value.rate)`:                        "10000",
		`count(value.items, #.n < len(value.items) && #.n in 1..3)`: "5000",
		`len(uniq(concat(1..50000, [1.0])))`:                        "50000",
		`len(fromJSON(toJSON(value)).items)`:                        "5000",
		`value.note matches "^[ab]+$" and key not matches "x"`:      "true",
		`len(groupBy(sortBy(value.items, #.n), #.n)[1])`:            "5000",
	} {
		if got, err := evaluate(source, order); got != want {
			t.Errorf("%s gave %.80s, %v", source, got, err)
		}
	}
}

func TestEachRecordHasItsOwnBudget(t *testing.T) {
	j, yaml := newJob(t), withSteps(`- map: 'count(1..value.n, len(value.s) > 0)'`)
	long := strings.Repeat("a", 80_000)
	j.expect(yaml, `{"n":300,"s":"`+long+`"}`, "300", `{"n":500,"s":"`+long+`"}`, "error: costs more", `{"n":300,"s":"`+long+`"}`, "300", `{"n":9,"s":""}`, "0")
}

func TestAliasBombIsRefused(t *testing.T) {
	yaml := []byte("a0: &a0 [x]\n")
	for i := range 40 {
		yaml = fmt.Appendf(yaml, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	if _, err := Compile("file", yaml); !strings.Contains(fmt.Sprint(err), "aliases written out") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkExpression(b *testing.B) {
	r := &record{Value: message{json: `{"id":7,"n":3,"s":"abc","items":[1,2,3]}`}}
	for _, source := range []string{`value.n`, `value.n != 0`, `{id: value.id, n: value.n * 2}`, `upper(value.s)`, `sum(value.items, # * 2)`} {
		b.Run(source, func(b *testing.B) {
			e, _ := newExpression(source, nil)
			for eval := e.evaluator(); b.Loop(); {
				_, _ = eval(r)
			}
		})
	}
}
