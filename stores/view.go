package stores

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/codec"
)

// This file holds how tools take entries apart, and put them together.

// A Form turns what a codec has written into JSON, and back. The way back need not give the same bytes.
type Form struct {
	Format string
	Show   func(data []byte) ([]byte, error)
	// Parse takes one JSON value, with no space around it.
	Parse func(text []byte) ([]byte, error)
}

// FormOf returns c's form.
func FormOf[T any](c codec.Codec[T]) Form {
	show := func(data []byte) ([]byte, error) { return codec.Show(c, data) }
	form := Form{Format: c.Format(), Show: show, Parse: func(text []byte) ([]byte, error) { return parsePlain(c, text) }}
	if parser, ok := c.(codec.Parser); ok {
		form.Parse = func(text []byte) ([]byte, error) { return parseWith(parser, show, text) }
	} else if _, ok := c.(codec.Shower); ok {
		form.Parse = func([]byte) ([]byte, error) { return nil, errShownOnly }
	}
	return form
}

var (
	errShownOnly = errors.New("its JSON leaves some of it out, so only raw bytes can stand for it")
	errNull      = errors.New("it cannot be null")
)

func parsePlain[T any](c codec.Codec[T], text []byte) (_ []byte, err error) {
	var value T
	if bytes.IndexByte(text, '{') < 0 {
		err = json.Unmarshal(text, &value)
	} else {
		// A misspelt field would otherwise be stored as zero.
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&value)
	}
	if err != nil {
		return nil, err
	}
	if string(text) == "null" {
		null, ok := c.(codec.NullCodec[T])
		if shown, _ := json.Marshal(value); string(shown) != "null" || ok && null.IsNull(&value) {
			return nil, errNull
		}
	}
	return c.Encode([]byte{}, &value)
}

// parseWith has to find out whether a parser takes a string with its quotes or without.
func parseWith(parser codec.Parser, show func([]byte) ([]byte, error), text []byte) ([]byte, error) {
	var unquoted string
	if string(text) == "null" {
		return nil, errNull
	}
	if !bytes.HasPrefix(text, []byte(`"`)) || json.Unmarshal(text, &unquoted) != nil {
		return parser.Parse(string(text))
	}
	for _, spelling := range []string{unquoted, string(text)} {
		if data, err := parser.Parse(spelling); err == nil {
			var again string
			if shown, err := show(data); err == nil && json.Unmarshal(shown, &again) == nil && again == unquoted {
				return data, nil
			}
		}
	}
	return nil, errors.New("its codec does not read it back as the same string")
}

// A View is a state without its types. A form is zero if the state's entries have no such part.
type View struct {
	Declaration
	Key, MapKey, Value Form
}

// Views returns one for each of [Store.States].
func (s *Store) Views() (views []View) {
	for _, st := range s.states {
		view := View{Declaration: st.Declaration, MapKey: st.mapKeyForm, Value: st.form}
		if st.keyed {
			view.Key = st.keyForm
		}
		views = append(views, view)
	}
	return views
}

// An Entry is a changelog record in its parts.
type Entry struct {
	Key []byte
	Item
	// Sequence orders the elements of a list. Written is in milliseconds.
	Sequence uint64
	Written  int64
}

// Timers reports whether the kind's entries have a time, and no value.
func (k Kind) Timers() bool { return k == KindEventTimers || k == KindProcessingTimers }

// Split returns the parts of an entry, which refer to key and value.
func (k Kind) Split(key, value []byte) (e Entry, err error) {
	if err := checkEntry(value); err != nil {
		return e, err
	}
	e.Key, e.Value, e.Written = k.KeyOf(key), Payload(value), WrittenAt(value)
	switch k {
	case KindMap, KindBroadcast:
		e.MapKey = key[len(groupOf(key)):]
	case KindList, KindOperatorList, KindUnionList:
		e.Sequence = head(key[len(groupOf(key)):])
	case KindEventTimers, KindProcessingTimers:
		e.Time = int64(head(key) ^ flipSign)
	}
	var buf [128]byte
	if !bytes.Equal(k.AppendKey(buf[:0], e), key) {
		return e, fmt.Errorf("an entry's key is not that of a state of kind %s: it was written by another program", k)
	}
	return e, nil
}

// AppendKey appends the key of an entry.
func (k Kind) AppendKey(dst []byte, e Entry) []byte {
	switch k {
	case KindValue, KindReducing, KindAggregating:
		return append(dst, e.Key...)
	case KindEventTimers, KindProcessingTimers:
		return append(binary.BigEndian.AppendUint64(dst, uint64(e.Time)^flipSign), e.Key...)
	}
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Key))), e.Key...)
	if k == KindMap || k == KindBroadcast {
		return append(dst, e.MapKey...)
	}
	return binary.BigEndian.AppendUint64(dst, e.Sequence)
}

// AppendValue appends the value of an entry.
func (e Entry) AppendValue(dst []byte) []byte {
	return append(appendHeader(dst, e.Written), e.Value...)
}
