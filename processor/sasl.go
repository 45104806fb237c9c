package processor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir/internal/cluster"
)

const (
	saslPlain    = "plain"
	saslSCRAM256 = "scram-sha-256"
	saslSCRAM512 = "scram-sha-512"
	saslOAuth    = "oauthbearer"
)

// newMechanism returns nil if there is to be no login.
func newMechanism(c *Config) (mechanism sasl.Mechanism, err error) {
	login := []setting{{"WEIR_SASL_USERNAME", c.SASLUsername != ""}, {"WEIR_SASL_PASSWORD", c.SASLPassword != ""}}
	bearer := slices.Concat([]setting{{"WEIR_SASL_OAUTH_TOKEN", c.hasToken()}}, c.endpointSettings())
	user, password := c.SASLUsername, string(c.SASLPassword)

	c.SASLMechanism = strings.ReplaceAll(strings.ToLower(c.SASLMechanism), "_", "-")
	unused := "has no effect with WEIR_SASL_MECHANISM=" + c.SASLMechanism + ": unset it"
	switch c.SASLMechanism {
	case "":
		return nil, mistakesIn(slices.Concat(login, bearer), true, "has no effect unless WEIR_SASL_MECHANISM is set")
	case saslPlain:
		mechanism = plain.Auth{User: user, Pass: password}.AsMechanism()
	case saslSCRAM256:
		mechanism = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case saslSCRAM512:
		mechanism = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	case saslOAuth:
		mechanism, err = newOAuth(c)
		err = errors.Join(err, mistakesIn(login, true, unused))
	default:
		return nil, fmt.Errorf("WEIR_SASL_MECHANISM: %w", notOneOf(c.SASLMechanism, saslPlain, saslSCRAM256, saslSCRAM512, saslOAuth))
	}
	if c.SASLMechanism != saslOAuth {
		err = errors.Join(mistakesIn(login, false, "required with WEIR_SASL_MECHANISM="+c.SASLMechanism), mistakesIn(bearer, true, unused))
	}
	if c.TLS == "" && (c.SASLMechanism == saslPlain || c.SASLMechanism == saslOAuth) {
		mechanism = loopbackOnly{mechanism}
		if i := slices.IndexFunc(c.Brokers, func(b string) bool { return isAddress(b) && checkLoopback(b) != nil }); i >= 0 {
			err = errors.Join(err, checkLoopback(c.Brokers[i]))
		}
	}
	return mechanism, err
}

// loopbackOnly guards a mechanism that sends its secret as it is. Checking WEIR_BROKERS is
// not enough, because a broker on this machine can name others that are not.
type loopbackOnly struct{ sasl.Mechanism }

func (m loopbackOnly) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	if err := checkLoopback(address); err != nil {
		return nil, nil, err
	}
	return m.Mechanism.Authenticate(ctx, address)
}

func checkLoopback(address string) error {
	if host, _, _ := net.SplitHostPort(address); isLoopback(host) {
		return nil
	}
	return cluster.Refusef("WEIR_TLS: the password or token would go to broker %s in plain text: set it to true, or to false to accept that", address)
}
