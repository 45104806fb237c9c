package security

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

// An app is one test's job, which has state with a TTL behind a key_by.
type app struct {
	*rig.Kafka
	*site
	t *testing.T
	// id does not start the names of in and out, so its prefix covers neither.
	id, in, out string
	user, ttl   string
}

func newApp(t *testing.T, s *site) *app {
	k := rig.ConnectTo(t, s.open)
	return &app{Kafka: k, site: s, t: t, id: k.App + "-job", in: k.Topic("in", 1), out: k.Topic("out", 1), user: k.App, ttl: "1h"}
}

// start runs the service, or a command, and fails the test if it logs a secret.
func (a *app) start(variables []string, args ...string) *rig.Process {
	pipeline := fmt.Sprintf(`
source: {topic: %s}
steps:
  - key_by: value.shop
  - aggregate: {name: totals, ttl: %s, fields: {sum: sum(value.n)}}
  - map: totals.sum
sink: {topic: %s}`, a.in, a.ttl, a.out)
	p := rig.StartCommand(a.t, append([]string{a.binary}, args...), append([]string{
		"WEIR_APP_ID=" + a.id, "WEIR_INSTANCE_ID=only", "WEIR_PIPELINE=" + pipeline, "WEIR_STATE_DIR=" + a.t.TempDir(),
		"WEIR_STATE_BACKEND=memory", "WEIR_LOG_LEVEL=debug",
	}, variables...)...)
	a.t.Cleanup(func() {
		if strings.Contains(p.Log(), password) || strings.Contains(p.Log(), tokenHeader) {
			a.t.Errorf("a secret was logged:\n%s", p.Log())
		}
	})
	return p
}

// overTLS returns the variables for a listener with TLS.
func (a *app) overTLS(listener string, more ...string) []string {
	return append([]string{"WEIR_BROKERS=" + listener, "WEIR_TLS_CA_FILE=" + a.authority.certFile}, more...)
}

func (a *app) withCertificate() []string {
	return a.overTLS(a.mutualTLS, issue(a.t, a.user, a.authority).variables()...)
}

func (a *app) withPassword(mechanism, password string) []string {
	return a.overTLS(a.saslTLS, "WEIR_SASL_MECHANISM="+mechanism, "WEIR_SASL_USERNAME="+a.user, "WEIR_SASL_PASSWORD_FILE="+file(a.t, password+"\n"))
}

func (a *app) withToken(variables ...string) []string {
	return append(a.overTLS(a.saslTLS, "WEIR_SASL_MECHANISM=OAUTHBEARER"), variables...)
}

func (a *app) feed(values ...string) {
	for _, value := range values {
		a.Produce(&kgo.Record{Topic: a.in, Value: []byte(value)})
	}
}

const order = `{"shop": "a", "n": 2}`

// expect waits until a topic's committed values are exactly these.
func (a *app) expect(p *rig.Process, topic string, want ...string) {
	a.t.Helper()
	// Reading what is committed adds to the topic, so it is not done before there is a hope.
	p.Await("a record in "+topic, func() bool {
		ends, _ := a.Admin.ListEndOffsets(a.Context(), topic) // it may not exist yet
		end, _ := ends.Lookup(topic, 0)
		return end.Offset > 0
	})
	var got []string
	p.Await(fmt.Sprint(want, " in ", topic), func() bool {
		got = nil
		for _, r := range a.Committed(topic) {
			got = append(got, string(r.Value))
		}
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		a.t.Fatalf("topic %s has %q, not %q", topic, got, want)
	}
}

// complaints returns the warnings and the errors in a log, other than of dead letters.
func complaints(p *rig.Process) []string {
	return slices.DeleteFunc(strings.Split(p.Log(), "\n"), func(line string) bool {
		return !strings.Contains(line, "level=WARN") && !strings.Contains(line, "level=ERROR") || strings.Contains(line, "being dead-lettered")
	})
}

// stopsWith expects exit code 1, and one complaint, which has each phrase.
func (a *app) stopsWith(p *rig.Process, phrases ...string) {
	a.t.Helper()
	rig.Eventually(a.t, "a complaint", func() bool { return p.Exited() || len(complaints(p)) > 0 })
	if lines := complaints(p); len(lines) != 1 || !strings.Contains(lines[0], "msg=stopped") {
		a.t.Fatalf("the complaints are %q", lines)
	}
	p.Exits(1, phrases...)
}

func awaitWarning(p *rig.Process, phrase string) {
	p.Await("a warning with "+phrase, func() bool { return strings.Contains(strings.Join(complaints(p), "\n"), phrase) })
}
