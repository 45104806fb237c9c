//go:build deploy

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rig"
)

func TestComposeScriptsFeedTheJob(t *testing.T) {
	t.Parallel()
	// These stand for the launchers in Kafka's image, and run the same classes.
	launchers, java := t.TempDir(), output(t, exec.Command(filepath.Join(root, "scripts/kafka.sh"), "command"))
	java = strings.Replace(java, "-cp\n", "-cp\n"+root+"/.deps/kafka-tools/*:", 1)
	for name, class := range map[string]string{"kafka-topics.sh": "TopicCommand", "kafka-console-producer.sh": "ConsoleProducer"} {
		write(t, filepath.Join(launchers, name), "#!/bin/bash\nmapfile -t java <<<\"$JAVA\"\nexec \"${java[@]}\" org.apache.kafka.tools."+class+" \"$@\"\n")
	}

	project, k := compose(t), rig.Connect(t)
	m := maxima{Kafka: k, in: k.App + "-readings", out: k.App + "-maxima"}
	local := strings.NewReplacer("/scripts/", root+"/compose/", "kafka:9092", strings.Join(k.Brokers, ","), "readings", m.in, "maxima", m.out)
	run := func(service string, args ...string) {
		var command []string
		for _, word := range project.Services[service].Entrypoint {
			command = append(command, local.Replace(word))
		}
		cmd := exec.Command(command[0], append(command[1:], args...)...)
		cmd.Env = append(os.Environ(), "JAVA="+strings.TrimSpace(java), "PATH="+launchers+":"+os.Getenv("PATH"))
		output(t, cmd)
	}
	run("topics")
	run("generator", "2")

	p, _ := startProcessor(t, project, "processor-1", m)
	p.Await("the readings to be processed", func() bool { return p.Metric("weir_input_records_total") == 200 })
	equal(t, "dead letters", p.Metric("weir_dead_letters_total"), 0)
	if n := len(m.Committed(m.out)); n < 100 {
		t.Errorf("100 sensors have %d maxima", n)
	}
	p.Stop()
}
