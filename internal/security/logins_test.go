package security

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir/internal/rig"
)

// enrol gives the app's user a password. An ACL that is granted later shows that the broker has it.
func (a *app) enrol(mechanism kadm.ScramMechanism) {
	altered, err := a.Admin.AlterUserSCRAMs(a.Context(), nil, []kadm.UpsertSCRAM{{User: a.user, Mechanism: mechanism, Iterations: 4096, Password: password}})
	rig.Check(a.t, err, altered.Error())
}

func testLogins(t *testing.T, s *site) {
	for name, login := range map[string]func(*app) []string{
		"PLAIN":         func(a *app) []string { a.user = plainUser; return a.withPassword("PLAIN", password) },
		"SCRAM-SHA-512": func(a *app) []string { a.enrol(kadm.ScramSha512); return a.withPassword("scram-sha-512", password) },
		"SCRAM-SHA-256 and a server name": func(a *app) []string {
			a.enrol(kadm.ScramSha256)
			return append(a.withPassword("Scram-Sha-256", password), "WEIR_TLS_SERVER_NAME="+brokerName)
		},
		"SCRAM without TLS": func(a *app) []string {
			a.enrol(kadm.ScramSha256)
			return append(a.withPassword("scram-sha-256", password), "WEIR_BROKERS="+a.saslPlainText, "WEIR_TLS_CA_FILE=")
		},
		"a token": func(a *app) []string { return a.withToken("WEIR_SASL_OAUTH_TOKEN=" + token(a.user, time.Hour)) },
	} {
		s.run(t, name, func(t *testing.T, s *site) {
			a := newApp(t, s)
			variables := login(a)
			a.grant(documented(t)...)
			a.feed(order)
			p := a.start(variables)
			a.expect(p, a.out, "2")
			if p.Stop(); len(complaints(p)) > 0 {
				t.Errorf("the service complained: %q", complaints(p))
			}
		})
	}
}

func testRefusals(t *testing.T, s *site) {
	a := newApp(t, s)
	a.enrol(kadm.ScramSha512)
	a.grant(acl{"Read", "Topic", input})
	stranger := issue(t, "stranger", nil)
	wrong := "not-" + password
	for name, c := range map[string]struct {
		variables     []string
		cause, remedy string
	}{
		"a wrong PLAIN password": {append(a.withPassword("plain", wrong), "WEIR_SASL_USERNAME="+plainUser), "refused the login", "WEIR_SASL_PASSWORD"},
		"a wrong SCRAM password": {a.withPassword("scram-sha-512", wrong), "refused the login", "WEIR_SASL_PASSWORD"},
		"an expired token":       {a.withToken("WEIR_SASL_OAUTH_TOKEN=" + token(a.user, -time.Hour)), "refused the login", "WEIR_SASL_OAUTH_TOKEN"},
		"a token that is no JWT": {a.withToken("WEIR_SASL_OAUTH_TOKEN=" + wrong), "refused the login", "WEIR_SASL_OAUTH_TOKEN"},
		"a wrong client secret": {
			append(a.newEndpoint(a.authority).variables, "WEIR_SASL_OAUTH_CLIENT_SECRET_FILE="+file(t, wrong)), "(HTTP 401, invalid_client)", "WEIR_SASL_OAUTH_CLIENT_SECRET",
		},
		"an untrusted endpoint": {a.newEndpoint(stranger).variables, "WEIR_SASL_OAUTH_TOKEN_URL is not trusted", "WEIR_TLS_CA_FILE"},
		"a wrong mechanism": {
			append(a.withPassword("plain", password), "WEIR_BROKERS="+a.saslPlainText, "WEIR_TLS_CA_FILE="), "do not offer WEIR_SASL_MECHANISM=plain", "sasl.enabled.mechanisms",
		},
		"a login where none is due": {append(a.withPassword("plain", password), a.withCertificate()...), "expect no SASL login", "WEIR_SASL_"},
		"another authority":         {append(a.withCertificate(), "WEIR_TLS_CA_FILE="+stranger.certFile), "is not trusted", "WEIR_TLS_CA_FILE"},
		"the system's authorities":  {[]string{"WEIR_BROKERS=" + a.saslTLS, "WEIR_TLS=true"}, "is not trusted", "WEIR_TLS_CA_FILE"},
		"another name":              {append(a.withCertificate(), "WEIR_TLS_SERVER_NAME=other.test"), "is for another name", "WEIR_TLS_SERVER_NAME"},
		"no client certificate":     {a.overTLS(a.mutualTLS), "requires a client certificate", "WEIR_TLS_CERT_FILE"},
		"a stranger's certificate":  {a.overTLS(a.mutualTLS, issue(t, a.user, stranger).variables()...), "refused the client certificate", "WEIR_TLS_CERT_FILE"},
		"plain text at a TLS port":  {[]string{"WEIR_BROKERS=" + a.mutualTLS}, "expect TLS", "WEIR_TLS=true"},
	} {
		t.Run(name, func(t *testing.T) {
			own := *a
			own.t = t
			own.stopsWith(own.start(c.variables), c.cause, c.remedy)
		})
	}
}

// A broker that only hangs up may be stopping, so the service says what to check and goes on.
func testHangUps(t *testing.T, s *site) {
	a := newApp(t, s)
	for _, c := range []struct {
		variables []string
		advice    string
	}{
		{a.overTLS(a.open), "if that port is for plain text"},
		{a.overTLS(a.saslTLS), "set WEIR_SASL_MECHANISM"},
		{[]string{"WEIR_BROKERS=" + a.saslPlainText}, "set WEIR_SASL_MECHANISM"},
	} {
		p := a.start(c.variables)
		awaitWarning(p, c.advice)
		p.Stop()
	}
}

// The service starts with files that the broker would refuse, and cannot reach it until
// they have been replaced.
func testRotation(t *testing.T, s *site) {
	for name, prepare := range map[string]func(*app) (listener string, variables []string, replacements map[string]string){
		"a certificate": func(a *app) (string, []string, map[string]string) {
			stranger := issue(a.t, "stranger", nil)
			old, fresh := issue(a.t, a.user, stranger), issue(a.t, a.user, a.authority)
			return a.mutualTLS, append(old.variables(), "WEIR_TLS_CA_FILE="+stranger.certFile),
				map[string]string{old.certFile: fresh.certFile, old.keyFile: fresh.keyFile, stranger.certFile: file(a.t, contents(a.t, a.authority.certFile))}
		},
		"a token": func(a *app) (string, []string, map[string]string) {
			old := file(a.t, token(a.user, -time.Hour))
			return a.saslTLS, a.withToken("WEIR_SASL_OAUTH_TOKEN_FILE=" + old), map[string]string{old: file(a.t, token(a.user, time.Hour))}
		},
	} {
		s.run(t, name, func(t *testing.T, s *site) {
			a := newApp(t, s)
			a.grant(documented(t)...)
			a.feed(order)
			listener, variables, replacements := prepare(a)
			door := "127.0.0.1:" + rig.FreePorts(t, 1)[0]
			p := a.start(append(variables, "WEIR_BROKERS="+door))
			awaitWarning(p, "connection refused")
			for old, fresh := range replacements {
				rig.Check(t, os.Rename(fresh, old))
			}
			forward(t, door, listener)
			a.expect(p, a.out, "2")
		})
	}
}

// forward passes bytes on as they are, which a [rig.Proxy] does not.
func forward(t *testing.T, from, to string) {
	listener, err := net.Listen("tcp", from)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, listener.Close()) })
	pass := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src) // either side may hang up
		dst.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if broker, err := net.Dial("tcp", to); err == nil {
				go pass(client, broker)
				go pass(broker, client)
			} else {
				client.Close()
			}
		}
	}()
}
