package security

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/rig"
)

var tokenHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))

// token is unsigned, which is what Kafka's default validator takes.
func token(user string, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())
	return tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

// An endpoint grants tokens. Its errors repeat the secret, as a careless one's might.
type endpoint struct {
	variables []string
	down      atomic.Bool
	granted   atomic.Int32
}

func (a *app) newEndpoint(issuer *identity) *endpoint {
	e := new(endpoint)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		user, secret, _ := r.BasicAuth()
		status, body := http.StatusUnauthorized, fmt.Sprintf(`{"error":"invalid_client","error_description":%q}`, secret+r.FormValue("client_secret"))
		if e.down.Load() {
			status = http.StatusServiceUnavailable
		} else if secret == password && r.FormValue("grant_type") == "client_credentials" && r.FormValue("scope") == "kafka jobs" {
			e.granted.Add(1)
			status, body = http.StatusOK, fmt.Sprintf(`{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token(user, time.Hour))
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the client reports a failure
	}))
	own := issue(a.t, "endpoint.test", issuer)
	pair, err := tls.LoadX509KeyPair(own.certFile, own.keyFile)
	rig.Check(a.t, err)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	a.t.Cleanup(server.Close)
	e.variables = a.withToken("WEIR_SASL_OAUTH_TOKEN_URL="+server.URL, "WEIR_SASL_OAUTH_CLIENT_ID="+a.user,
		"WEIR_SASL_OAUTH_CLIENT_SECRET_FILE="+file(a.t, password), "WEIR_SASL_OAUTH_SCOPE=kafka jobs")
	return e
}

func testEndpointOutage(t *testing.T, s *site) {
	a := newApp(t, s)
	a.grant(documented(t)...)
	a.feed(order)
	e := a.newEndpoint(a.authority)

	unreachable := a.start(append(e.variables, "WEIR_SASL_OAUTH_TOKEN_URL=https://127.0.0.1:"+rig.FreePorts(t, 1)[0]+"/?key="+password))
	awaitWarning(unreachable, "WEIR_SASL_OAUTH_TOKEN_URL cannot be reached")
	unreachable.Stop()

	e.down.Store(true)
	p := a.start(e.variables)
	awaitWarning(p, "WEIR_SASL_OAUTH_TOKEN_URL is failing (HTTP 503")
	e.down.Store(false)
	a.expect(p, a.out, "2")
	if n := e.granted.Load(); n != 1 {
		t.Errorf("the clients took %d tokens, where one would do", n)
	}
}
