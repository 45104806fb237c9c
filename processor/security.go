package processor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Security is the part of a [Config] that says how to reach the brokers and log in to
// them. Left zero, it is plain text with no login.
type Security struct {
	// TLS is "true" or "false". By default it is on if any other TLS field is set. Only
	// "false" lets a password or a token leave this machine in plain text.
	TLS string `env:"WEIR_TLS"`
	// TLSCAFile has, as PEM, the authorities that sign the brokers' certificates. The
	// default is the system's.
	TLSCAFile string `env:"WEIR_TLS_CA_FILE"`
	// TLSCertFile and TLSKeyFile are the client's certificate and its key, as PEM. Like
	// TLSCAFile, they are read again for each connection.
	TLSCertFile string `env:"WEIR_TLS_CERT_FILE"`
	TLSKeyFile  string `env:"WEIR_TLS_KEY_FILE"`
	// TLSServerName is the name that every broker's certificate must have. The default
	// is the host that is dialled.
	TLSServerName string `env:"WEIR_TLS_SERVER_NAME"`

	// SASLMechanism is "plain", "scram-sha-256", "scram-sha-512" or "oauthbearer".
	SASLMechanism string `env:"WEIR_SASL_MECHANISM"`
	// SASLUsername and SASLPassword are for every mechanism but oauthbearer.
	SASLUsername string `env:"WEIR_SASL_USERNAME"`
	SASLPassword Secret `env:"WEIR_SASL_PASSWORD"`
	// OAuthToken is a bearer token. OAuthTokenFile takes its place, and is read again
	// for each login.
	OAuthToken     Secret `env:"WEIR_SASL_OAUTH_TOKEN"`
	OAuthTokenFile string `env:"WEIR_SASL_OAUTH_TOKEN_FILE"`
	// OAuthTokenURL gives out tokens for OAuthClientID and OAuthClientSecret instead.
	OAuthTokenURL     string `env:"WEIR_SASL_OAUTH_TOKEN_URL"`
	OAuthClientID     string `env:"WEIR_SASL_OAUTH_CLIENT_ID"`
	OAuthClientSecret Secret `env:"WEIR_SASL_OAUTH_CLIENT_SECRET"`
	// OAuthScope has the scopes to ask for, if any, with spaces between them.
	OAuthScope string `env:"WEIR_SASL_OAUTH_SCOPE"`

	// securityOptions are shared by all the clients, so that one token serves them all.
	securityOptions []kgo.Opt
}

// secure checks the settings, and turns them into options for every client.
func (c *Config) secure() error {
	c.securityOptions = nil
	dialer, tlsMistakes := newTLSDialer(c)
	if dialer != nil {
		c.securityOptions = append(c.securityOptions, kgo.Dialer(dialer.dial))
	}
	mechanism, saslMistakes := newMechanism(c)
	if mechanism != nil {
		c.securityOptions = append(c.securityOptions, kgo.SASL(mechanism))
	}
	return errors.Join(tlsMistakes, saslMistakes)
}

// A setting is a variable's name, and whether it has a value.
type setting struct {
	name  string
	given bool
}

// mistakesIn reports those of the settings that are given, or else those that are not.
func mistakesIn(settings []setting, given bool, complaint string) error {
	var mistakes []error
	for _, s := range settings {
		if s.given == given {
			mistakes = append(mistakes, fmt.Errorf("%s: %s", s.name, complaint))
		}
	}
	return errors.Join(mistakes...)
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// readNamedFile keeps the path out of its error, in case the variable was given the
// secret itself.
func readNamedFile(variable, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: cannot read the file that it names: %w", variable, failure.Err)
	}
	return data, err
}

// rotating loads something from files now, and again whenever current is called. Files that
// are being replaced may be missing or not match, so the last good value then stands in.
func rotating[T any](c *Config, load func() (T, error)) (current func() T, err error) {
	last, err := load()
	var mu sync.Mutex
	warned := false
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		fresh, err := load()
		if err == nil {
			last = fresh
		} else if !warned {
			c.Logger.Warn("going on with what a file held before", "cause", err)
		}
		warned = err != nil
		return last
	}, err
}
