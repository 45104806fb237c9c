package rig

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Build compiles a main package into dir, with the race detector if the test has
// it. Flags come after that one, and so override it.
func Build(dir, pkg string, flags ...string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	args := slices.Concat([]string{"build", "-ldflags=-w", "-race=" + strconv.FormatBool(race), "-o", path}, flags, []string{pkg})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}

// A Process is a running service. It is killed when the test ends, and its log is
// shown if the test has failed.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a binary with only the given variables, each as NAME=value. Of two
// with one name, the later counts.
func Start(t testing.TB, binary string, env ...string) *Process {
	t.Helper()
	return StartCommand(t, []string{binary}, env...)
}

// StartCommand is Start with arguments.
func StartCommand(t testing.TB, command []string, env ...string) *Process {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append([]string{"WEIR_HTTP_ADDR=127.0.0.1:0", "GORACE=atexit_sleep_ms=0"}, env...)
	return start(t, cmd)
}

func start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	Check(t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	Check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Error("the service raced or crashed")
		}
		if log := p.Log(); t.Failed() {
			t.Logf("the end of the log of process %d:\n%s", p.cmd.Process.Pid, log[max(0, len(log)-8000):])
		}
	})
	return p
}

func (p *Process) signal(s os.Signal) { _ = p.cmd.Process.Signal(s) } // it may have exited

// Kill sends SIGKILL, and waits for the process to go.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.Exits(0, "shut down")
}

// Exits waits for the process to end with the given code, having logged each phrase.
func (p *Process) Exits(code int, phrases ...string) {
	p.t.Helper()
	Eventually(p.t, "the process to exit", p.Exited)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("the exit code is %d, not %d", got, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.Log(), phrase) {
			p.t.Fatalf("the log does not say %q", phrase)
		}
	}
}

// Output returns what the process has written so far.
func (p *Process) Output() string {
	data, err := os.ReadFile(p.log)
	Check(p.t, err)
	return string(data)
}

// Log is Output with the quotes unescaped.
func (p *Process) Log() string { return strings.ReplaceAll(p.Output(), `\"`, `"`) }

// Await waits for a condition that needs the process to be running.
func (p *Process) Await(what string, holds func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		if p.Exited() {
			p.t.Fatalf("the process exited before %s", what)
		}
		return holds()
	})
}

var httpAddress = regexp.MustCompile(`http=(\S+)\n`)

// Get fetches a path from the service's HTTP server.
func (p *Process) Get(path string) (status int, body string) { return p.GetWith("", path) }

// URL returns that of the service's HTTP server.
func (p *Process) URL() string {
	p.t.Helper()
	var address []string
	p.Await("its HTTP address", func() bool {
		address = httpAddress.FindStringSubmatch(p.Log())
		return address != nil
	})
	return "http://" + address[1]
}

// GetWith is Get with a bearer token.
func (p *Process) GetWith(token, path string) (status int, body string) {
	p.t.Helper()
	req, err := http.NewRequest(http.MethodGet, p.URL()+path, nil)
	if Check(p.t, err); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	// Tests poll a hundred times a second, and compressing each answer would be most of a small heap's garbage.
	client := http.Client{Timeout: patience, Transport: &http.Transport{IdleConnTimeout: time.Second, DisableCompression: true}}
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	Check(p.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	Check(p.t, err)
	return resp.StatusCode, string(data)
}

// Metric returns the value of a series, named with its labels.
func (p *Process) Metric(series string) int {
	p.t.Helper()
	_, body := p.Get("/metrics")
	_, rest, _ := strings.Cut(body, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		p.t.Fatalf("there is no metric %s", series)
	}
	return int(value)
}

// PeakMemory returns the most bytes that the process has had resident.
func (p *Process) PeakMemory() (bytes int) {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	Check(p.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	Check(p.t, err)
	return bytes << 10
}

// Tasks returns how many tasks are in a phase.
func (p *Process) Tasks(phase string) int {
	p.t.Helper()
	return p.Metric(`weir_tasks{phase="` + phase + `"}`)
}

// AwaitTasks waits until the process is ready and runs exactly n tasks.
func (p *Process) AwaitTasks(n int) {
	p.t.Helper()
	p.Await(fmt.Sprint(n, " running tasks"), func() bool {
		status, _ := p.Get("/readyz")
		return status == http.StatusOK && p.Tasks("running") == n
	})
}
