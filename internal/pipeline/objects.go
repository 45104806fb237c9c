package pipeline

import (
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
)

// expr's merge, fromPairs and groupBy give maps with keys of any type. Those equal no object.

// asObject gives such a map the type of an object, if its keys are strings. An empty one is left, since
// it may yet be asked for a number.
func asObject(made any) any {
	m, _ := made.(map[any]any)
	fields := make(map[string]any, len(m))
	for key, value := range m {
		if name, ok := key.(string); ok {
			fields[name] = value
		}
	}
	if len(m) == 0 || len(fields) < len(m) {
		return made
	}
	return fields
}

// checkKeys refuses a value that holds a map with other keys than strings, as 1 and "1" would be
// written as one name.
func checkKeys(value any) error {
	switch v := value.(type) {
	case map[string]any:
		return checkEach(maps.Values(v))
	case []any:
		return checkEach(slices.Values(v))
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice, reflect.Array:
		for _, item := range v.Seq2() {
			if err := checkKeys(item.Interface()); err != nil {
				return err
			}
		}
	case reflect.Map:
		for key, field := range v.Seq2() {
			if _, ok := reflect.TypeAssert[string](key); !ok {
				return errors.New("in JSON, the keys of an object must be strings: use string() on them")
			}
			if err := checkKeys(field.Interface()); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkEach(values iter.Seq[any]) error {
	for value := range values {
		if err := checkKeys(value); err != nil {
			return err
		}
	}
	return nil
}
