package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// An avroReader turns one Avro value into JSON. After a failure it reads zeros, and its loops end.
type avroReader struct {
	data, out []byte
	steps     int
	err       error
}

var errCutShort = errors.New("it ends in the middle of a value, or has a number that is out of range")

func (p *avroPlan) toJSON(dst, data []byte) ([]byte, error) {
	r := avroReader{data: data, out: dst, steps: stepsFor(len(data))}
	if r.value(p, 0); r.err == nil && len(r.data) > 0 {
		return r.out, leftOver(r.data)
	}
	return r.out, r.err
}

func (r *avroReader) fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.data = err, nil
	}
}

func (r *avroReader) long() int64 {
	v, n := binary.Varint(r.data)
	if n <= 0 {
		r.fail(errCutShort)
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *avroReader) take(n int64) (data []byte, ok bool) {
	if n < 0 || n > int64(len(r.data)) {
		r.fail(errCutShort)
		return nil, false
	}
	data, r.data = r.data[:n], r.data[n:]
	return data, r.err == nil
}

func (r *avroReader) index(choices int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(choices) {
		r.fail(fmt.Errorf("it picks number %d of %d symbols or branches", i, choices))
	}
	return int(i), r.err == nil
}

func (r *avroReader) value(p *avroPlan, depth int) {
	switch r.steps--; {
	case p.err != nil:
		r.fail(p.err)
	case depth > maxDepth:
		r.fail(errTooDeep)
	case r.steps < 0 || len(r.out) > maxJSONBytes:
		r.fail(errTooMuch)
	}
	if r.err != nil {
		return
	}
	switch p.from.kind {
	case avroNull:
		r.out = append(r.out, "null"...)
	case avroBoolean:
		if b, ok := r.take(1); ok && b[0] <= 1 {
			r.out = strconv.AppendBool(r.out, b[0] == 1)
		} else {
			r.fail(errCutShort)
		}
	case avroInt, avroLong:
		r.integer(p)
	case avroFloat:
		if b, ok := r.take(4); ok {
			r.out = appendFloat(r.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), p.to.bits())
		}
	case avroDouble:
		if b, ok := r.take(8); ok {
			r.out = appendFloat(r.out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case avroString, avroBytes:
		r.bytes(p.to, r.long())
	case avroFixed:
		r.bytes(p.to, int64(p.from.size))
	case avroEnum:
		if i, ok := r.index(len(p.labels)); ok {
			if r.out = append(r.out, p.labels[i]...); p.labels[i] == "" {
				r.fail(fmt.Errorf("the job's %s has neither the symbol %s nor a default", p.to, p.from.symbols[i]))
			}
		}
	case avroUnion:
		if i, ok := r.index(len(p.parts)); ok {
			r.value(p.parts[i], depth)
		}
	case avroArray:
		r.blocks(p, depth+1, '[', ']')
	case avroMap:
		r.blocks(p, depth+1, '{', '}')
	case avroRecord:
		r.record(p, depth+1)
	}
}

func (t *avroType) bits() int {
	if t.kind == avroFloat || t.kind == avroInt {
		return 32
	}
	return 64
}

func (r *avroReader) integer(p *avroPlan) {
	var err error
	switch n := r.long(); {
	case p.from.kind == avroInt && n != int64(int32(n)):
		err = errCutShort
	case p.to.kind == avroFloat:
		r.out = appendFloat(r.out, float64(float32(n)), 32)
	case p.to.kind == avroDouble:
		r.out = appendFloat(r.out, float64(n), 64)
	case p.to.logical == "date" || p.to.fraction() > 3:
		r.out, err = p.to.appendTime(r.out, n)
	default:
		r.out = strconv.AppendInt(r.out, n, 10)
	}
	r.fail(err)
}

func (r *avroReader) bytes(t *avroType, size int64) {
	var err error
	switch b, ok := r.take(size); {
	case !ok:
	case t.kind == avroString:
		r.out, err = appendString(r.out, borrow(b))
	case t.logical == "decimal":
		r.out, err = t.appendDecimal(r.out, b)
	case t.logical == "uuid":
		r.out = fmt.Appendf(r.out, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	default:
		r.out = appendBase64(r.out, b)
	}
	r.fail(err)
}

var avroMapKey = &avroType{kind: avroString}

func (r *avroReader) blocks(p *avroPlan, depth int, opening, closing byte) {
	r.out = append(r.out, opening)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 { // the block's size follows
			count = -count
			r.long()
		}
		if count < 0 || count > int64(r.steps) {
			r.fail(errTooMuch)
		}
		for ; count > 0 && r.err == nil; count-- {
			if p.from.kind == avroMap {
				r.bytes(avroMapKey, r.long())
				r.out = append(r.out, ':')
			}
			r.value(p.parts[0], depth)
			r.out = append(r.out, ',')
		}
	}
	r.out = closeWith(r.out, closing)
}

func (r *avroReader) record(p *avroPlan, depth int) {
	r.out = append(append(r.out, '{'), p.tag...)
	for i, field := range p.parts {
		if field == nil { // the plan is still being made, so this is a default that holds its own record
			r.fail(errTooDeep)
			return
		}
		if label := p.labels[i]; label == "" {
			r.pass(field, depth)
		} else {
			r.out = append(r.out, label...)
			r.value(field, depth)
			r.out = append(r.out, ',')
		}
		if r.err != nil {
			r.err = inField(p.from.fields[i].name, r.err)
			return
		}
	}
	r.out = closeWith(append(r.out, p.defaults...), '}')
}

// pass goes over a value that the job's schema leaves out.
func (r *avroReader) pass(p *avroPlan, depth int) {
	switch start := len(r.out); p.from.kind {
	case avroLong:
		r.long()
	case avroString, avroBytes:
		r.take(r.long())
	case avroUnion:
		if i, ok := r.index(len(p.parts)); ok {
			r.pass(p.parts[i], depth)
		}
	default:
		r.value(p, depth)
		r.out = r.out[:start]
	}
}
