package processor

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/cluster"
)

// Nothing in this file opens a connection.

func TestSecuritySettings(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk")
	if err := os.WriteFile(junk, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	const (
		login  = "SASL_USERNAME=u SASL_PASSWORD=hunter2 "
		bearer = "SASL_MECHANISM=oauthbearer "
		client = bearer + "SASL_OAUTH_CLIENT_ID=c SASL_OAUTH_CLIENT_SECRET=hunter2 "
		remote = "BROKERS=localhost:1,kafka.invalid:1 "
	)
	// Each has the start of its one mistake, or nothing.
	for settings, want := range map[string]string{
		"TLS=True":                                "",
		"TLS=yes":                                 `WEIR_TLS: "yes" is not true or false`,
		"TLS=false TLS_SERVER_NAME=a":             "WEIR_TLS_SERVER_NAME: has no effect",
		"TLS_SERVER_NAME=a:9093":                  "WEIR_TLS_SERVER_NAME: must be a host name",
		"TLS_CA_FILE=JUNK":                        "WEIR_TLS_CA_FILE: the file has no certificate",
		"TLS_CERT_FILE=JUNK":                      "WEIR_TLS_KEY_FILE: required",
		"TLS_KEY_FILE=JUNK":                       "WEIR_TLS_CERT_FILE: required",
		"TLS_CERT_FILE=JUNK TLS_KEY_FILE=JUNK":    "WEIR_TLS_CERT_FILE and WEIR_TLS_KEY_FILE: must be",
		"TLS_CERT_FILE=JUNK TLS_KEY_FILE=hunter2": "WEIR_TLS_KEY_FILE: cannot read",

		"SASL_PASSWORD=hunter2":                                "WEIR_SASL_PASSWORD: has no effect unless",
		"SASL_MECHANISM=gssapi":                                `WEIR_SASL_MECHANISM: "gssapi" is not one of`,
		"SASL_MECHANISM=plain SASL_USERNAME=u":                 "WEIR_SASL_PASSWORD: required",
		login + "SASL_MECHANISM=PLAIN":                         "",
		login + "SASL_MECHANISM=plain SASL_PASSWORD_FILE=JUNK": "WEIR_SASL_PASSWORD and WEIR_SASL_PASSWORD_FILE: set only one",
		login + "SASL_MECHANISM=plain SASL_OAUTH_SCOPE=s":      "WEIR_SASL_OAUTH_SCOPE: has no effect",

		remote + login + "SASL_MECHANISM=plain":                   "WEIR_TLS: the password or token would go to broker kafka.invalid:1",
		remote + login + "SASL_MECHANISM=plain TLS=false":         "",
		remote + login + "SASL_MECHANISM=plain TLS_SERVER_NAME=a": "",
		remote + login + "SASL_MECHANISM=SCRAM_SHA_512":           "",
		remote + bearer + "SASL_OAUTH_TOKEN=hunter2":              "WEIR_TLS: the password or token",

		bearer:                                   "WEIR_SASL_MECHANISM: oauthbearer needs",
		bearer + "SASL_OAUTH_TOKEN_FILE=JUNK":    "",
		bearer + "SASL_OAUTH_TOKEN_FILE=hunter2": "WEIR_SASL_OAUTH_TOKEN_FILE: cannot read",
		bearer + "SASL_OAUTH_TOKEN_FILE=JUNK SASL_OAUTH_TOKEN=hunter2":          "WEIR_SASL_OAUTH_TOKEN and",
		bearer + "SASL_OAUTH_TOKEN=hunter2 SASL_OAUTH_TOKEN_URL=https://a.test": "WEIR_SASL_OAUTH_TOKEN_URL: has no effect",
		bearer + "SASL_OAUTH_TOKEN_URL=https://a.test SASL_OAUTH_CLIENT_ID=c":   "WEIR_SASL_OAUTH_CLIENT_SECRET: required",
		client + "SASL_OAUTH_TOKEN_URL=https://c:hunter2@a.test":                "WEIR_SASL_OAUTH_TOKEN_URL: must be written",
		client + "SASL_OAUTH_TOKEN_URL=http://a.test TLS=true":                  "WEIR_SASL_OAUTH_TOKEN_URL: the client secret would go",
		client + "SASL_OAUTH_TOKEN_URL=http://a.test TLS=false":                 "",
		client + "SASL_OAUTH_TOKEN_URL=http://[::1]:1/token":                    "",
	} {
		t.Run(settings, func(t *testing.T) {
			variables := map[string]string{"WEIR_BROKERS": "127.0.0.1:1", "WEIR_STATE_BACKEND": "memory"}
			for setting := range strings.FieldsSeq(settings) {
				name, value, _ := strings.Cut(setting, "=")
				variables["WEIR_"+name] = strings.ReplaceAll(value, "JUNK", junk)
			}
			got := ""
			if _, err := read(t, variables); err != nil {
				got = err.Error()
			}
			if !strings.HasPrefix(got, want) || want == "" && got != "" || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestPasswordIsKeptFromBrokersThatALocalOneNames(t *testing.T) {
	mechanism, err := newMechanism(&Config{Brokers: []string{"127.0.0.1:1"}, SASLMechanism: "plain", SASLUsername: "u", SASLPassword: "p"})
	if err != nil {
		t.Fatal(err)
	}
	if _, message, err := mechanism.Authenticate(t.Context(), "kafka.invalid:1"); message != nil || !errors.As(err, new(cluster.Refusal)) {
		t.Errorf("got %q, %v", message, err)
	}
}

func TestFileThatIsBeingReplaced(t *testing.T) {
	var log bytes.Buffer
	value, failure := "old", error(nil)
	current, _ := rotating(&Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func() (string, error) { return value, failure })
	value, failure = "", os.ErrNotExist
	if a, b := current(), current(); a != "old" || b != "old" || strings.Count(log.String(), "\n") != 1 {
		t.Errorf("got %q and %q, and logged %q", a, b, &log)
	}
	if value, failure = "new", nil; current() != "new" {
		t.Error("the new value is not used")
	}
}
