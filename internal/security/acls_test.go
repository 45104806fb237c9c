package security

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/topology"
)

// An acl is in the words of the documentation.
type acl struct{ operation, resource, name string }

const input, output, prefix = "each input", "each output", "<app>-"

var aclRow = regexp.MustCompile("(?m)^\\| (\\w+) \\| (Topic|Group|TransactionalId) \\| `?([^|`]+)`? \\|")

// documented reads the table of ACLs, so that it cannot differ from what is tested.
func documented(t *testing.T) (acls []acl) {
	for _, row := range aclRow.FindAllStringSubmatch(contents(t, "../../docs/security.md"), -1) {
		acls = append(acls, acl{row[1], row[2], row[3]})
	}
	if len(acls) == 0 {
		t.Fatal("the documentation has no table of ACLs")
	}
	return acls
}

func (a *app) nameOf(c acl) string {
	return strings.NewReplacer(input, a.in, output, a.out, "<app>", a.id).Replace(c.name)
}

// grant gives the app's user the ACLs, and waits until the broker has them.
func (a *app) grant(acls ...acl) {
	for i, c := range acls {
		operation, err := kmsg.ParseACLOperation(c.operation)
		rig.Check(a.t, err)
		b := kadm.NewACLs().Allow("User:" + a.user).AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
		if c.name == prefix {
			b.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		map[string]func(...string) *kadm.ACLBuilder{"Topic": b.Topics, "Group": b.Groups, "TransactionalId": b.TransactionalIDs}[c.resource](a.nameOf(c))
		created, err := a.Admin.CreateACLs(a.Context(), b)
		rig.Check(a.t, err)
		rig.Check(a.t, created[0].Err)
		// The broker learns of them in order.
		rig.Eventually(a.t, "the last ACL", func() bool {
			if i < len(acls)-1 {
				return true
			}
			found, err := a.Admin.DescribeACLs(a.Context(), b)
			return err == nil && len(found[0].Described) > 0
		})
	}
}

func testLeastACLs(t *testing.T, s *site) {
	a := newApp(t, s)
	a.grant(documented(t)...)
	a.feed(order, "not JSON", order)
	first := a.start(a.withCertificate())
	a.expect(first, a.out, "2", "4")
	a.expect(first, a.id+"-dlq", "not JSON")
	first.Stop()

	// The new state folder is empty, so this also restores.
	a.ttl = "2h"
	a.feed(order)
	second := a.start(a.withCertificate())
	a.expect(second, a.out, "2", "4", "6")
	second.Await("the longer retention", func() bool {
		return a.Setting(changelog.StateTopic(a.id, "totals"), "retention.ms") == fmt.Sprint(changelog.Retention(2*time.Hour))
	})
	second.Await("trimming", func() bool {
		rekey := topology.RekeyTopic(a.id, "totals")
		starts, err := a.Admin.ListStartOffsets(a.Context(), rekey)
		rig.Check(t, err)
		return starts[rekey][0].Offset > 0
	})
	second.Stop()
	if lines := slices.Concat(complaints(first), complaints(second)); len(lines) > 0 {
		t.Errorf("the service complained: %q", lines)
	}
}

func testMissingACL(t *testing.T, s *site) {
	all := documented(t)
	for i, missing := range all {
		s.run(t, fmt.Sprint(missing.operation, " ", missing.resource, " ", missing.name), func(t *testing.T, s *site) {
			a := newApp(t, s)
			a.grant(slices.Delete(slices.Clone(all), i, i+1)...)
			a.feed(order)
			p := a.start(a.withCertificate())
			kind := map[string]string{"Topic": "topic", "Group": "group", "TransactionalId": "transactional IDs with the prefix"}[missing.resource]
			lacks := func(operation string) string {
				return fmt.Sprintf(`an ACL is missing: %s on %s "%s`, operation, kind, a.nameOf(missing))
			}
			switch missing {
			case acl{"Delete", "Topic", prefix}:
				awaitWarning(p, lacks("Delete"))
				a.expect(p, a.out, "2")
				p.Stop()
				return
			case acl{"AlterConfigs", "Topic", prefix}:
				a.stopsWith(p, lacks("DescribeConfigs"), "AlterConfigs")
				a.grant(acl{"DescribeConfigs", "Topic", prefix})
				p = a.start(a.withCertificate())
				a.expect(p, a.out, "2")
				p.Stop()
				a.ttl = "2h"
				p = a.start(a.withCertificate())
			case acl{"Read", "Topic", input}, acl{"Write", "Topic", output}:
				a.stopsWith(p, lacks("Describe"), missing.operation+" if the job")
				a.grant(acl{"Describe", "Topic", missing.name})
				p = a.start(a.withCertificate())
			}
			a.stopsWith(p, lacks(missing.operation), "grant")
		})
	}
}

func testCommands(t *testing.T, s *site) {
	a := newApp(t, s)
	login := a.withCertificate()
	seek, rescale := []string{"seek", "--to", "start", "--yes"}, []string{"rescale", "--tasks", "2", "--yes"}
	a.start(login, seek...).Exits(1, "an ACL is missing")

	a.grant(documented(t)...)
	a.feed(order)
	p := a.start(login)
	a.expect(p, a.out, "2")
	p.Stop()
	a.start(login, seek...).Exits(0)
	a.start(login, rescale...).Exits(1, `an ACL is missing: Alter on topic "`+a.id)
	a.grant(acl{"Alter", "Topic", prefix})
	a.start(login, rescale...).Exits(0)
	a.expect(a.start(login), a.out, "2", "4")
}
