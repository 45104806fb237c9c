package codec_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/codec"
)

// roundTrip overwrites the encoded bytes before it compares, which exposes a
// result that still refers to them.
func roundTrip[T any](t *testing.T, c codec.Codec[T], want T) []byte {
	t.Helper()
	data, err := c.Encode([]byte("prefix"), &want)
	if err != nil {
		t.Fatal(err)
	}
	data, ok := bytes.CutPrefix(data, []byte("prefix"))
	if !ok {
		t.Fatal("Encode did not append")
	}
	encoded := bytes.Clone(data)
	var got T
	if err := c.Decode(data, &got); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.200v, want %.200v", c.Format(), got, want)
	}
	return encoded
}

func TestRoundTrips(t *testing.T) {
	type account struct {
		Name    string
		Balance int64
		Seen    time.Time
		Tags    map[string][]byte
		History []int32
	}
	a := account{"zoë", math.MinInt64, time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC), map[string][]byte{"k": {1}}, make([]int32, 200_000)}
	roundTrip(t, codec.JSON[account](), a)
	a.Name = "not \xff UTF-8"
	roundTrip(t, codec.Struct[account](), a)
	roundTrip(t, codec.Bytes, []byte("abc"))
	roundTrip(t, codec.Bytes, []byte{})
	roundTrip(t, codec.String, "")
	roundTrip(t, codec.Nullable(codec.String), new(""))
	if got := roundTrip(t, codec.Int64, -2); string(got) != "\xff\xff\xff\xff\xff\xff\xff\xfe" {
		t.Errorf("Int64 wrote %x", got)
	}
	if got := roundTrip(t, codec.Int32, 258); string(got) != "\x00\x00\x01\x02" {
		t.Errorf("Int32 wrote %x", got)
	}
}

func TestIntegersRefuseText(t *testing.T) {
	if err := codec.Int64.Decode([]byte("42"), new(int64)); err == nil || !strings.Contains(err.Error(), "codec.JSON") {
		t.Errorf("Int64: %v", err)
	}
	if err := codec.Int32.Decode(nil, new(int32)); err == nil {
		t.Error("Int32 read no bytes as a number")
	}
}

func TestStructSurvivesAddedAndRemovedFields(t *testing.T) {
	type before struct {
		Count, Sum int64
		Gone       []string
	}
	type after struct {
		Added float64
		Total int64 `cbor:"Sum"`
		Count int64
	}
	data := roundTrip(t, codec.Struct[before](), before{2, 30, []string{"x"}})
	var got after
	if err := codec.Struct[after]().Decode(data, &got); err != nil || got != (after{0, 30, 2}) {
		t.Errorf("got %v, %v", got, err)
	}
	type retyped struct{ Count string }
	if err := codec.Struct[retyped]().Decode(data, new(retyped)); err == nil {
		t.Error("a field that changed its type was read without an error")
	}
}

func TestStructRefusesWhatItCouldNotReadBack(t *testing.T) {
	type chain struct{ Next *chain }
	var c chain
	for range 2000 {
		c = chain{new(c)}
	}
	if _, err := codec.Struct[chain]().Encode(nil, &c); err == nil {
		t.Error("2,000 levels were encoded")
	}
}

func TestCheckLossless(t *testing.T) {
	type inner struct{ N int }
	type fine struct {
		inner
		At     time.Time
		Big    *big.Int
		Next   *fine
		Ignore func() `cbor:"-" json:"-"`
	}
	type hidden struct{ Rows []struct{ sum int } }
	type stamped struct {
		time.Time
		Count int
	}
	type loose struct{ Extra map[string]any }
	type secret struct {
		Token string `json:"-"`
	}
	for want, err := range map[string]error{
		"hidden.Rows.sum is unexported": codec.CheckLossless(codec.Struct[hidden]()),
		"sum is unexported":             codec.CheckLossless(codec.Nullable(codec.JSON[hidden]())),
		"stamped embeds Time":           codec.CheckLossless(codec.Struct[stamped]()),
		"loose.Extra is an interface":   codec.CheckLossless(codec.Struct[loose]()),
		`Token has the tag json:"-"`:    codec.CheckLossless(codec.Struct[secret]()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, c := range []codec.Codec[fine]{codec.Struct[fine](), codec.JSON[fine]()} {
		if err := codec.CheckLossless(c); err != nil {
			t.Error(err)
		}
	}
}

// FuzzJSON holds the fast library to the answers of encoding/json.
func FuzzJSON(f *testing.F) {
	type message struct {
		ID    int64            `json:"id"`
		Small int8             `json:"small"`
		Count uint64           `json:"count"`
		Price float64          `json:"price"`
		Name  string           `json:"name"`
		Tags  []string         `json:"tags"`
		Parts map[string]int32 `json:"parts"`
		On    *bool            `json:"on"`
	}
	for _, seed := range []string{
		`{"id":9223372036854775807,"price":0.1,"name":"\u00e9\ud83d\ude00","tags":["a"],"parts":{"a":1},"on":true}`,
		`{"id":9223372036854775808}`, `{"id":-9223372036854775809}`, `{"id":92233720368547758070}`, `{"id":25000000000000000000}`,
		`{"count":18446744073709551616}`, `{"count":30000000000000000000}`, `{"small":128}`, `{"id":1.5}`, `{"id":"1"}`, `{"id":01}`,
		`{"ID":1}`, `{"id":1}x`, `{"id":1,}`, `{"other":[1,}`, " {\"id\":1}\r\n", ``, `null`,
		`{"other":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want message
		gotErr, wantErr := codec.JSON[message]().Decode(data, &got), json.Unmarshal(data, &want)
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%.200q: got %+v, %v; want %+v, %v", data, got, gotErr, want, wantErr)
		}
	})
}
