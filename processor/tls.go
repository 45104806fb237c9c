package processor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/weir/weir/internal/cluster"
)

const tlsOn, tlsOff = "true", "false"

func (s *Security) tlsSettings() []setting {
	return []setting{
		{"WEIR_TLS_CA_FILE", s.TLSCAFile != ""}, {"WEIR_TLS_CERT_FILE", s.TLSCertFile != ""},
		{"WEIR_TLS_KEY_FILE", s.TLSKeyFile != ""}, {"WEIR_TLS_SERVER_NAME", s.TLSServerName != ""},
	}
}

// A tlsDialer connects to brokers, and tells a certificate that is refused from a broker
// that is down.
type tlsDialer struct {
	serverName  string
	roots       func() *x509.CertPool  // nil for the system's
	certificate func() tls.Certificate // nil if the client has none
}

// newTLSDialer returns nil for plain text. It leaves c.TLS empty only if TLS is off by default.
func newTLSDialer(c *Config) (*tlsDialer, error) {
	switch c.TLS = strings.ToLower(c.TLS); c.TLS {
	case tlsOn:
	case tlsOff:
		return nil, mistakesIn(c.tlsSettings(), true, "has no effect with WEIR_TLS=false: unset one of them")
	case "":
		if cmp.Or(c.TLSCAFile, c.TLSCertFile, c.TLSKeyFile, c.TLSServerName) == "" {
			return nil, nil
		}
		c.TLS = tlsOn
	default:
		return nil, fmt.Errorf("WEIR_TLS: %q is not true or false", c.TLS)
	}
	d := &tlsDialer{serverName: c.TLSServerName}
	var nameErr, rootsErr, pairErr error
	if !validHost.MatchString(d.serverName) || isAddress(d.serverName) {
		nameErr = errors.New("WEIR_TLS_SERVER_NAME: must be a host name alone, with no scheme or port")
	}
	if c.TLSCAFile != "" {
		d.roots, rootsErr = rotating(c, func() (*x509.CertPool, error) { return c.addRoots(x509.NewCertPool()) })
	}
	switch {
	case c.TLSCertFile != "" && c.TLSKeyFile != "":
		d.certificate, pairErr = rotating(c, c.loadCertificate)
	case c.TLSCertFile != "":
		pairErr = errors.New("WEIR_TLS_KEY_FILE: required with WEIR_TLS_CERT_FILE")
	case c.TLSKeyFile != "":
		pairErr = errors.New("WEIR_TLS_CERT_FILE: required with WEIR_TLS_KEY_FILE")
	}
	return d, errors.Join(nameErr, rootsErr, pairErr)
}

func (s *Security) addRoots(pool *x509.CertPool) (*x509.CertPool, error) {
	data, err := readNamedFile("WEIR_TLS_CA_FILE", s.TLSCAFile)
	if err == nil && !pool.AppendCertsFromPEM(data) {
		err = errors.New("WEIR_TLS_CA_FILE: the file has no certificate in PEM form")
	}
	return pool, err
}

func (s *Security) loadCertificate() (tls.Certificate, error) {
	chain, chainErr := readNamedFile("WEIR_TLS_CERT_FILE", s.TLSCertFile)
	key, keyErr := readNamedFile("WEIR_TLS_KEY_FILE", s.TLSKeyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		err = fmt.Errorf("WEIR_TLS_CERT_FILE and WEIR_TLS_KEY_FILE: must be a certificate and its key, in PEM form and with no passphrase: %w", err)
	}
	return pair, err
}

func (d *tlsDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	config := &tls.Config{ServerName: cmp.Or(d.serverName, host), MinVersion: tls.VersionTLS12}
	if d.roots != nil {
		config.RootCAs = d.roots()
	}
	if d.certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(d.certificate()), nil }
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			// A broker that is stopping does this too, so it is no refusal.
			return nil, fmt.Errorf("broker %s hung up on the TLS handshake: if that port is for plain text, correct WEIR_BROKERS or unset WEIR_TLS and the WEIR_TLS_ variables", address)
		}
		return nil, d.explain(address, err)
	}
	return &brokerConn{conn, d, address}, nil
}

// explain returns a refusal for a failure of TLS that will not pass, and otherwise err.
func (d *tlsDialer) explain(address string, err error) error {
	if errors.As(err, new(x509.HostnameError)) {
		return cluster.Refusef("the certificate of broker %s is for another name (%v): use that name in WEIR_BROKERS, or set WEIR_TLS_SERVER_NAME", address, err)
	}
	if errors.As(err, new(x509.CertificateInvalidError)) {
		return cluster.Refusef("the certificate of broker %s is not valid (%v): renew it or the one in WEIR_TLS_CA_FILE, or correct this machine's clock", address, err)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return cluster.Refusef("the certificate of broker %s is not trusted (%v): set WEIR_TLS_CA_FILE to the authority that signed it", address, err)
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return cluster.Refusef("broker %s does not speak TLS: correct the port in WEIR_BROKERS, or unset WEIR_TLS and the WEIR_TLS_ variables", address)
	}
	// The library exports no type for the other side's alerts.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(alert.Error(), "certificate") {
		if d.certificate == nil {
			return cluster.Refusef("broker %s requires a client certificate (%v): set WEIR_TLS_CERT_FILE and WEIR_TLS_KEY_FILE", address, err)
		}
		return cluster.Refusef("broker %s refused the client certificate (%v): set WEIR_TLS_CERT_FILE to one that has not expired, from an authority that the broker trusts", address, err)
	}
	return err
}

// A brokerConn explains the errors of reading, because under TLS 1.3 a client learns that
// its certificate was refused only after its side of the handshake is done.
type brokerConn struct {
	net.Conn
	dialer  *tlsDialer
	address string
}

func (c *brokerConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = c.dialer.explain(c.address, err)
	}
	return n, err
}
