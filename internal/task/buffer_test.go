package task

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/topology"
)

func emptyEpoch() *Epoch {
	e := epochs.Get().(*Epoch)
	e.Partition, e.topics = 7, []Topic{{Name: "a"}, {Name: "b"}}
	return e
}

func TestMessagesAtTheEndOfAPage(t *testing.T) {
	for _, edge := range []int{firstPageSize, pageSize} {
		for size := edge - 2*keyAt - 2; size <= edge+1; size++ {
			e, held := emptyEpoch(), 0
			values := [][]byte{bytes.Repeat([]byte("x"), size), {}, nil, bytes.Repeat([]byte("y"), size), []byte("z")}
			for _, value := range values {
				e.add(0, nil, value, 1, nil)
				held += keyAt + len(value)
			}
			for i, want := range values {
				var r kgo.Record
				if e.Message(i, &r); r.Key != nil || !reflect.DeepEqual(r.Value, want) {
					t.Fatalf("message %d after one of %d bytes has the key %q and the value %.20q", i, size, r.Key, r.Value)
				}
			}
			if e.size() < held {
				t.Fatalf("the size is %d, with %d bytes held", e.size(), held)
			}
			e.Release()
		}
	}
}

// Two epochs are open at once, so that a page that both had would show.
func TestEpochsEqualListsOfRecords(t *testing.T) {
	random, noise := rand.New(rand.NewPCG(1, 2)), rand.NewChaCha8([32]byte{})
	some := func() []byte {
		if random.IntN(8) == 0 {
			return nil
		}
		b := make([]byte, random.IntN(1<<random.IntN(18)))
		_, _ = noise.Read(b)
		return b
	}
	open, lists := [2]*Epoch{emptyEpoch(), emptyEpoch()}, [2][]kgo.Record{}
	for at := range int64(3000) {
		n, topic := random.IntN(2), random.IntN(2)
		e, want := open[n], lists[n]
		r := kgo.Record{Topic: e.topics[topic].Name, Partition: e.Partition, Timestamp: time.UnixMilli(at), Value: some()}
		switch op := random.IntN(30); {
		case op == 0:
			if e.Len() != len(want) {
				t.Fatalf("%d messages, want %d", e.Len(), len(want))
			}
			for i := range want {
				if e.Message(i, &r); !reflect.DeepEqual(r, want[i]) {
					t.Fatalf("at step %d, message %d is not as it was written", at, i)
				}
			}
			e.Release()
			open[n], want = emptyEpoch(), nil
		case op < 3:
			want = want[:max(0, len(want)-random.IntN(3))]
			e.truncate(len(want))
		case op < 9 && len(want) > 0 && r.Value != nil:
			i := random.IntN(len(want))
			was := e.places[i]
			if e.replace(i, r.Value); op < 5 {
				e.places[i] = was // as when the record fails
			} else {
				want[i].Value = r.Value
			}
		case op < 12:
			r.Partition = random.Int32N(3)
			e.addFor(topic, r.Partition, r.Value, at)
			want = append(want, r)
		default:
			var headers []topology.Header
			for range random.IntN(3) {
				h := kgo.RecordHeader{Key: "h", Value: some()}
				r.Headers, headers = append(r.Headers, h), append(headers, topology.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
			}
			r.Key = some()
			e.add(topic, r.Key, r.Value, at, headers)
			for _, h := range headers {
				clear(h.Value) // the caller may use it again
			}
			want = append(want, r)
		}
		lists[n] = want
	}
}
