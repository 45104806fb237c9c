package chaos

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/rig"
)

// A broker is one node of a cluster that the test owns.
type broker struct {
	t       *testing.T
	address string
	command []string // up to the class
	config  string
	running *exec.Cmd
	log     bytes.Buffer
}

// startBrokers starts three nodes, each a broker and a controller, that keep three
// replicas of everything.
func (r *run) startBrokers() {
	t := r.t
	java, err := exec.Command("../../scripts/kafka.sh", "command").Output()
	rig.Check(t, err)
	settings, err := os.ReadFile("../../scripts/kafka/server.properties")
	rig.Check(t, err)
	var controllers, voters []string
	ports := rig.FreePorts(t, 6)
	for id := range 3 {
		controllers = append(controllers, "127.0.0.1:"+ports[id])
		voters = append(voters, fmt.Sprint(id, "@", controllers[id]))
	}
	for id := range 3 {
		dir := t.TempDir()
		b := &broker{t: t, address: "127.0.0.1:" + ports[3+id], command: strings.Split(strings.TrimSpace(string(java)), "\n"), config: filepath.Join(dir, "server.properties")}
		// Of two settings with one name, the later counts.
		rig.Check(t, os.WriteFile(b.config, fmt.Appendf(settings, `
node.id=%d
controller.quorum.voters=%s
listeners=PLAINTEXT://%s,CONTROLLER://%s
advertised.listeners=PLAINTEXT://%[3]s
log.dirs=%[5]s/data
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
`, id, strings.Join(voters, ","), b.address, controllers[id], dir), 0o600))
		r.brokers = append(r.brokers, b)
	}
	var formats errgroup.Group
	for _, b := range r.brokers {
		formats.Go(func() error {
			if out, err := b.java("kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci1jaGFvcy1icm9rZQ", "--config", b.config).CombinedOutput(); err != nil {
				return fmt.Errorf("formatting a broker's storage: %w\n%s", err, out)
			}
			return nil
		})
	}
	rig.Check(t, formats.Wait())
	for _, b := range r.brokers {
		b.start()
		t.Cleanup(func() {
			if b.kill(); t.Failed() {
				t.Logf("the end of a broker's log:\n%s", b.log.Bytes()[max(0, b.log.Len()-3000):])
			}
		})
	}
	r.awaitBrokers()
}

func (r *run) awaitBrokers() {
	for _, b := range r.brokers {
		rig.Eventually(r.t, "a broker to listen", func() bool {
			conn, err := net.Dial("tcp", b.address)
			return err == nil && conn.Close() == nil
		})
	}
}

func (b *broker) java(args ...string) *exec.Cmd {
	// The load is light and the restarts are many, so the optimising compiler is not worth its time.
	return exec.Command(b.command[0], slices.Concat([]string{"-XX:TieredStopAtLevel=1"}, b.command[1:], args)...)
}

func (b *broker) start() {
	b.running = b.java("kafka.Kafka", b.config)
	b.running.Stdout, b.running.Stderr = &b.log, &b.log
	rig.Check(b.t, b.running.Start())
}

func (b *broker) kill() {
	if b.running.Process.Kill() == nil {
		_ = b.running.Wait() // it says only that the process was killed
	}
}
