package deploy

import (
	"crypto/rand"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

type mount struct{ Type, Source, Target string }

type composeService struct {
	Entrypoint  []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Configs, Volumes []mount
	Healthcheck      struct{ Test []string }
	MemLimit         string `json:"mem_limit"`
}

type composeProject struct {
	Services map[string]composeService
	Configs  map[string]struct{ File string }
}

func compose(t *testing.T, env ...string) composeProject {
	t.Helper()
	cmd := tool(t, "docker-compose", "--env-file", os.DevNull, "--profile", "monitoring", "config")
	cmd.Env = append(cmd.Env, env...)
	return decode[composeProject](t, output(t, cmd))[0]
}

func TestComposeKeepsToLoopbackAndMountsWhatExists(t *testing.T) {
	t.Parallel()
	services := compose(t).Services
	equal(t, "the services", slices.Sorted(maps.Keys(services)),
		[]string{"generator", "grafana", "kafka", "processor-1", "processor-2", "prometheus", "topics"})
	for name, service := range services {
		for _, port := range service.Ports {
			equal(t, name+" listens on", port.HostIP, "127.0.0.1")
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		equal(t, name+"'s default token", service.Environment["WEIR_HTTP_TOKEN"], "")
	}
}

func TestComposeBrokerIsSetUpAsTheTestBroker(t *testing.T) {
	t.Parallel()
	env := compose(t).Services["kafka"].Environment
	places := []string{"controller.quorum.voters", "listeners", "advertised.listeners", "log.dirs"}
	for line := range strings.Lines(read(t, root, "scripts/kafka/server.properties")) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !slices.Contains(places, name) {
			equal(t, name, env["KAFKA_"+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))], value)
		}
	}
}

// startProcessor runs one of Compose's processors. Only what tests cannot share is replaced:
// addresses, paths, and the names of the application and its topics.
func startProcessor(t *testing.T, project composeProject, name string, m maxima) (p *rig.Process, address string) {
	t.Helper()
	service, dir := project.Services[name], t.TempDir()
	for _, config := range service.Configs {
		write(t, dir+config.Target, m.rename(read(t, project.Configs[config.Source].File)))
	}
	settings := maps.Clone(service.Environment)
	equal(t, "the state's volume", filepath.Dir(settings["WEIR_STATE_DIR"]), service.Volumes[0].Target)
	equal(t, "the brokers", "INTERNAL://"+settings["WEIR_BROKERS"],
		strings.Split(project.Services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"], ",")[0])
	address = "127.0.0.1:" + rig.FreePorts(t, 1)[0]
	check := service.Healthcheck.Test
	check[3] = strings.Replace(check[3], "127.0.0.1"+strings.Replace(settings["WEIR_HTTP_ADDR"], ":", "/", 1), strings.Replace(address, ":", "/", 1), 1)
	if !strings.Contains(check[3], strings.Replace(address, ":", "/", 1)) {
		t.Fatalf("the health check is not of WEIR_HTTP_ADDR: %s", check[3])
	}
	settings["WEIR_BROKERS"], settings["WEIR_APP_ID"], settings["WEIR_HTTP_ADDR"] = strings.Join(m.Brokers, ","), m.App, address

	env := []string{"WEIR_MEMORY_LIMIT=" + service.MemLimit} // a container's is read from its cgroup
	for name, value := range settings {
		if strings.HasPrefix(value, "/") {
			value = dir + value
		}
		env = append(env, name+"="+value)
	}
	p = rig.Start(t, binary(t), env...)
	p.Await("its health check to pass", func() bool { return exec.Command(check[1], check[2:]...).Run() == nil })
	return p, address
}

func TestComposeProcessorsShareTheJob(t *testing.T) {
	t.Parallel()
	token := rand.Text()
	project, m := compose(t, "WEIR_HTTP_TOKEN="+token), newMaxima(t)
	first, address := startProcessor(t, project, "processor-1", m)
	second, _ := startProcessor(t, project, "processor-2", m)
	for _, p := range []*rig.Process{first, second} {
		p.AwaitTasks(2)
		p.Await("its standbys", func() bool { return p.Tasks("standby") == 2 })
	}
	m.check(t)
	awaitQueries(t, address, token)
	first.Stop()
	second.Stop()
}
