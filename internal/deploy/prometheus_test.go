//go:build deploy

package deploy

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/rig"
)

func serve(t *testing.T, cmd *exec.Cmd) *rig.Process {
	t.Helper()
	return rig.StartCommand(t, cmd.Args, cmd.Env...)
}

func TestPrometheusEvaluatesTheAlertsAndTheDashboard(t *testing.T) {
	t.Parallel()
	token := rand.Text()
	project, m := compose(t, "WEIR_HTTP_TOKEN="+token), newMaxima(t)
	first, firstAddress := startProcessor(t, project, "processor-1", m)
	second, secondAddress := startProcessor(t, project, "processor-2", m)
	first.AwaitTasks(2)
	second.AwaitTasks(2)

	dir, address := t.TempDir(), "127.0.0.1:"+rig.FreePorts(t, 1)[0]
	local := strings.NewReplacer("processor-1:8080", firstAddress, "processor-2:8080", secondAddress, "15s", "250ms")
	for _, volume := range project.Services["prometheus"].Volumes {
		write(t, dir+volume.Target, local.Replace(read(t, volume.Source)))
	}
	prometheus := serve(t, tool(t, "prometheus", "--web.listen-address="+address,
		"--config.file="+dir+"/etc/prometheus/prometheus.yml", "--storage.tsdb.path="+filepath.Join(dir, "data")))
	prometheus.Await("Prometheus to start", func() bool {
		status, _ := get(t, "http://"+address+"/-/ready", "")
		return status == http.StatusOK
	})
	type result struct{ Metric map[string]string }
	evaluate := func(expr string) []result {
		status, body := get(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expr), "")
		if status != http.StatusOK {
			t.Fatalf("%s: %s", expr, body)
		}
		return decode[struct{ Data struct{ Result []result } }](t, body)[0].Data.Result
	}
	await := func(expr string) {
		t.Helper()
		prometheus.Await("a result for "+expr, func() bool { return len(evaluate(expr)) > 0 })
	}

	m.check(t)
	awaitQueries(t, firstAddress, token)
	variables := strings.NewReplacer("$job", "weir", "$namespace", ".*", "$__rate_interval", "1m")
	for _, q := range panelQueries(t) {
		await(variables.Replace(q.Expr))
	}
	equal(t, "alerts that fire for a healthy job", evaluate(`ALERTS{alertstate="firing"}`), []result{})

	m.Produce(&kgo.Record{Topic: m.in, Key: []byte("sensor-0"), Value: []byte("not JSON")})
	await(`ALERTS{alertname="WeirDeadLetters",alertstate="firing"}`)
	first.Stop()
	await(`ALERTS{alertname="WeirInstanceDown"}`)
	equal(t, "WeirDown, with an instance left", evaluate(`ALERTS{alertname="WeirDown"}`), []result{})
	second.Stop()
	await(`ALERTS{alertname="WeirDown"}`)

	_, body := get(t, "http://"+address+"/api/v1/rules", "")
	equal(t, "rules that were evaluated", strings.Count(body, `"health":"ok"`), len(rules(t)))
	if strings.Contains(body, "error expanding template") {
		t.Errorf("a summary is broken: %s", body)
	}
}
