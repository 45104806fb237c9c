package codec_test

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/weir/weir/codec"
)

type padded struct {
	On    bool
	Count int64
	Pairs [2]struct {
		Small uint8
		Wide  int32
	}
	Took time.Duration
}

func FuzzPackedIsAsEncodingBinary(f *testing.F) {
	f.Add(bytes.Repeat([]byte{1, 0xf2, 3}, 9))
	f.Add(bytes.Repeat([]byte{2}, 27))
	f.Add([]byte{1})
	c := codec.Packed[padded]()
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want padded
		err := c.Decode(data, &got)
		if valid := len(data) == binary.Size(want) && data[0] <= 1; valid != (err == nil) {
			t.Fatalf("decoding %x: %v", data, err)
		} else if !valid {
			return
		}
		_, _ = binary.Decode(data, binary.LittleEndian, &want)
		if again, err := c.Encode(nil, &got); got != want || err != nil || !bytes.Equal(again, data) {
			t.Errorf("%x gives %v, not %v, and then %x", data, got, want, again)
		}
	})
}

func TestPackedNamesItsLayoutAndRefusesPointers(t *testing.T) {
	if got := codec.Packed[padded]().Format(); got != "packed {On bool;Count int64;Pairs [2]{Small uint8;Wide int32;};Took int64;}" {
		t.Error(got)
	}
	type named struct{ Name string }
	c := codec.Packed[named]()
	_, err := c.Encode(nil, &named{"a"})
	for _, err := range []error{err, c.Decode(make([]byte, 16), new(named)), codec.CheckLossless(c), codec.CheckLossless(codec.Packed[time.Time]()), codec.CheckLossless(codec.Packed[int]())} {
		if err == nil {
			t.Error("it was accepted")
		}
	}
}
