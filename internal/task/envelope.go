package task

import (
	"encoding/binary"
	"fmt"
)

// The value of a record in an internal topic starts with one of these bytes, whose high
// half is the format's version. The numbers that follow are varints.
const (
	// A record: its time, and then its value.
	kindValue = 0x10
	// A record whose value is null: its time.
	kindNull = 0x11
	// An announcement, which has no key: the sender's partition, the number of senders, and
	// its [Progress].
	kindAnnouncement = 0x12
)

func wrap(dst []byte, at int64, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(append(dst, kindNull), at)
	}
	return append(binary.AppendVarint(append(dst, kindValue), at), value...)
}

// IsAnnouncement reports whether a value in an internal topic holds no record of the job's.
func IsAnnouncement(value []byte) bool { return len(value) > 0 && value[0] == kindAnnouncement }

var errEnvelope = fmt.Errorf("it is not in format version %d: it was written by a later release, or by another program", kindValue>>4)

func unwrap(envelope []byte) (at int64, value []byte, err error) {
	if len(envelope) > 0 && (envelope[0] == kindValue || envelope[0] == kindNull) {
		at, n := binary.Varint(envelope[1:])
		if n > 0 && envelope[0] == kindNull {
			return at, nil, nil
		} else if n > 0 {
			return at, envelope[1+n:], nil
		}
	}
	return 0, nil, errEnvelope
}

type announcement struct {
	sender, senders int64
	Progress
}

// maxSenders is above the partitions of any topic.
const maxSenders = 1 << 20

func (a *announcement) numbers() []*int64 {
	return []*int64{&a.sender, &a.senders, &a.Watermark, &a.Quiet, &a.Through}
}

func (a announcement) encode() []byte {
	data := []byte{kindAnnouncement}
	for _, n := range a.numbers() {
		data = binary.AppendVarint(data, *n)
	}
	return data
}

func parseAnnouncement(data []byte) (a announcement, err error) {
	data = data[1:]
	for _, number := range a.numbers() {
		var n int
		if *number, n = binary.Varint(data); n <= 0 {
			return a, errEnvelope
		}
		data = data[n:]
	}
	if a.sender < 0 || a.sender >= a.senders || a.senders > maxSenders {
		return a, errEnvelope
	}
	return a, nil
}
