package rig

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
)

// A Broker is one node of a cluster that the test owns. It is killed when the test ends.
type Broker struct {
	// Address is that of its listener for plain text.
	Address string

	t       testing.TB
	command []string // up to the class
	config  string
	running *exec.Cmd
	log     bytes.Buffer
}

// StartBrokers starts a node for each of the addresses, and waits until they all listen.
// Its settings, as lines of a properties file, override those of the usual test broker.
// The test's package must be two folders below the module's root.
func StartBrokers(t testing.TB, addresses []string, settings func(id int) string) (brokers []*Broker) {
	t.Helper()
	java, err := exec.Command("../../scripts/kafka.sh", "command").Output()
	Check(t, err)
	usual, err := os.ReadFile("../../scripts/kafka/server.properties")
	Check(t, err)
	var formats errgroup.Group
	for id, address := range addresses {
		dir := t.TempDir()
		b := &Broker{t: t, Address: address, command: strings.Split(strings.TrimSpace(string(java)), "\n"), config: filepath.Join(dir, "server.properties")}
		// Of two settings with one name, the later counts.
		Check(t, os.WriteFile(b.config, fmt.Appendf(nil, "%s\nnode.id=%d\nlog.dirs=%s/data\n%s\n", usual, id, dir, settings(id)), 0o600))
		brokers = append(brokers, b)
		formats.Go(func() error {
			if out, err := b.java("kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci1jaGFvcy1icm9rZQ", "--config", b.config).CombinedOutput(); err != nil {
				return fmt.Errorf("formatting a broker's storage: %w\n%s", err, out)
			}
			return nil
		})
	}
	Check(t, formats.Wait())
	for _, b := range brokers {
		b.Start()
		t.Cleanup(func() {
			if b.Kill(); t.Failed() {
				t.Logf("the end of a broker's log:\n%s", b.log.Bytes()[max(0, b.log.Len()-3000):])
			}
		})
	}
	for _, b := range brokers {
		b.Await()
	}
	return brokers
}

func (b *Broker) java(args ...string) *exec.Cmd {
	// The load is light and the restarts are many, so the optimising compiler is not worth its time.
	return exec.Command(b.command[0], slices.Concat([]string{"-XX:TieredStopAtLevel=1"}, b.command[1:], args)...)
}

// Start starts a broker that was killed, and does not wait for it.
func (b *Broker) Start() {
	b.running = b.java("kafka.Kafka", b.config)
	b.running.Stdout, b.running.Stderr = &b.log, &b.log
	Check(b.t, b.running.Start())
}

// Await waits until the broker listens.
func (b *Broker) Await() {
	Eventually(b.t, "a broker to listen", func() bool {
		conn, err := net.Dial("tcp", b.Address)
		return err == nil && conn.Close() == nil
	})
}

// Kill sends SIGKILL, and waits for the broker to go.
func (b *Broker) Kill() {
	if b.running.Process.Kill() == nil {
		_ = b.running.Wait() // it says only that the process was killed
	}
}
