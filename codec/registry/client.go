package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/codec"
)

// A Client is the way to one registry, for any number of codecs.
type Client struct {
	api    *sr.Client
	config *Config
	// err is a mistake in the settings. It waits until the registry is needed.
	err      error
	detached atomic.Bool
}

// New returns a client, without contacting the registry. A mistake in config keeps a service
// from starting, but not a command that has no use for the registry.
func New(config Config) *Client {
	urls, err := config.takeURLs()
	transport, transportErr := config.transport()
	c := &Client{config: &config}
	if err = cmp.Or(err, config.checkLogin(), transportErr); err == nil {
		client := &http.Client{Transport: bounded{transport}, Timeout: 5 * time.Second}
		c.api, err = sr.NewClient(sr.URLs(urls...), sr.HTTPClient(client), sr.PreReq(config.authorize))
	}
	if err != nil {
		c.err = misconfigured("%v", err)
	}
	return c
}

// Detached returns a client with no registry, for tests. Its codecs check values against their
// own schemas, and read only what they have themselves written.
func Detached() *Client {
	c := &Client{}
	c.detached.Store(true)
	return c
}

// bounded limits the size of responses.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaBytes)
	}
	return response, err
}

// A failure is an error that is not a record's. It has one of the marks of package codec.
type failure struct {
	text string
	mark error
	// suspect is set if it is more likely a wrong setting than an outage. That stops a service that
	// is starting, but not one that is running: tokens are renewed, and proxies come back.
	suspect bool
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.mark }

func misconfigured(format string, args ...any) error {
	return failure{text: fmt.Sprintf(format, args...), mark: codec.ErrMisconfigured}
}

func unavailable(format string, args ...any) failure {
	return failure{text: fmt.Sprintf(format, args...), mark: codec.ErrUnavailable}
}

// missing reports whether a registry, and not just some server, has said that it lacks something.
func missing(err error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	return ok && response.StatusCode == http.StatusNotFound && response.ErrorCode > 40400
}

// explain turns the error of a request into a failure.
func (c *Client) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	response, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		f := unavailable("%s: the schema registry cannot be reached: %s", doing, c.scrub(err.Error()))
		if f.suspect = errors.As(err, new(*tls.CertificateVerificationError)); f.suspect {
			f.text += "; check " + prefix + "CA_FILE"
		}
		return f
	}
	// Other servers' bodies, and any about a login, may echo the request.
	status := response.StatusCode
	f := unavailable("%s: the schema registry answered %d %s", doing, status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		f.text, f.suspect = fmt.Sprintf("%s; check %sUSERNAME and _PASSWORD, or _TOKEN, and what they are allowed", f.text, prefix), true
	case status == http.StatusConflict || status == http.StatusUnprocessableEntity || missing(err):
		return misconfigured("%s: %.2000s; change the job's schema or subject, or the subject in the registry", f.text, c.scrub(response.Message))
	case status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout:
		f.text, f.suspect = fmt.Sprintf("%s; check %sURL", f.text, prefix), true
	}
	return f
}

func (c *Client) scrub(text string) string {
	if secret, _ := c.config.secret(); secret != "" { // a secret that cannot be read was not sent
		return strings.ReplaceAll(text, secret, hidden)
	}
	return text
}

// A document is a schema's text, with all that it refers to. Each comes after those that it needs.
type document struct {
	text       string
	references []reference
}

type reference struct{ name, text string }

// gather fetches what a schema refers to.
func (c *Client) gather(ctx context.Context, s sr.Schema) (document, error) {
	doc := document{text: s.Schema}
	var seen []sr.SchemaReference
	var visit func([]sr.SchemaReference) error
	visit = func(references []sr.SchemaReference) error {
		for _, r := range references {
			if slices.Contains(seen, r) {
				continue
			}
			if seen = append(seen, r); len(seen) > maxReferences {
				return misconfigured("a schema may refer to %d others at most", maxReferences)
			}
			found, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), r.Subject, r.Version)
			if err != nil {
				return c.explain(fmt.Sprintf("fetching version %d of subject %q, which a schema refers to", r.Version, r.Subject), err)
			}
			if err := visit(found.References); err != nil {
				return err
			}
			doc.references = append(doc.references, reference{r.Name, found.Schema.Schema})
		}
		return nil
	}
	err := visit(s.References)
	return doc, err
}

// reach shows that the URL is a registry's, and that it takes the login.
func (c *Client) reach(ctx context.Context) error {
	_, err := c.api.SchemaByID(ctx, 1)
	// That schema may well be somebody else's.
	if response, ok := errors.AsType[*sr.ResponseError](err); missing(err) || ok && response.StatusCode == http.StatusForbidden {
		return nil
	}
	return c.explain("asking for a schema", err)
}

// register returns a schema's ID. It asks first, so that a login which may only read will do for
// a schema that is already there. With dry set, it only finds out whether it could be added.
func (c *Client) register(ctx context.Context, subject string, s sr.Schema, dry bool) (int, error) {
	doing := fmt.Sprintf("registering the job's schema under subject %q", subject)
	found, err := c.api.LookupSchema(ctx, subject, s)
	if !missing(err) {
		return found.ID, c.explain(doing, err)
	}
	if !dry {
		id, err := c.api.RegisterSchema(ctx, subject, s, -1, -1)
		return id, c.explain(doing, err)
	}
	const latest = -1
	result, err := c.api.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), subject, latest, s)
	switch {
	case missing(err):
		return 0, nil
	case err == nil && !result.Is:
		return 0, misconfigured("the job's schema is incompatible with subject %q %.2000s: change the schema, or the subject's compatibility", subject, fmt.Sprint(result.Messages))
	}
	return 0, c.explain(doing, err)
}
