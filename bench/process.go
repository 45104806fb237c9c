package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a running contender.
type process struct {
	cmd    *exec.Cmd
	log    string // its path
	exited chan struct{}
}

// startProcess adds env to the harness's own environment, and sends all output to log.
func startProcess(command, env []string, log *os.File) (*process, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w (scripts/bench.sh builds the contenders)", err)
	}
	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ended reports the exit status
		close(p.exited)
	}()
	return p, nil
}

// ended fails if the process is no longer running.
func (p *process) ended() error {
	select {
	case <-p.exited:
		return fmt.Errorf("the contender ended early: %s", p.cmd.ProcessState)
	default:
		return nil
	}
}

// stop asks the process to end, and kills it if it does not.
func (p *process) stop() error { return p.end(syscall.SIGTERM, syscall.SIGKILL) }

func (p *process) kill() error { return p.end(syscall.SIGKILL) }

// end tries each signal in turn, until the process is gone.
func (p *process) end(signals ...syscall.Signal) error {
	const patience = 20 * time.Second
	for _, signal := range signals {
		if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		select {
		case <-p.exited:
			return nil
		case <-time.After(patience):
		}
	}
	return fmt.Errorf("process %d did not end", p.cmd.Process.Pid)
}

// cpuTick is the unit in which Linux reports CPU time.
const cpuTick = 10 * time.Millisecond

// cpuTime is the user and system time of all the process's threads, past and present.
func (p *process) cpuTime() (time.Duration, error) {
	if err := p.ended(); err != nil {
		return 0, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	// The command's name, in parentheses, may hold spaces, so fields are counted from its end.
	const userField, systemField = 11, 12
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, userErr := strconv.Atoi(fields[userField])
	system, systemErr := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * cpuTick, errors.Join(userErr, systemErr)
}

// peakRSS is the most bytes that the process has ever had resident.
func (p *process) peakRSS() (int64, error) { return p.memory("VmHWM") }

func (p *process) rss() (int64, error) { return p.memory("VmRSS") }

func (p *process) memory(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib int64
	if _, err := fmt.Sscanf(rest, "%d kB", &kib); err != nil {
		return 0, fmt.Errorf("read %s: %w", field, err)
	}
	return kib << 10, nil
}
