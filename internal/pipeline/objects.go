package pipeline

import (
	"errors"
	"fmt"
	"reflect"
)

// expr's merge, fromPairs and groupBy give maps with keys of any type. Those cannot be written as
// JSON, and equal no object.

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

// writable returns a copy of value in which every map is an object.
func writable(value any) (_ any, err error) {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Map:
		fields := make(map[string]any, v.Len())
		for key := range v.Seq() {
			if _, ok := reflect.TypeAssert[string](key); !ok {
				return nil, errors.New("in JSON, the keys of an object must be strings: use string() on them")
			}
		}
		for key, field := range v.Seq2() {
			if fields[fmt.Sprint(key.Interface())], err = writable(field.Interface()); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Interface:
		items := make([]any, v.Len())
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = writable(v.Index(i).Interface())
		}
		return items, err
	}
	return value, nil
}
