package codec_test

import (
	"fmt"

	"github.com/weir/weir/codec"
)

// A value stored by one deployment is read by the next, whose struct has changed.
func ExampleStruct() {
	type before struct{ Count, Sum int64 }
	type after struct {
		Total int64 `cbor:"Sum"`
		Max   int64
	}
	data, _ := codec.Struct[before]().Encode(nil, &before{Count: 2, Sum: 30})
	var read after
	err := codec.Struct[after]().Decode(data, &read)
	fmt.Printf("%+v %v\n", read, err)
	// Output: {Total:30 Max:0} <nil>
}
