package processor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStrayVariables(t *testing.T) {
	for variable, want := range map[string]string{
		"WEIR_BROKER=hunter2":              "WEIR_BROKER is not a setting, and is ignored (did you mean WEIR_BROKERS?)",
		"weir_app_id=hunter2":              "(did you mean WEIR_APP_ID?)",
		"WIER_TLS=true":                    "(did you mean WEIR_TLS?)",
		"\ufeffWEIR_BROKERS=hunter2":       `\ufeffWEIR_BROKERS is not a setting`,
		"WEIR_SASL_PASWORD_FILE=hunter2":   "(did you mean WEIR_SASL_PASSWORD_FILE?)",
		"WEIR_SASL_PASSWORD: hunter2==":    "WEIR_SASL_PASSWORD is not a setting",
		"WEIR_HTTP_PORT=8080":              "WEIR_HTTP_PORT is not a setting",
		"WEIR_SOMETHING_UNRELATED=hunter2": "is ignored",
	} {
		if got := fmt.Sprint(strayVariables([]string{variable})); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gave %s", variable, got)
		}
	}
	quiet := strings.Fields(`WEIR_BROKERS=a WEIR_TLS_CA_FILE=a WEIR_HTTP_TOKEN_FILE=a WEIR_PIPELINE=a WEIR_PIPELINE_FILE= WEIR_TEST_SEED=1 WEIR_CASES=a
		WEIR_SCHEMA_REGISTRY_URL=a WEIRD=1 PATH=WEIR_X WEIR_SERVICE_HOST=a WEIR_SERVICE_PORT=1 WEIR_JOB_SERVICE_PORT_HTTP=1 WEIR_PORT=tcp://127.0.0.1:1
		WEIR_PORT_8080_TCP=a WEIR_MY_JOB_PORT_8080_TCP_ADDR=a`)
	if strays := strayVariables(quiet); strays != nil {
		t.Error(errors.Join(strays...))
	}
}

func TestFixedWordsSuggestTheirSpelling(t *testing.T) {
	_, err := read(t, map[string]string{"WEIR_STATE_BACKEND": "rockdb", "WEIR_ON_ERROR": "deadletter", "WEIR_LOG_LEVEL": "degub"})
	for _, want := range []string{"rocksdb", "dead-letter", "debug"} {
		if !strings.Contains(fmt.Sprint(err), "(did you mean "+want+"?)") {
			t.Errorf("%s is not suggested in:\n%v", want, err)
		}
	}
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sécret")
	for _, saved := range []string{"pé", "\ufeffpé \r\n\r\n", "\xff\xfep\x00\xe9\x00\r\x00\n\x00", "\xfe\xff\x00p\x00\xe9"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := readConfig(map[string]string{"WEIR_SASL_PASSWORD_FILE": path + "\r"}); err != nil || c.SASLPassword != "pé" {
			t.Errorf("%q gave %q, %v", saved, string(c.SASLPassword), err)
		}
	}
}

func TestWhereToSeek(t *testing.T) {
	for to, want := range map[string]string{
		" 2026-01-01 01:00+01 ": "1767225600", "Thu, 01 Jan 2026 00:00:00 GMT": "1767225600", "2026-01-01T00:00:00": "it has no time zone",
		"01/02/2027": "its day or its month", "1.200": "is not an offset", "sttart": "(did you mean start?)",
	} {
		s := seek{to: to}
		err := s.parse()
		if got := fmt.Sprint(s.time.Unix(), err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", to, got)
		}
	}
}
