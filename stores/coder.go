package stores

import (
	"fmt"

	"github.com/weir/weir/codec"
)

// A coder applies a codec on behalf of a state.
type coder[T any] struct {
	state   *state
	codec   codec.Codec[T]
	null    codec.NullCodec[T] // codec again, if it has a null
	scratch T                  // lent to the codec, so that nothing escapes to the heap
}

func newCoder[T any](st *state, c codec.Codec[T]) coder[T] {
	if err := codec.CheckLossless(c); err != nil {
		st.store.Reject(fmt.Errorf("state %q: %w", st.Name, err))
	}
	st.Fields = codec.FieldsOf(c)
	st.show = func(data []byte) ([]byte, error) { return codec.Show(c, data) }
	st.form = FormOf(c)
	null, _ := c.(codec.NullCodec[T])
	return coder[T]{state: st, codec: c, null: null}
}

func (c *coder[T]) isNull(value T) bool {
	if c.null == nil {
		return false
	}
	c.scratch = value
	return c.null.IsNull(&c.scratch)
}

// decode takes nil for no value.
func (c *coder[T]) decode(data []byte) (value T, ok bool) {
	if data == nil {
		return value, false
	}
	c.scratch = value
	if err := c.codec.Decode(data, &c.scratch); err != nil {
		c.state.store.fail(fmt.Errorf("state %q holds something that this job cannot read; deploy a job that reads it as it was written: %w", c.state.Name, err))
	}
	return c.scratch, true
}

func (c *coder[T]) append(dst []byte, value T) []byte {
	if c.isNull(value) {
		c.state.store.Reject(fmt.Errorf("state %q cannot hold a null", c.state.Name))
	}
	c.scratch = value
	dst, err := c.codec.Encode(dst, &c.scratch)
	if err != nil {
		c.state.store.Reject(fmt.Errorf("state %q: encoding: %w", c.state.Name, err))
	}
	return dst
}

// entry returns an entry's value, which is valid until the next use of the store.
func (c *coder[T]) entry(value T) []byte {
	s := c.state.store
	s.scratch = c.append(c.state.appendHeader(s.scratch[:0]), value)
	return s.scratch
}
