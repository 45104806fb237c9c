//go:build deploy

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// A cluster is a control plane on loopback. It has no nodes, so its pods are admitted but never run.
type cluster struct {
	t      *testing.T
	config string
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	dir, ports, token := t.TempDir(), rig.FreePorts(t, 3), rand.Text()
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	serve(t, tool(t, "etcd", "--data-dir="+dir+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Check(t, err)
	keyFile := write(t, dir+"/accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	server := serve(t, tool(t, "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+ports[2], "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=192.0.2.0/24", "--service-account-issuer=https://127.0.0.1",
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--authorization-mode=RBAC", "--token-auth-file="+write(t, dir+"/tokens", token+",admin,admin,system:masters\n")))

	c := cluster{t, write(t, filepath.Join(dir, "config"), fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin, namespace: streams}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: apiserver.crt}}]
users: [{name: admin, user: {token: %s}}]`, ports[2], token))}
	server.Await("the API server to listen", func() bool { return strings.Contains(server.Log(), "Serving securely") })
	server.Await("the API server to be ready", func() bool { return c.command("kubectl", "get", "--raw=/readyz").Run() == nil })
	serve(t, c.command("kube-controller-manager", "--controllers=statefulset-controller", "--leader-elect=false", "--secure-port=0"))
	return c
}

func (c cluster) command(name string, args ...string) *exec.Cmd {
	return tool(c.t, name, append([]string{"--kubeconfig=" + c.config}, args...)...)
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	return output(c.t, c.command("kubectl", args...))
}

func (c cluster) get(name string) object {
	c.t.Helper()
	return decode[object](c.t, c.kubectl("get", name, "--output=yaml"))[0]
}

// install also has the server refuse fields that it does not know, which Helm would let pass.
func (c cluster) install(release string, flags []string) {
	c.t.Helper()
	output(c.t, c.command("helm", append([]string{"upgrade", "--install", release, "helm"}, flags...)...))
	apply := c.command("kubectl", "apply", "--server-side", "--field-manager=helm", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
	apply.Stdin = strings.NewReader(output(c.t, c.command("helm", "get", "manifest", release)))
	output(c.t, apply)
}

func (c cluster) awaitPods(release string, n int) {
	c.t.Helper()
	rig.Eventually(c.t, "the pods of "+release, func() bool {
		return len(strings.Fields(c.kubectl("get", "pods", "--selector=app.kubernetes.io/instance="+release, "--output=name"))) == n
	})
}

func TestChartInstallsUnderTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	c, m := startCluster(t), newMaxima(t)
	c.kubectl("create", "namespace", "streams")
	c.kubectl("label", "namespace", "streams", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	c.kubectl("create", "--filename=internal/deploy/testdata/crds.yaml")
	c.kubectl("wait", "--for=condition=Established", "--filename=internal/deploy/testdata/crds.yaml")

	v := m.values()
	v.Pipeline += "# it's {{ text }}, as is $(POD_IP)\n"
	c.install("weir", v.flags(t, "--set=httpToken.existingSecret=http"))
	// The second pod is made although the first never gets ready.
	c.awaitPods("weir", 2)
	c.kubectl("get", "pvc/state-weir-0", "pvc/state-weir-1")
	equal(t, "the Service", c.kubectl("get", "service/weir", "--output=jsonpath={.spec.clusterIP} {.spec.publishNotReadyAddresses}"), "None true")
	config := c.get("configmap/weir").Data
	equal(t, "the pipeline", config["pipeline.yaml"], v.Pipeline)
	checkPods(t, m, [2]podSpec{c.get("pod/weir-0").Spec.podSpec, c.get("pod/weir-1").Spec.podSpec}, config)

	revision := func() string {
		return c.kubectl("get", "statefulset/weir", "--output=jsonpath={.status.updateRevision}")
	}
	old := revision()
	v.Pipeline += "# changed\n"
	c.install("weir", v.flags(t, "--set=httpToken.existingSecret=http"))
	rig.Eventually(t, "a new pipeline to start a rollout", func() bool { return revision() != old })

	c.install("weir", v.flags(t, "--set=autoscaling.enabled=true"))
	equal(t, "the replicas, once autoscaling is turned on", c.get("statefulset/weir").Spec.Replicas, new(2))

	// The longest name that Helm allows, and one that a Service could not have.
	release := "1." + strings.Repeat("x", 51)
	c.install(release, least.flags(t, everything))
	c.awaitPods(release, 1)

	// The level is in force, or the pods above would show nothing.
	out, err := c.command("kubectl", "run", "lax", "--image=weir", "--dry-run=server", `--overrides={"spec":{"serviceAccountName":"weir"}}`).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "violates PodSecurity") {
		t.Errorf("a pod with no security context is not refused: %v\n%s", err, out)
	}
}
