package rawjson_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rawjson"
)

func TestPath(t *testing.T) {
	const object = `{"ab":"\"a\":1,\\", "x":{"a":2,"s":"}"} , "\u0061" : { "b" :[1,{"c":3}], "":null}, "a":4, "n\\n":5, "n\n":6}`
	for _, c := range []struct {
		names    []string
		want     string
		followed int
	}{
		{nil, object, 0},
		{[]string{"ab"}, `"\"a\":1,\\"`, 1},
		{[]string{"a", "b"}, `[1,{"c":3}]`, 2},
		{[]string{"a", "b", "c"}, `[1,{"c":3}]`, 2},
		{[]string{"a", ""}, "null", 2},
		{[]string{"x", "b"}, "", 2},
		{[]string{"y", "b"}, "", 1},
		{[]string{"n\n"}, "6", 1},
		{[]string{`n\n`}, "5", 1},
	} {
		if got, followed := rawjson.Path(object, c.names...); got != c.want || followed != c.followed {
			t.Errorf("%q gives %s after %d names, want %s after %d", c.names, got, followed, c.want, c.followed)
		}
	}
}

func TestDeeperCountsOnlyWhatIsOpen(t *testing.T) {
	for text, want := range map[string]bool{`[[[]]]`: false, `[[[{}]]]`: true, `[[],[],[],[]]`: false, `["[[[[\"[[["]`: false, `["\\",[[[`: true} {
		if rawjson.Deeper(text, 3) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

// The standard library's tokens are the model.
func FuzzPieces(f *testing.F) {
	for _, seed := range []string{`{"a":1,"a":"\\","b":{"a":[1, "]"]}}`, " [ 1.5e3 ,\ttrue,[],\"\\\"\"\r\n] ", `{"\ud83d\ude00":null}`, `{"a":"`, `{"`, `{"a"`, `[}`, `"`, ``, `{}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var got, want []string
		text, err := rawjson.Check(input, 50)
		if err != nil { // it must only not panic
			text = input
		}
		rawjson.Path(text, "a", "b")
		for item := range rawjson.Items(text) {
			got = append(got, item)
		}
		fields, first := 0, map[string]string{}
		for name, value := range rawjson.Fields(text) {
			if _, seen := first[name]; !seen {
				first[name] = value
			}
			fields++
		}
		if err != nil || text[0] != '{' && text[0] != '[' {
			return
		}

		decoder := json.NewDecoder(strings.NewReader(text))
		_, _ = decoder.Token()
		for decoder.More() {
			if text[0] == '{' {
				start := decoder.InputOffset()
				_, _ = decoder.Token()
				want = append(want, strings.TrimLeft(text[start:decoder.InputOffset()], ", \t\r\n"))
			}
			var value json.RawMessage
			if err := decoder.Decode(&value); err != nil {
				t.Fatal(err)
			}
			want = append(want, string(value))
		}
		if !slices.Equal(got, want) || text[0] == '{' && 2*fields != len(want) {
			t.Fatalf("the pieces of %s are %q, in %d fields; want %q", text, got, fields, want)
		}
		for name, value := range first {
			if found, _ := rawjson.Path(text, name); text[0] == '{' && found != value {
				t.Errorf("%q in %s is %s, want %s", name, text, found, value)
			}
		}
	})
}
