package processor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/weir/weir/internal/cluster"
)

func (s *Security) hasToken() bool { return s.OAuthToken != "" || s.OAuthTokenFile != "" }

// endpointSettings has the URL, the two settings that it requires, and the scope.
func (s *Security) endpointSettings() []setting {
	return []setting{
		{"WEIR_SASL_OAUTH_TOKEN_URL", s.OAuthTokenURL != ""}, {"WEIR_SASL_OAUTH_CLIENT_ID", s.OAuthClientID != ""},
		{"WEIR_SASL_OAUTH_CLIENT_SECRET", s.OAuthClientSecret != ""}, {"WEIR_SASL_OAUTH_SCOPE", s.OAuthScope != ""},
	}
}

func newOAuth(c *Config) (sasl.Mechanism, error) {
	if !c.hasToken() {
		if c.OAuthTokenURL == "" {
			return nil, errors.New("WEIR_SASL_MECHANISM: oauthbearer needs WEIR_SASL_OAUTH_TOKEN or WEIR_SASL_OAUTH_TOKEN_URL")
		}
		endpoint := &tokenEndpoint{settings: &c.Security}
		return oauth.Oauth(endpoint.token), errors.Join(c.checkTokenURL(), mistakesIn(c.endpointSettings()[1:3], false, "required with WEIR_SASL_OAUTH_TOKEN_URL"))
	}
	token, err := rotating(c, func() (string, error) {
		if c.OAuthTokenFile == "" {
			return string(c.OAuthToken), nil
		}
		return readSecret("WEIR_SASL_OAUTH_TOKEN_FILE", c.OAuthTokenFile)
	})
	mechanism := oauth.Oauth(func(context.Context) (oauth.Auth, error) { return oauth.Auth{Token: token()}, nil })
	return mechanism, errors.Join(err, mistakesIn(c.endpointSettings(), true, "has no effect with WEIR_SASL_OAUTH_TOKEN: unset one of them"))
}

// checkTokenURL does not repeat the URL, in case it holds a secret.
func (s *Security) checkTokenURL() error {
	switch u, err := url.Parse(s.OAuthTokenURL); {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil:
		return errors.New("WEIR_SASL_OAUTH_TOKEN_URL: must be written as https://host/path, with no user or password")
	case u.Scheme == "http" && !isLoopback(u.Hostname()) && s.TLS != tlsOff:
		return errors.New("WEIR_SASL_OAUTH_TOKEN_URL: the client secret would go there in plain text: use https")
	}
	return nil
}

// A tokenEndpoint gets tokens by OAuth's grant for client credentials.
type tokenEndpoint struct {
	settings *Security

	mu      sync.Mutex
	current string
	renewAt time.Time
}

const (
	// tokenTimeout is under requestTimeout, so that a silent endpoint is what gets the blame.
	tokenTimeout = requestTimeout / 2
	// undatedTokenUse is how long a token serves if the endpoint does not say when it expires.
	undatedTokenUse = 10 * time.Second
)

// token uses each one for half its life, since a broker ends a session when its token expires.
func (e *tokenEndpoint) token(ctx context.Context) (oauth.Auth, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !time.Now().Before(e.renewAt) {
		token, err := e.fetch(ctx)
		if err != nil {
			return oauth.Auth{}, explainTokenFailure(err)
		}
		use := undatedTokenUse
		if !token.Expiry.IsZero() {
			use = time.Until(token.Expiry) / 2
		}
		e.current, e.renewAt = token.AccessToken, time.Now().Add(use)
	}
	return oauth.Auth{Token: e.current}, nil
}

func (e *tokenEndpoint) fetch(ctx context.Context) (*oauth2.Token, error) {
	s := e.settings
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if s.TLSCAFile != "" {
		if _, err := s.addRoots(roots); err != nil {
			return nil, err
		}
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
		// A redirect could take the secret to another host, or off TLS.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, client), tokenTimeout)
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL: s.OAuthTokenURL, ClientID: s.OAuthClientID, ClientSecret: string(s.OAuthClientSecret),
		// Left to choose, the library answers any failure by trying another style, whose
		// refusal would hide an outage. This is the one that every endpoint must accept.
		AuthStyle: oauth2.AuthStyleInHeader, Scopes: strings.Fields(s.OAuthScope),
	}
	token, err := grant.Token(ctx)
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && !mayPass(answer.Response.StatusCode) {
		grant.AuthStyle = oauth2.AuthStyleInParams
		return grant.Token(ctx)
	}
	return token, err
}

func mayPass(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// oauthErrors are the codes that RFC 6749 gives a token endpoint.
var oauthErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// explainTokenFailure leaves out the URL and the answer's own words, which may repeat a secret.
func explainTokenFailure(err error) error {
	const endpoint = "the endpoint in WEIR_SASL_OAUTH_TOKEN_URL"
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := fmt.Sprint("HTTP ", answer.Response.StatusCode)
		if slices.Contains(oauthErrors, answer.ErrorCode) {
			status += ", " + answer.ErrorCode
		}
		if mayPass(answer.Response.StatusCode) {
			return fmt.Errorf("%s is failing (%s)", endpoint, status)
		}
		return cluster.Refusef("%s refused to give a token (%s): check the URL, WEIR_SASL_OAUTH_CLIENT_ID, WEIR_SASL_OAUTH_CLIENT_SECRET and WEIR_SASL_OAUTH_SCOPE", endpoint, status)
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cluster.Refusef("the certificate of %s is not trusted (%v): check the URL, or add the authority that signed it to WEIR_TLS_CA_FILE", endpoint, failure)
	}
	// These are not wrapped, or the Kafka client would take them for a broker's.
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s cannot be reached: %s", endpoint, failure.Error())
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%s did not answer: %s", endpoint, failure.Err.Error())
	}
	return fmt.Errorf("asking %s for a token: %s", endpoint, err.Error())
}
