package processor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/internal/cluster"
)

// advise adds the remedy to an error that comes of the security settings or of an ACL, which
// takes knowing the settings. Those of topics are named where they are denied.
func (c *Config) advise(err error) error {
	if err == nil {
		return nil
	}
	// Which request met a refusal is of no help.
	if refusal, ok := errors.AsType[cluster.Refusal](err); ok {
		return refusal
	}
	// The client tells these mismatches apart only in its words.
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the brokers refused the login: check %s (%w)", c.credentials(), err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the brokers do not offer WEIR_SASL_MECHANISM=%s on this port: set it to one of their sasl.enabled.mechanisms (%w)", c.SASLMechanism, err)
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the brokers expect no SASL login on this port: correct WEIR_BROKERS, or unset the WEIR_SASL_ variables (%w)", err)
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return fmt.Errorf("an ACL is missing: Read on group %q: grant it to the service's principal (%w)", c.AppID, err)
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("an ACL is missing: Write on transactional IDs with the prefix %q: grant it to the service's principal (%w)", c.transactionalID(""), err)
	case says("tls alert record"):
		return cluster.Refusal("the brokers expect TLS on this port: set WEIR_TLS=true, or correct WEIR_BROKERS")
	// A broker that is stopping hangs up in the same ways, so these stay transient.
	case says("is TLS missing?") && c.TLS != tlsOn:
		return fmt.Errorf("%w If the port is for TLS, set WEIR_TLS=true", err)
	case says("is SASL missing?"):
		return fmt.Errorf("%w If the port needs a login, set WEIR_SASL_MECHANISM", err)
	}
	return err
}

// credentials names the variables that a login comes from.
func (s *Security) credentials() string {
	switch {
	case s.SASLMechanism != saslOAuth:
		return "WEIR_SASL_USERNAME and WEIR_SASL_PASSWORD, and that the user has a password for " + s.SASLMechanism
	case s.hasToken():
		return "that WEIR_SASL_OAUTH_TOKEN is meant for these brokers, and has not expired"
	}
	return "that they accept tokens from WEIR_SASL_OAUTH_TOKEN_URL, for WEIR_SASL_OAUTH_CLIENT_ID and WEIR_SASL_OAUTH_SCOPE"
}
