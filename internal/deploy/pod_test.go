package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

// An object has those fields of the chart's resources that tests read.
type object struct {
	Kind     string
	Metadata struct {
		Name                string
		Labels, Annotations map[string]string
	}
	Data map[string]string
	Spec struct {
		podSpec
		Replicas *int
		Template *object
		Groups   []ruleGroup
	}
}

type podSpec struct {
	Containers []struct {
		Env []struct {
			Name, Value string
			ValueFrom   *struct{ FieldRef struct{ FieldPath string } }
		}
		Ports []struct {
			Name          string
			ContainerPort int
		}
		VolumeMounts                                []struct{ Name, MountPath string }
		Resources                                   struct{ Limits struct{ Memory string } }
		StartupProbe, LivenessProbe, ReadinessProbe probe
	}
	Volumes []struct {
		Name      string
		Projected struct {
			Sources []struct{ ConfigMap, Secret projection }
		}
	}
}

type probe struct{ HTTPGet struct{ Path, Port string } }

type projection struct {
	Name  string
	Items []struct{ Key, Path string }
}

// contents holds the keys of ConfigMaps and Secrets, by their names.
type contents map[string]map[string]string

// A pod is the service, started as a kubelet would start it but with no container. Its address
// is on loopback, and its paths are below a folder of its own.
type pod struct {
	*rig.Process
	address                      string
	startup, liveness, readiness string
}

func startPod(t *testing.T, name string, spec podSpec, files contents) pod {
	t.Helper()
	container, dir := spec.Containers[0], t.TempDir()
	for _, mount := range container.VolumeMounts {
		for _, volume := range spec.Volumes {
			if volume.Name != mount.Name {
				continue
			}
			for _, source := range volume.Projected.Sources {
				for _, item := range slices.Concat(source.ConfigMap.Items, source.Secret.Items) {
					write(t, filepath.Join(dir, mount.MountPath, item.Path), files[source.ConfigMap.Name+source.Secret.Name][item.Key])
				}
			}
		}
	}

	port := container.Ports[0]
	path := func(p probe) string {
		equal(t, "a probe's port", p.HTTPGet.Port, port.Name)
		return p.HTTPGet.Path
	}
	p := pod{
		address: "127.0.0.1:" + rig.FreePorts(t, 1)[0],
		startup: path(container.StartupProbe), liveness: path(container.LivenessProbe), readiness: path(container.ReadinessProbe),
	}
	settings := environment(name, spec)
	equal(t, "WEIR_HTTP_ADDR", settings["WEIR_HTTP_ADDR"], fmt.Sprint(":", port.ContainerPort))
	equal(t, "WEIR_ADVERTISED_ADDR", settings["WEIR_ADVERTISED_ADDR"], fmt.Sprint("127.0.0.1:", port.ContainerPort))
	equal(t, "WEIR_INSTANCE_ID", settings["WEIR_INSTANCE_ID"], name)
	settings["WEIR_HTTP_ADDR"], settings["WEIR_ADVERTISED_ADDR"] = p.address, p.address

	env := []string{"WEIR_MEMORY_LIMIT=" + container.Resources.Limits.Memory} // a container's is read from its cgroup
	for name, value := range settings {
		if strings.HasPrefix(value, "/") {
			value = dir + value
		}
		env = append(env, name+"="+value)
	}
	p.Process = rig.Start(t, binary(t), env...)
	return p
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// environment expands the variables by Kubernetes' rules: $$ is $, and $(NAME) is an earlier variable.
func environment(podName string, spec podSpec) map[string]string {
	fields := map[string]string{"metadata.name": podName, "status.podIP": "127.0.0.1"}
	env := map[string]string{}
	for _, variable := range spec.Containers[0].Env {
		if variable.ValueFrom != nil {
			env[variable.Name] = fields[variable.ValueFrom.FieldRef.FieldPath]
			continue
		}
		env[variable.Name] = reference.ReplaceAllStringFunc(variable.Value, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, ok := env[match[2:len(match)-1]]; ok {
				return value
			}
			return match
		})
	}
	return env
}

func (p pod) passes(probe string) bool {
	status, _ := p.Get(probe)
	return status >= 200 && status < 400
}
