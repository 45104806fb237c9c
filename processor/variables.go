package processor

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/codec/registry"
	"github.com/weir/weir/internal/spelling"
)

const variablePrefix = "WEIR_"

var (
	// ourVariable also takes the byte-order mark and the spaces that a file of variables can leave.
	// It stops at the end of the name, since "NAME: value" can put a secret before the first "=".
	ourVariable = regexp.MustCompile(`^[\s\x{feff}]*(?i:weir|wier)[_.-]([\w.-]*)\s*`)
	// otherVariable matches those of tests, and those that
	// Kubernetes adds for a Service whose name starts with weir.
	otherVariable = regexp.MustCompile(`^WEIR_(CASES=|TEST_|(\w+_)?(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)\w*=))`)
)

// knownVariables returns the names without their prefix, which would make any two look alike.
func knownVariables() []string {
	known := []string{"PIPELINE", "PIPELINE_FILE"}
	for _, name := range registry.Variables() {
		known = append(known, strings.TrimPrefix(name, variablePrefix))
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		if name, ok := strings.CutPrefix(field.Tag.Get("env"), variablePrefix); ok {
			if known = append(known, name); field.Type == reflect.TypeFor[Secret]() {
				known = append(known, name+"_FILE")
			}
		}
	}
	return known
}

// strayVariables describes, without their values, the variables that seem meant as settings but are not.
func strayVariables(environment []string) (strays []error) {
	known := knownVariables()
	for _, variable := range slices.Sorted(slices.Values(environment)) {
		parts := ourVariable.FindStringSubmatch(variable)
		if parts == nil || otherVariable.MatchString(variable) || slices.Contains(known, parts[1]) && strings.HasPrefix(variable, variablePrefix+parts[1]+"=") {
			continue
		}
		var hint string
		if nearest := spelling.Nearest(parts[1], known); nearest != "" {
			hint = fmt.Sprintf(" (did you mean %s%s?)", variablePrefix, nearest)
		}
		strays = append(strays, fmt.Errorf("%s is not a setting, and is ignored%s", strings.Trim(fmt.Sprintf("%q", parts[0]), `"`), hint))
	}
	return strays
}

// withStrayVariables adds them to the reasons for not starting, of which they may be the cause.
func withStrayVariables(err error) error {
	return errors.Join(err, errors.Join(strayVariables(os.Environ())...))
}

func (c *Config) warnOfStrayVariables() {
	for _, stray := range strayVariables(os.Environ()) {
		c.Logger.Warn(stray.Error())
	}
}
