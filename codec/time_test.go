package codec_test

import (
	"fmt"

	"github.com/weir/weir/codec"
)

func ExampleTime() {
	type order struct {
		At codec.Time `json:"at"`
	}
	orders := codec.JSON[order]()
	for _, data := range []string{`{"at":1767225600000}`, `{"at":"2026-01-01 01:00+01"}`, `{"at":1767225600}`} {
		var o order
		if err := orders.Decode([]byte(data), &o); err != nil {
			fmt.Println(err)
			continue
		}
		encoded, _ := orders.Encode(nil, &o)
		fmt.Println(string(encoded))
	}
	// Output:
	// {"at":"2026-01-01T00:00:00Z"}
	// {"at":"2026-01-01T00:00:00Z"}
	// the time "1767225600": it looks like seconds since 1970, and as milliseconds would be in 1970: multiply it by 1000
}
