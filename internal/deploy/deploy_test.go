package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/rig"
)

// root is the repository's. scratch lasts as long as all the tests.
var root, scratch string

func TestMain(m *testing.M) {
	var err error
	if root, err = filepath.Abs("../.."); err != nil {
		panic(err)
	}
	if scratch, err = os.MkdirTemp("", "weir deploy "); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

var stock = sync.OnceValues(func() (string, error) { return unpack("cmd/processor", scratch, os.Environ()) })

// binary returns the stock service, as unpacked from its archive.
func binary(t *testing.T) string {
	t.Helper()
	path, err := stock()
	rig.Check(t, err)
	return path
}

// unpack makes a job's archive, unpacks it in dir, and returns its binary.
func unpack(job, dir string, env []string) (string, error) {
	cmd := exec.Command("sh", "-ec", `make -s dist JOB="$1" DIST="$2"; tar -xzf "$2"/weir-*.tar.gz --strip-components=1 -C "$2"`, "sh", job, dir)
	cmd.Dir, cmd.Env = root, env
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("making the archive: %w\n%s", err, out)
	}
	return filepath.Join(dir, "bin", "processor"), nil
}

// tool returns a command for a program that scripts/deploy-tools.sh installs. It sees none of
// the user's settings, and so no cluster or engine of theirs.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	for _, set := range []string{"deploy", "kubernetes"} {
		if path, err := exec.LookPath(filepath.Join(root, ".deps", set, "bin", name)); err == nil {
			cmd := exec.Command(path, args...)
			cmd.Dir, cmd.Env = root, []string{"HOME=" + t.TempDir()}
			return cmd
		}
	}
	t.Fatalf("no %s; run scripts/deploy-tools.sh all", name)
	return nil
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	rig.Check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

// decode reads a stream of YAML documents, by the rules of encoding/json for naming fields.
func decode[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		var typed T
		rig.Check(t, err, json.Unmarshal([]byte(encode(t, document)), &typed))
		all = append(all, typed)
	}
}

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	rig.Check(t, err)
	return string(data)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// get returns a status of 0 if nothing answers.
func get(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	rig.Check(t, err)
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(data)
}

// maxima is the demo's job, on topics of one test's own.
type maxima struct {
	*rig.Kafka
	in, out, pipeline string
}

func newMaxima(t *testing.T) maxima {
	t.Helper()
	k := rig.Connect(t)
	m := maxima{Kafka: k, in: k.Topic("readings", 4), out: k.Topic("maxima", 4)}
	m.pipeline = m.rename(read(t, root, "examples/demo/pipeline.yaml"))
	return m
}

func (m maxima) rename(pipeline string) string {
	return strings.NewReplacer("topic: readings", "topic: "+m.in, "topic: maxima", "topic: "+m.out).Replace(pipeline)
}

func (m maxima) env(t *testing.T) []string {
	return []string{
		"WEIR_BROKERS=" + strings.Join(m.Brokers, ","), "WEIR_APP_ID=" + m.App,
		"WEIR_PIPELINE=" + m.pipeline, "WEIR_STATE_DIR=" + t.TempDir(),
	}
}

const sensors = 16

// check gives each sensor three readings, and expects the running service to emit their maxima.
func (m maxima) check(t *testing.T) {
	t.Helper()
	var records []*kgo.Record
	want, got := map[string][]string{}, map[string][]string{}
	for i := range sensors {
		key := fmt.Sprint("sensor-", i)
		for _, value := range []string{"5", "3", "8"} {
			records = append(records, &kgo.Record{Topic: m.in, Key: []byte(key), Value: []byte(value)})
		}
		want[key] = []string{`{"count":1,"max":5,"sum":5}`, `{"count":3,"max":8,"sum":16}`}
	}
	m.Produce(records...)
	rig.Eventually(t, "the input to be committed", func() bool { return m.Lag(m.in) == 0 })
	for _, r := range m.Committed(m.out) {
		got[string(r.Key)] = append(got[string(r.Key)], encode(t, decode[any](t, string(r.Value))[0]))
	}
	equal(t, "the output", got, want)
}

// awaitQueries waits until an instance has answered for every sensor, wherever its task runs.
func awaitQueries(t *testing.T, address, token string) {
	t.Helper()
	for i := range sensors {
		rig.Eventually(t, "an answer to a query", func() bool {
			status, _ := get(t, fmt.Sprintf("http://%s/state/totals/sensor-%d", address, i), token)
			return status == http.StatusOK
		})
	}
}
