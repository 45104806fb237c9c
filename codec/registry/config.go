package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/caarlos0/env/v11"
)

const prefix = "WEIR_SCHEMA_REGISTRY_"

// Config says where a registry is. Each field's variable is WEIR_SCHEMA_REGISTRY_ and its tag.
// Printing a Config shows none of them.
type Config struct {
	// URL may be several, with commas between, to try in turn.
	URL string `env:"URL"`
	// Username and Password are for basic authentication, and Token is a bearer token. A file is
	// read for each request, so its secret can be replaced while the service runs.
	Username     string `env:"USERNAME"`
	Password     string `env:"PASSWORD"`
	PasswordFile string `env:"PASSWORD_FILE"`
	Token        string `env:"TOKEN"`
	TokenFile    string `env:"TOKEN_FILE"`
	// CAFile has the authorities to trust, in PEM, in place of the system's.
	CAFile string `env:"CA_FILE"`
	// DeadLetterUnknown blames the record for every schema ID that the registry lacks or the job
	// cannot read, even where a wrong registry or a wrong job is the likelier cause.
	DeadLetterUnknown bool `env:"DEAD_LETTER_UNKNOWN"`
}

const hidden = "(hidden)"

// Format implements fmt.Formatter.
func (Config) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(hidden)) }

// MarshalText implements encoding.TextMarshaler.
func (Config) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Variables returns the names of those that [FromEnv] reads.
func Variables() (names []string) {
	fields, _ := env.GetFieldParamsWithOptions(&Config{}, env.Options{Prefix: prefix}) // the tags are right
	for _, field := range fields {
		names = append(names, field.Key)
	}
	return names
}

// FromEnv is [New] with the settings in the environment.
func FromEnv() *Client {
	variables := env.ToMap(os.Environ())
	for name, value := range variables {
		variables[name] = strings.TrimSpace(value)
	}
	config, err := env.ParseAsWithOptions[Config](env.Options{Prefix: prefix, Environment: variables})
	if err != nil { // only one field has to be parsed
		return &Client{err: misconfigured("%sDEAD_LETTER_UNKNOWN must be true or false", prefix)}
	}
	return New(config)
}

// takeURLs returns the addresses, and moves any login in them to c, so that no error can quote it.
func (c *Config) takeURLs() (urls []string, _ error) {
	if c.URL == "" {
		return nil, errors.New(prefix + "URL is not set, and the job needs a schema registry: set it, as in http://registry:8081")
	}
	for text := range strings.SplitSeq(c.URL, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		// With a / in a password, the login would pass for a host and a path.
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "" || strings.Contains(u.Path, "@") {
			return nil, errors.New(prefix + "URL must be like https://host:8081, with no query, and with any login percent-encoded")
		}
		if u.User != nil && c.Username == "" {
			c.Username = u.User.Username()
			if password, ok := u.User.Password(); ok {
				c.Password = password
			}
		}
		u.User = nil
		urls = append(urls, u.String())
	}
	return urls, nil
}

func (c *Config) checkLogin() error {
	switch {
	case c.Username != "" && c.Token+c.TokenFile != "":
		return fmt.Errorf("%sUSERNAME and %[1]sTOKEN: set only one", prefix)
	case c.Username == "" && c.Password+c.PasswordFile != "":
		return fmt.Errorf("%sPASSWORD needs %[1]sUSERNAME", prefix)
	}
	_, err := c.secret()
	return err
}

// secret returns the password if there is a user, and otherwise any token.
func (c *Config) secret() (string, error) {
	name, secret, path := prefix+"TOKEN", c.Token, c.TokenFile
	if c.Username != "" {
		name, secret, path = prefix+"PASSWORD", c.Password, c.PasswordFile
	}
	if path == "" {
		return secret, nil
	}
	if secret != "" {
		return "", fmt.Errorf("%s and %[1]s_FILE: set only one", name)
	}
	data, err := readFile(name+"_FILE", path)
	if secret = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); err == nil && secret == "" {
		err = fmt.Errorf("%s_FILE: the file is empty", name)
	}
	return secret, err
}

// readFile keeps the path out of its error, in case it is the secret itself.
func readFile(variable, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, errors.Unwrap(err))
	}
	return data, nil
}

func (c *Config) authorize(request *http.Request) error {
	secret, err := c.secret()
	if c.Username != "" {
		request.SetBasicAuth(c.Username, secret)
	} else if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	return err
}

func (c *Config) transport() (*http.Transport, error) {
	// Requests are few and far between, so no connection is left to go stale or to be closed.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if c.CAFile == "" {
		return transport, nil
	}
	pem, err := readFile(prefix+"CA_FILE", c.CAFile)
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if err == nil && !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		err = errors.New(prefix + "CA_FILE: the file has no certificate in PEM")
	}
	return transport, err
}
