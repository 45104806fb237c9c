package security

import (
	"fmt"
	"testing"

	"github.com/weir/weir/internal/rig"
)

const (
	brokerName = "broker.test"
	// Every secret has this in it, so that one search shows that none was logged.
	password = "hunter2"
	// plainUser is the only one for PLAIN, whose users are fixed when the broker starts.
	plainUser = "plain"
)

// A site is the broker, and what it takes to run a job against it.
type site struct {
	binary    string
	authority *identity
	// These are its listeners. Whoever uses open may do anything.
	open, mutualTLS, saslTLS, saslPlainText string
}

// TestSecurity holds all the others, so that they share one broker.
func TestSecurity(t *testing.T) {
	s := newSite(t)
	for name, test := range map[string]func(*testing.T, *site){
		"LeastACLs": testLeastACLs, "MissingACL": testMissingACL, "Commands": testCommands,
		"Logins": testLogins, "Refusals": testRefusals, "HangUps": testHangUps,
		"Rotation": testRotation, "EndpointOutage": testEndpointOutage,
	} {
		s.run(t, name, test)
	}
}

func (s *site) run(t *testing.T, name string, test func(*testing.T, *site)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, s)
	})
}

func newSite(t *testing.T) *site {
	var addresses []string
	for _, port := range rig.FreePorts(t, 5) {
		addresses = append(addresses, "127.0.0.1:"+port)
	}
	s := &site{authority: issue(t, "authority", nil), open: addresses[0], mutualTLS: addresses[1], saslTLS: addresses[2], saslPlainText: addresses[3]}
	built, dir := make(chan error, 1), t.TempDir()
	go func() {
		var err error
		s.binary, err = rig.Build(dir, "../../cmd/processor")
		built <- err
	}()
	own := issue(t, brokerName, s.authority)
	keystore := file(t, contents(t, own.keyFile)+contents(t, own.certFile))
	rig.StartBrokers(t, []string{s.open}, func(id int) string {
		return fmt.Sprintf(`
controller.quorum.voters=%[1]d@%[2]s
listeners=%[3]s,CONTROLLER://%[2]s
advertised.listeners=%[3]s
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=%[4]s
ssl.truststore.type=PEM
ssl.truststore.location=%[5]s
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
listener.name.ssl.ssl.client.auth=required

sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=%[6]s.plain.PlainLoginModule required user_%[7]s="%[8]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[6]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[6]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=%[6]s.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_plaintext.sasl.enabled.mechanisms=SCRAM-SHA-256
listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=%[6]s.scram.ScramLoginModule required;
`, id, addresses[4], fmt.Sprintf("PLAINTEXT://%s,SSL://%s,SASL_SSL://%s,SASL_PLAINTEXT://%s", s.open, s.mutualTLS, s.saslTLS, s.saslPlainText),
			keystore, s.authority.certFile, "org.apache.kafka.common.security", plainUser, password)
	})
	rig.Check(t, <-built)
	return s
}
