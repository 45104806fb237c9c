package deploy

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/rig"
)

const everything = "--values=internal/deploy/testdata/everything.yaml"

// values has the chart's values that tests vary.
type values struct {
	Brokers  []string          `json:"brokers,omitempty"`
	AppID    string            `json:"appID,omitempty"`
	Pipeline string            `json:"pipeline,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
}

var least = values{Brokers: []string{"kafka:9092"}, AppID: "app"}

func (m maxima) values() values {
	return values{Brokers: m.Brokers, AppID: m.App, Pipeline: m.pipeline}
}

// flags gives Helm the values, and then more flags.
func (v values) flags(t *testing.T, more ...string) []string {
	file := write(t, filepath.Join(t.TempDir(), "values.json"), encode(t, v))
	return append([]string{"--set=image.repository=weir", "--values=" + file}, more...)
}

// render returns the resources of the release weir, by kind and name.
func render(t *testing.T, v values, flags ...string) map[string]object {
	t.Helper()
	objects := map[string]object{}
	args := append([]string{"template", "weir", "helm", "--namespace=streams"}, v.flags(t, flags...)...)
	for _, o := range decode[object](t, output(t, tool(t, "helm", args...))) {
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	return objects
}

func podOf(objects map[string]object) podSpec {
	return objects["StatefulSet/weir"].Spec.Template.Spec.podSpec
}

func TestChartLints(t *testing.T) {
	t.Parallel()
	output(t, tool(t, "helm", append([]string{"lint", "--strict", "helm"}, least.flags(t)...)...))
	output(t, tool(t, "helm", append([]string{"lint", "--strict", "helm"}, least.flags(t, everything)...)...))
}

func TestChartRefusesMistakes(t *testing.T) {
	t.Parallel()
	for setting, named := range map[string]string{
		"image.repository=":            "/image/repository",
		"appID=a b":                    "/appID",
		"brokers={kafka}":              "/brokers/0",
		"replica=3":                    "replica",
		"pipeline.source.topic=orders": "/pipeline",
		"env.WEIR_INSTANCE_ID=same":    "WEIR_INSTANCE_ID",
		"env.WEIR_SASL_PASSWORD=plain": "WEIR_SASL_PASSWORD",
		"tls.existingSecret=unused":    "/tls/enabled",
		"sasl.existingSecret=unused":   "/sasl/mechanism",
	} {
		out, err := tool(t, "helm", append([]string{"template", "helm"}, least.flags(t, "--set="+setting)...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), named) {
			t.Errorf("%s is not refused by name: %v\n%.500s", setting, err, out)
		}
	}
}

const awkward = "# it's \"quoted\", {{ .Release.Name }}, $(POD_IP), $$, <no value>, \\n and 日本語 🌊\r\n---\n\t \n\n"

func TestChartKeepsTextAsText(t *testing.T) {
	t.Parallel()
	v := least
	v.Pipeline, v.Env = "  "+awkward, map[string]string{"TEXT": awkward, "NO": "no"}
	objects := render(t, v, "--set-json=env.NUMBER=268435456")
	equal(t, "the pipeline", objects["ConfigMap/weir"].Data["pipeline.yaml"], v.Pipeline)
	env := environment("weir-0", podOf(objects))
	equal(t, "the variables", []string{env["TEXT"], env["NO"], env["NUMBER"]}, []string{awkward, "no", "268435456"})

	checksum := func(objects map[string]object) string {
		return objects["StatefulSet/weir"].Spec.Template.Metadata.Annotations["checksum/pipeline"]
	}
	if v.Pipeline += "#"; checksum(render(t, v)) == checksum(objects) {
		t.Error("a new pipeline would not restart the pods")
	}
}

func TestChartOptions(t *testing.T) {
	t.Parallel()
	always := []string{"ConfigMap/weir", "PodDisruptionBudget/weir", "Service/weir", "ServiceAccount/weir", "StatefulSet/weir"}
	equal(t, "the resources", slices.Sorted(maps.Keys(render(t, least))), always)

	equal(t, "WEIR_TLS", environment("weir-0", podOf(render(t, least, "--set=tls.allowPlaintext=true")))["WEIR_TLS"], "false")

	objects := render(t, least, everything)
	optional := []string{"ConfigMap/weir-dashboard", "HorizontalPodAutoscaler/weir", "PrometheusRule/weir", "ServiceMonitor/weir"}
	equal(t, "the resources", slices.Sorted(maps.Keys(objects)), slices.Sorted(slices.Values(slices.Concat(always, optional))))
	equal(t, "replicas, which an upgrade would take from the autoscaler", objects["StatefulSet/weir"].Spec.Replicas, nil)
	equal(t, "the dashboard", objects["ConfigMap/weir-dashboard"].Data["weir.json"], read(t, root, dashboardFile))

	var want []rule
	for _, r := range rules(t) {
		if r.Alert != "WeirWatermarkBehind" {
			r.Expr = strings.ReplaceAll(r.Expr, `job="weir"`, `job="weir",namespace="streams"`)
			r.Annotations.Runbook = "https://example.com/runbook#" + strings.ToLower(r.Alert)
			want = append(want, r)
		}
	}
	equal(t, "the alerts", objects["PrometheusRule/weir"].Spec.Groups[0].Rules, want)
}

// checkPods runs two pods, and expects them to share the job and to answer for each other.
func checkPods(t *testing.T, m maxima, specs [2]podSpec, config map[string]string) {
	t.Helper()
	token := rand.Text()
	files := contents{"weir": config, "http": {"token": token}}
	pods := []pod{startPod(t, "weir-0", specs[0], files), startPod(t, "weir-1", specs[1], files)}
	for _, p := range pods {
		p.AwaitTasks(2)
	}
	m.check(t)
	for _, p := range pods {
		p.Await("its probes to pass", func() bool { return p.passes(p.startup) && p.passes(p.liveness) && p.passes(p.readiness) })
		awaitQueries(t, p.address, token)
	}
	for _, p := range pods {
		p.Stop()
	}
}

func TestPodsShareTheJobAndAreLiveWhileTheyRestore(t *testing.T) {
	t.Parallel()
	m := newMaxima(t)
	proxy, v := m.Proxy(), m.values()
	v.Brokers = strings.Split(proxy.Address, ",")
	objects := render(t, v, "--set=httpToken.existingSecret=http")
	spec, config := podOf(objects), objects["ConfigMap/weir"].Data
	checkPods(t, m, [2]podSpec{spec, spec}, config)

	// A pod with a new volume cannot finish restoring while it is sent no records.
	release := make(chan struct{})
	proxy.Set(func(key kmsg.Key, _ []byte, forward func()) bool {
		if key == kmsg.Fetch {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return rig.Pass(forward)
	})
	p := startPod(t, "weir-0", spec, contents{"weir": config, "http": {"token": rand.Text()}})
	p.Await("a restore", func() bool { return p.Tasks("restoring") > 0 })
	equal(t, "started, live and ready", []bool{p.passes(p.startup), p.passes(p.liveness), p.passes(p.readiness)}, []bool{true, true, false})
	close(release)
	p.Await("readiness", func() bool { return p.passes(p.readiness) })
	p.Stop()
}

// The broker here is kfake, as the test broker has neither TLS nor SASL.
func TestPodLogsInWithItsSecrets(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // for its certificate, which is good for loopback
	server.Close()
	certificate, password := server.TLS.Certificates[0], rand.Text()
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	rig.Check(t, err)
	public := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
	private := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))

	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "readings", "maxima"),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert}),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "weir", password))
	rig.Check(t, err)
	t.Cleanup(broker.Close)

	v := values{Brokers: broker.ListenAddrs(), AppID: "app", Pipeline: read(t, root, "examples/demo/pipeline.yaml")}
	objects := render(t, v, everything, "--set=ipv6=false")
	p := startPod(t, "weir-0", podOf(objects), contents{
		"weir":         objects["ConfigMap/weir"].Data,
		"http":         {"token": rand.Text()},
		"login":        {"password": password},
		"certificates": {"ca.crt": public, "client.crt": public, "client.key": private},
	})
	p.AwaitTasks(1)
	p.Stop()
}
