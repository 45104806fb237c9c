package codec

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"slices"
)

// CheckLossless reports why c would not give back a value as it was encoded.
// [JSON] and [Struct] skip unexported fields and forget the type in an
// interface, which is often wanted for a message but would corrupt state.
// Other codecs are trusted.
func CheckLossless[T any](c Codec[T]) error {
	if c, ok := c.(interface{ check() error }); ok {
		return c.check()
	}
	return nil
}

var textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()

// checkType walks root as an encoder would that reads the first of tags that a
// field has, and that leaves a type with one of marshalers to encode itself.
func checkType(root reflect.Type, tags []string, marshalers ...reflect.Type) error {
	seen := map[reflect.Type]bool{reflect.TypeFor[big.Int](): true}
	var walk func(t reflect.Type, path string) error
	walk = func(t reflect.Type, path string) error {
		if seen[t] || slices.ContainsFunc(marshalers, reflect.PointerTo(t).Implements) {
			return nil
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Interface:
			return fmt.Errorf("%s is an interface, whose value would come back as another type: use a concrete type", path)
		case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
			return fmt.Errorf("%s is a %s, which cannot be stored", path, t.Kind())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			return walk(t.Elem(), path)
		case reflect.Map:
			if err := walk(t.Key(), path); err != nil {
				return err
			}
			return walk(t.Elem(), path)
		case reflect.Struct:
			for f := range t.Fields() {
				skipBy := skippingTag(f, tags)
				switch {
				case f.Name == "_" || skipBy == tags[0]:
					continue
				case skipBy != "":
					return fmt.Errorf("%s.%s has the tag %s:\"-\" and would not be stored: give it a name in a %s tag", path, f.Name, skipBy, tags[0])
				case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
					return fmt.Errorf("%s.%s is unexported and would not be stored: export it, or tag it %s:\"-\"", path, f.Name, tags[0])
				}
				if err := walk(f.Type, path+"."+f.Name); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return walk(root, root.String())
}

// skippingTag returns the tag that makes the encoder leave f out, if any does.
func skippingTag(f reflect.StructField, tags []string) string {
	for _, tag := range tags {
		switch f.Tag.Get(tag) {
		case "":
		case "-":
			return tag
		default:
			return ""
		}
	}
	return ""
}
