package processor

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
)

// A Secret is a setting that is never printed. In the environment, it can also be given as the
// path of a file, in a variable whose name ends in _FILE.
type Secret string

const hidden = "(hidden)"

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(hidden)) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

func readSecretFiles(variables map[string]string) error {
	var errs []error
	for field := range reflect.TypeFor[Config]().Fields() {
		name := field.Tag.Get("env")
		path := variables[name+"_FILE"]
		if field.Type != reflect.TypeFor[Secret]() || path == "" {
			continue
		}
		if variables[name] != "" {
			errs = append(errs, fmt.Errorf("%s and %[1]s_FILE: set only one", name))
			continue
		}
		data, err := os.ReadFile(path)
		if variables[name] = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); err == nil && variables[name] == "" {
			err = errors.New("the file is empty")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s_FILE: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
