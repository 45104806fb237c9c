package codec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// Packed is the quickest codec for state that is only numbers and booleans, in structs and
// arrays: they follow each other, little-endian, as [binary.Append] writes them. Unlike with
// [Struct], the fields cannot change: a job whose type has other ones refuses to start.
func Packed[T any]() Codec[T] {
	c := new(packedCodec[T])
	c.format = "packed " + c.walk(reflect.TypeFor[T](), 0)
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		c.err = errors.New("codec.Packed needs a little-endian machine: use codec.Struct")
	}
	return c
}

// A packing is where a type's values are in its memory, which may also have padding.
type packing struct {
	format string
	runs   []run
	// booleans are their places in the encoding.
	booleans []uintptr
	size     uintptr
	err      error
}

type run struct{ from, to uintptr }

// walk adds a value at an offset, and returns its layout in words.
func (p *packing) walk(t reflect.Type, offset uintptr) (layout string) {
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() {
				p.err = cmp.Or(p.err, fmt.Errorf("%s.%s is unexported: export it", t, f.Name))
			}
			layout += f.Name + " " + p.walk(f.Type, offset+f.Offset) + ";"
		}
		return "{" + layout + "}"
	case kind == reflect.Array:
		for i := range t.Len() {
			layout = p.walk(t.Elem(), offset+uintptr(i)*t.Elem().Size())
		}
		return fmt.Sprintf("[%d]%s", t.Len(), layout)
	case kind == reflect.Bool:
		p.booleans = append(p.booleans, p.size)
	case kind > reflect.Float64 || kind == reflect.Int || kind == reflect.Uint || kind == reflect.Uintptr:
		p.err = cmp.Or(p.err, fmt.Errorf("codec.Packed takes booleans and numbers of a fixed size, such as int64, but not %s: use codec.Struct", t))
	}
	if n := len(p.runs); n == 0 || p.runs[n-1].to != offset {
		p.runs = append(p.runs, run{offset, offset})
	}
	p.runs[len(p.runs)-1].to += t.Size()
	p.size += t.Size()
	return t.Kind().String()
}

type packedCodec[T any] struct{ packing }

func (c *packedCodec[T]) Format() string       { return c.format }
func (c *packedCodec[T]) CheckLossless() error { return c.err }

func memoryOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

func (c *packedCodec[T]) Encode(dst []byte, v *T) ([]byte, error) {
	if c.err != nil {
		return dst, c.err
	}
	for _, r := range c.runs {
		dst = append(dst, memoryOf(v)[r.from:r.to]...)
	}
	return dst, nil
}

func (c *packedCodec[T]) Decode(data []byte, v *T) error {
	if c.err != nil || uintptr(len(data)) != c.size {
		return cmp.Or(c.err, fmt.Errorf("it has %d bytes, not the %d of %s", len(data), c.size, c.format))
	}
	for _, at := range c.booleans {
		if data[at] > 1 {
			return fmt.Errorf("byte %d is not a boolean", at)
		}
	}
	for _, r := range c.runs {
		data = data[copy(memoryOf(v)[r.from:r.to], data):]
	}
	return nil
}
