package pipeline

import "testing"

func TestFunctionsThatMakeObjects(t *testing.T) {
	for source, want := range map[string]string{
		`merge(value, {"c": 3, "a": 0})`:               `{"a":0,"b":["x","y"],"c":3}`,
		`merge(value, value) == value`:                 `true`,
		`fromPairs(toPairs(value)) == value`:           `true`,
		`[fromPairs([]), fromPairs([["k", 1]])]`:       `[{},{"k":1}]`,
		`groupBy(value.b, #)`:                          `{"x":["x"],"y":["y"]}`,
		`fromJSON(toJSON(groupBy(value.b, upper(#))))`: `{"X":["x"],"Y":["y"]}`,
		`fromPairs([[1, "one"]])[value.a]`:             `"one"`,
		`toJSON([groupBy(value.b, len(#))])`:           `error: must be strings`,
		`{"a": [fromPairs([[1, 1], ["1", 2]])]}`:       `error: must be strings`,
		`groupBy(["d", "b", "a", "c"], #)`:             `{"a":["a"],"b":["b"],"c":["c"],"d":["d"]}`,
		`groupBy(value.b, len(#))`:                     `error: must be strings`,
	} {
		newJob(t).expect(withSteps("- map: '"+source+"'"), `{"a":1,"b":["x","y"]}`, want)
	}
}
