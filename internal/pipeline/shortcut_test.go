package pipeline

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	operands = []string{"value.a", "value.b", "value.c", "value.c?.a", "value.c.a", "value.missing", "key", "nil", "true", "false", "0", "1", "7", "1.0", "2.5", `"x"`, `""`, "9223372036854775807"}
	scalars  = []string{"null", "true", "false", "0", "-0.0", "1", "1.0", "1.50", "-7", "1e400", "9007199254740993", "9007199254740992.0",
		"9223372036854775807", "-9223372036854775808", "9223372036854775808", `"x"`, `"\u0078"`, `"true"`, `""`, `"` + strings.Repeat("y", 300) + `"`, "[1]", `{"a": 1}`, `{"a": "x"}`}
	operators = strings.Fields("== != < <= > >= && || and or ?? + - *")
)

func anyOf(random *rand.Rand, choices []string) string { return choices[random.IntN(len(choices))] }

func randomExpression(random *rand.Rand, depth int) string {
	part := func() string { return randomExpression(random, random.IntN(depth)) }
	switch n := random.IntN(10); {
	case depth == 0:
		return anyOf(random, operands)
	case n == 0:
		return fmt.Sprintf("(%s%s)", anyOf(random, []string{"-", "!", "not "}), part())
	case n == 1:
		return fmt.Sprintf("(%s ? %s : %s)", part(), part(), part())
	}
	return fmt.Sprintf("(%s %s %s)", part(), anyOf(random, operators), part())
}

// An index has no shortcut, so it leaves all that is inside it to expr.
func TestShortcutsGiveWhatExprDoes(t *testing.T) {
	random, results := rand.New(rand.NewPCG(1, 2)), 0
	for range 2500 {
		source := "true ? " + randomExpression(random, 1+random.IntN(3)) + " : nil"
		quick, err := newExpression(source, nil)
		if err != nil {
			continue
		}
		slow, err := newExpression("["+source+"][0]", nil)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		got, want := quick.evaluator(), slow.evaluator()
		for range 20 {
			r := &record{Key: "x", Value: message{json: fmt.Sprintf(`{"a":%s,"b":%s,"c":%s}`, anyOf(random, scalars), anyOf(random, scalars), anyOf(random, scalars))}}
			a, aErr := got(r)
			b, bErr := want(r)
			if a != b && aErr == nil || (aErr == nil) != (bErr == nil) {
				t.Fatalf("%s on %s gives %v, %v; expr gives %v, %v", source, r.Value.json, a, aErr, b, bErr)
			}
			if aErr == nil {
				results++
			}
		}
	}
	if results < 5000 {
		t.Errorf("only %d cases had a result to compare", results)
	}
}

func TestPlainConditionsAllocateNothing(t *testing.T) {
	r := &record{Value: message{json: `{"n": 1000, "shop": {"name": "north"}, "price": 2.5}`}}
	for _, source := range []string{`value.n * 1000 > 999 && value.shop.name == "north"`, `value.gift != nil || !(value.price < 2)`} {
		e, err := newExpression(source, nil)
		if err != nil {
			t.Fatal(err)
		}
		eval, result := e.evaluator(), datum{}
		if allocations := testing.AllocsPerRun(10, func() { result, err = eval(r) }); allocations > 0 || result != yes || err != nil {
			t.Errorf("%s gives %v, %v, with %v allocations", source, result, err, allocations)
		}
	}
}
