package codec

import (
	"cmp"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
)

// CheckLossless reports why c would not give back a value as it was encoded.
// [JSON] and [Struct] skip unexported fields and forget the type in an
// interface, which is often wanted for a message but would corrupt state.
// Other codecs are trusted, unless they have a method of this name.
func CheckLossless[T any](c Codec[T]) error {
	if c, ok := c.(interface{ CheckLossless() error }); ok {
		return c.CheckLossless()
	}
	return nil
}

// rules describe an encoder that works by reflection.
type rules struct {
	// tags are the struct tags that it reads; the first that a field has counts.
	tags []string
	// marshalers are the interfaces by which a type encodes itself.
	marshalers []reflect.Type
}

// An inspection is what a walk over a type has found.
type inspection struct {
	rules
	open   []reflect.Type // those being walked, to end a recursive type
	fields map[string]string
	err    error
}

func (r rules) inspect(t reflect.Type) *inspection {
	in := &inspection{rules: r, fields: map[string]string{}}
	in.walk(t, t.String(), "value")
	return in
}

func (in *inspection) refuse(format string, args ...any) {
	in.err = cmp.Or(in.err, fmt.Errorf(format, args...))
}

func (r rules) encodesItself(t reflect.Type) bool {
	return t == reflect.TypeFor[big.Int]() || slices.ContainsFunc(r.marshalers, func(m reflect.Type) bool {
		return t.Implements(m) || reflect.PointerTo(t).Implements(m)
	})
}

// walk takes t's path twice: as Go spells it, and as it is stored.
func (in *inspection) walk(t reflect.Type, path, stored string) {
	if slices.Contains(in.open, t) {
		return
	}
	in.open = append(in.open, t)
	defer func() { in.open = in.open[:len(in.open)-1] }()

	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		in.walk(t.Elem(), path, stored)
	case kind == reflect.Interface:
		in.refuse("%s is an interface, whose value would come back as another type: use a concrete type", path)
	case in.encodesItself(t):
		for i := 0; kind == reflect.Struct && t.NumField() > 1 && i < t.NumField(); i++ {
			if f := t.Field(i); f.Anonymous && in.encodesItself(f.Type) {
				in.refuse("%s embeds %s, whose encoding would stand for the whole struct: give that field a name", path, f.Name)
			}
		}
	case kind == reflect.Struct:
		in.fields[stored] = "a struct"
		in.walkFields(t, path, stored)
	case kind == reflect.Slice || kind == reflect.Array:
		in.fields[stored] = "a list"
		in.walk(t.Elem(), path, stored+"[]")
	case kind == reflect.Map:
		in.fields[stored] = "a map"
		in.walk(t.Key(), path, stored+"[key]")
		in.walk(t.Elem(), path, stored+"[]")
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		in.fields[stored] = "an integer"
	case kind == reflect.Float32 || kind == reflect.Float64:
		in.fields[stored] = "a float"
	case kind == reflect.Bool || kind == reflect.String:
		in.fields[stored] = "a " + kind.String()
	default:
		in.refuse("%s is a %s, which cannot be stored", path, kind)
	}
}

func (in *inspection) walkFields(t reflect.Type, path, stored string) {
	for f := range t.Fields() {
		var tag, value string
		for _, tag = range in.tags {
			if value = f.Tag.Get(tag); value != "" {
				break
			}
		}
		name, _, _ := strings.Cut(value, ",")
		switch path := path + "." + f.Name; {
		case f.Name == "_" || value == "-" && tag == in.tags[0]:
		case value == "-":
			in.refuse("%s has the tag %s:\"-\" and would not be stored: give it a name in a %s tag", path, tag, in.tags[0])
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			in.walk(f.Type, path, stored)
		case !f.IsExported():
			in.refuse("%s is unexported and would not be stored: export it, or tag it %s:\"-\"", path, in.tags[0])
		default:
			in.walk(f.Type, path, stored+"."+cmp.Or(name, f.Name))
		}
	}
}
