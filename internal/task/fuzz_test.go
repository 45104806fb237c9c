package task

import (
	"bytes"
	"reflect"
	"testing"
)

func FuzzEnvelope(f *testing.F) {
	f.Add(wrap(nil, -5, []byte("value")))
	f.Add(wrap(nil, 1767225600000, nil))
	f.Add(wrap(nil, 0, []byte{}))
	f.Add(announcement{1, 2, Progress{3, none, -4}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if at, value, err := unwrap(wrap(nil, int64(len(data))-9, data)); err != nil || at != int64(len(data))-9 || !reflect.DeepEqual(value, data) {
			t.Errorf("as a value, it came back as %d, %q, %v", at, value, err)
		}
		if at, value, err := unwrap(data); err == nil {
			if again, same, err := unwrap(wrap(nil, at, value)); err != nil || again != at || !reflect.DeepEqual(same, value) || IsAnnouncement(data) {
				t.Errorf("%d, %q came back as %d, %q, %v", at, value, again, same, err)
			}
		}
		if !IsAnnouncement(data) {
			return
		}
		if a, err := parseAnnouncement(data); err == nil {
			if again, err := parseAnnouncement(a.encode()); err != nil || again != a || a.sender < 0 || a.sender >= a.senders {
				t.Errorf("%v came back as %v, %v", a, again, err)
			}
		}
	})
}

func FuzzPosition(f *testing.F) {
	f.Add([]byte(`{"version":1,"sources":{"in":{"topic_id":"x","partitions":2,"offset":7,"watermark":-1,"joins":["j"]}},` +
		`"states":{"s":{"kind":"value","format":"json","fields":{"n":"sum"},"ttl":5,"broadcast":{"topic":"b","offsets":[1]}}},"floors":[1],"sequence":9}`))
	f.Add([]byte(`{"version":1,"sources":{"in":null},"states":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ParsePosition(data)
		if err != nil {
			return
		}
		p.Source("in").Offset++
		if again, err := ParsePosition(p.encode()); err != nil || !bytes.Equal(again.encode(), p.encode()) {
			t.Errorf("%s came back as %s, %v", p.encode(), again.encode(), err)
		}
	})
}
