package topology

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/weir/weir/codec"
)

func FuzzOrdered(f *testing.F) {
	f.Add(int64(-1), int64(5), int64(0), int64(-5))
	f.Fuzz(func(t *testing.T, a, b, c, d int64) {
		var keys ordered
		var got pair
		x, _ := keys.Encode(nil, &pair{a, b})
		y, _ := keys.Encode(nil, &pair{c, d})
		if keys.Decode(x, &got) != nil || got != (pair{a, b}) || keys.Decode(x[1:], &got) == nil {
			t.Errorf("%x came back as %v", x, got)
		}
		if bytes.Compare(x, y) != cmp.Or(cmp.Compare(a, c), cmp.Compare(b, d)) {
			t.Errorf("%x and %x are out of order", x, y)
		}
	})
}

func FuzzStamped(f *testing.F) {
	for _, seed := range []string{"\x09\x01value", "\x09\x01", "\x09\x00", "\xff"} {
		f.Add([]byte(seed))
	}
	c := stampedCodec[*string]{inner: codec.Nullable(codec.String), field: "time"}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, again stamped[*string]
		err := c.Decode(data, &first)
		if shown, showErr := c.Show(data); (err == nil) != (showErr == nil) || err == nil && !json.Valid(shown) {
			t.Fatalf("decoding gave %v, and showing %s, %v", err, shown, showErr)
		}
		if encoded, _ := c.Encode(nil, &first); err == nil && (c.Decode(encoded, &again) != nil || !reflect.DeepEqual(again, first)) {
			t.Errorf("%v came back as %v", first, again)
		}
	})
}
