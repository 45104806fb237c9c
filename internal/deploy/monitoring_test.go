package deploy

import (
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

const (
	alertsFile    = "helm/files/alerts.yaml"
	dashboardFile = "helm/files/dashboard.json"
)

type ruleGroup struct{ Rules []rule }

type rule struct {
	Alert, Expr, For string
	Labels           struct{ Severity string }
	Annotations      struct {
		Summary string
		Runbook string `json:"runbook_url"`
	}
}

func rules(t *testing.T) []rule {
	t.Helper()
	groups := decode[struct{ Groups []ruleGroup }](t, read(t, root, alertsFile))[0].Groups
	equal(t, "groups, of which the chart takes the first", len(groups), 1)
	return groups[0].Rules
}

// A query's legend is the text that is filled in with its results' labels.
type query struct{ Expr, LegendFormat string }

func panelQueries(t *testing.T) (queries []query) {
	t.Helper()
	for _, panel := range decode[struct{ Panels []struct{ Targets []query } }](t, read(t, root, dashboardFile))[0].Panels {
		queries = append(queries, panel.Targets...)
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

var (
	selector   = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	metricName = regexp.MustCompile(`\b(?:weir|process|go)_\w+|\bup\b`)
	series     = regexp.MustCompile(`(?m)^(\w+)(\S*)`)
	matcher    = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
	grouping   = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	legend     = regexp.MustCompile(`(?:\{\{|\$labels\.)(\w+)`)
)

// captured returns the names in the first group of each match.
func captured(pattern *regexp.Regexp, text string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.Split(match[1], ", ")...)
	}
	return names
}

func TestEveryMetricAndLabelNamedExists(t *testing.T) {
	t.Parallel()
	m, token, address := newMaxima(t), rand.Text(), "127.0.0.1:"+rig.FreePorts(t, 1)[0]
	p := rig.Start(t, binary(t), append(m.env(t), "WEIR_HTTP_TOKEN="+token, "WEIR_HTTP_ADDR="+address)...)
	p.AwaitTasks(4)
	m.check(t)
	awaitQueries(t, address, token)
	var page string
	p.Await("the metrics of its tasks", func() bool {
		_, page = p.Get("/metrics")
		return strings.Contains(page, m.in)
	})
	labels := map[string][]string{"up": nil}
	for _, s := range series.FindAllStringSubmatch(page, -1) {
		labels[s[1]] = captured(matcher, s[2])
	}

	queries := panelQueries(t)
	for _, r := range rules(t) {
		queries = append(queries, query{r.Expr, r.Annotations.Summary})
	}
	for _, q := range queries {
		known := []string{"namespace", "job", "instance"} // which Prometheus adds
		for _, name := range captured(selector, q.Expr) {
			own, ok := labels[name]
			if known = append(known, own...); !ok {
				t.Errorf("there is no metric %s, in %s", name, q.Expr)
			}
		}
		for _, label := range slices.Concat(captured(matcher, q.Expr), captured(grouping, q.Expr), captured(legend, q.LegendFormat)) {
			if !slices.Contains(known, label) {
				t.Errorf("there is no label %s, in %s", label, q.Expr)
			}
		}
		equal(t, "the metrics that select a job in "+q.Expr, captured(selector, q.Expr), metricName.FindAllString(q.Expr, -1))
	}
	for _, name := range metricName.FindAllString(read(t, root, dashboardFile)+read(t, root, "helm/templates/horizontalpodautoscaler.yaml"), -1) {
		if _, ok := labels[name]; !ok {
			t.Errorf("there is no metric %s", name)
		}
	}
}

func TestAlertsSelectOneJobAndLinkToTheRunbook(t *testing.T) {
	t.Parallel()
	for _, r := range rules(t) {
		for _, s := range selector.FindAllStringSubmatch(r.Expr, -1) {
			if !strings.HasPrefix(s[2], `job="weir"`) {
				t.Errorf("%s: the chart cannot narrow %s to its release", r.Alert, s[0])
			}
		}
		if !strings.HasSuffix(r.Annotations.Runbook, "/docs/runbook.md#"+strings.ToLower(r.Alert)) {
			t.Errorf("%s links to %q", r.Alert, r.Annotations.Runbook)
		}
		if !strings.Contains(read(t, root, "docs/runbook.md"), `<a id="`+strings.ToLower(r.Alert)+`">`) {
			t.Errorf("the runbook has no row for %s", r.Alert)
		}
	}
}
