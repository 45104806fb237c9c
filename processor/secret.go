package processor

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		name := field.Tag.Get("env")
		path := variables[name+"_FILE"]
		if field.Type != reflect.TypeFor[Secret]() || path == "" {
			continue
		}
		if variables[name] != "" {
			errs = append(errs, fmt.Errorf("%s and %[1]s_FILE: set only one", name))
			continue
		}
		// A file that has a field of its own is read whenever it is needed.
		if name == "WEIR_SASL_OAUTH_TOKEN" {
			continue
		}
		var err error
		variables[name], err = readSecret(name+"_FILE", path)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func readSecret(variable, path string) (string, error) {
	data, err := readNamedFile(variable, path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	secret := strings.TrimSpace(string(data))
	if err == nil && secret == "" {
		err = fmt.Errorf("%s: the file is empty", variable)
	}
	return secret, err
}
