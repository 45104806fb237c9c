package pipeline

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/expr-lang/expr"

	"github.com/weir/weir/internal/rawjson"
)

func FuzzPipelineAsSaved(f *testing.F) {
	for _, yaml := range publishedPipelines(f) {
		f.Add(yaml)
	}
	f.Fuzz(func(t *testing.T, yaml string) {
		compiled, err := Compile("file", []byte(yaml))
		if err != nil {
			return
		}
		if _, err := compiled.Groups("app"); err != nil {
			t.Errorf("it compiled, but cannot start: %v", err)
		}
		if _, err := Compile("file", []byte("\ufeff"+strings.ReplaceAll(yaml, "\n", "\r\n"))); err != nil && utf8.ValidString(yaml) && !strings.ContainsAny(yaml, "\r\ufeff") {
			t.Errorf("it compiled, but not as Windows saves it: %v", err)
		}
	})
}

// Splitting, metering and rewriting an expression must not change what it gives.
func FuzzExpression(f *testing.F) {
	for _, source := range []string{
		`{a: value.n + 1, b: [value.s, key]}`, `sum(filter(value.l, # > 1), # * value.n)`, `let x = value.o?.x ?? 2; 0 < x < 9 ? -x : x`,
		`value.s matches "^a" and "x" in value.o`, `uniq(concat(value.l, 1..4))[1:]`, `reduce(split(trim(value.s, "c"), ""), #acc + #)`,
		`sortBy(value.l, -#) | map(string(#)) | join(",")`, `len(groupBy(value.l, # % 2))`,
	} {
		f.Add(source)
	}
	const value = `{"l":[1,2,3],"n":5,"o":{"x":1},"s":"abc"}`
	f.Fuzz(func(t *testing.T, source string) {
		got, err := evaluate(source, value)
		if err != nil {
			return
		}
		if !json.Valid([]byte(got)) {
			t.Fatalf("%s is not JSON", got)
		}
		for _, differs := range []string{"keys", "values", "toPairs", "date", "fromJSON", "round", "ceil", "floor", "$env"} {
			if strings.Contains(source, differs) {
				return
			}
		}
		result, err := expr.Eval(source, map[string]any{"key": "k", "value": jsonDatum(value).native()})
		want, _ := json.Marshal(result)
		var a, b any
		if err == nil && result != nil && json.Unmarshal([]byte(got), &a) == nil && json.Unmarshal(want, &b) == nil && !reflect.DeepEqual(a, b) &&
			!strings.Contains(source, "time") && !strings.Contains(source, "headers") {
			t.Errorf("got %s, but expr alone gives %s", got, want)
		}
	})
}

var jsonSeeds = []string{`{"a":1,"é":[true,null,-0.5e3,"\u00e9\ud83d\ude00\n"],"a.b":{"*":{}}}`, `9223372036854775808`, ` "x" `, `{"a":1,}`, `[01]`}

func FuzzMessage(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var m message
		err := messageCodec{}.Decode(data, &m)
		data = bytes.TrimPrefix(data, []byte("\ufeff"))
		if valid := json.Valid(data) && utf8.Valid(data) && !rawjson.Deeper(string(data), maxDepth); data != nil && valid != (err == nil) {
			t.Fatalf("encoding/json says %v, but got %v", valid, err)
		}
		var want any
		// Where a name is repeated, encoding/json takes the last.
		if err != nil || json.Unmarshal(data, &want) != nil || countFields(want) != bytes.Count(data, []byte(":")) {
			return
		}
		again, err := json.Marshal(jsonDatum(m.json).native())
		if err != nil || !sameJSON(again, want) {
			t.Fatalf("it was read as %s, %v", again, err)
		}
		fields, _ := want.(map[string]any)
		for name, want := range fields {
			read, _ := path{"value", name}.compile(nil, nil)
			d, _ := read(&record{Value: m})
			if again, _ = d.appendJSON(nil); name != "" && !sameJSON(again, want) {
				t.Errorf("field %q was read as %s", name, again)
			}
		}
	})
}

func sameJSON(data []byte, want any) bool {
	var got any
	return json.Unmarshal(data, &got) == nil && reflect.DeepEqual(got, want)
}

func countFields(value any) (n int) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			n += countFields(item)
		}
	case map[string]any:
		for _, field := range v {
			n += 1 + countFields(field)
		}
	}
	return n
}

func FuzzCarried(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add(seed, "total", "é\x01")
	}
	f.Fuzz(func(t *testing.T, value, field, word string) {
		c := carriedCodec{bindings: []binding{{"a", []string{field}}, {name: "row"}}}
		var sent, got message
		_ = c.Decode([]byte(recordSeparator+value), new(message)) // which must not panic
		if (messageCodec{}).Decode([]byte(value), &sent) != nil || field == "" || !utf8.ValidString(field+" "+word) {
			return
		}
		sent.bound = []datum{textDatum(word), jsonDatum(sent.json)}
		data, err := c.Encode(nil, &sent)
		if err != nil || c.Decode(data, &got) != nil || got.json != sent.json || got.bound[0].scalar() != sent.bound[0] || got.bound[1] != sent.bound[1] {
			t.Errorf("%q came back as %+v, %v", data, got, err)
		}
	})
}

func FuzzShownCells(f *testing.F) {
	c := &cellCodec{fields: []field{{name: "a", function: fnAvg}, {name: "b", function: fnLast}}}
	f.Add(int64(3), int64(-7), "é")
	f.Fuzz(func(t *testing.T, count, sum int64, word string) {
		sent := []cell{{count, intDatum(sum)}, {count, textDatum(word)}}
		var got []cell
		data, _ := c.Encode(nil, &sent)
		if err := c.Decode(data, &got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("it came back as %v, %v", got, err)
		}
		if shown, err := c.Show(data); (err == nil) != (count == 0 || utf8.ValidString(word)) || err == nil && !json.Valid(shown) {
			t.Errorf("it is shown as %s, %v", shown, err)
		}
	})
}
