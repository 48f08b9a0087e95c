// Package rig runs real Muster clusters as processes on loopback, for the
// end-to-end tests and the benchmark.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Process is a daemon that can be killed, and started again with the same
// command line.
type Process struct {
	Name string
	Argv []string
	Env  []string // on top of this process's own
	Dir  string   // where it runs, and where its log is

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts the process, which appends to its log.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Argv[0], p.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, append(os.Environ(), p.Env...), log, log
	// Its own group keeps Ctrl-C from it, so that the clean-up has its usual order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(exited)
	}()
	return nil
}

// PID is the id of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the latest start is still there.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// stopPatience is far more than any daemon needs to shut down.
const stopPatience = 30 * time.Second

// Stop asks the process to end, and reports an exit that was not clean.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT) // a test may have left it stopped
	select {
	case <-p.exited:
	case <-time.After(stopPatience):
		p.Kill()
		return fmt.Errorf("%s was still running %v after SIGTERM", p.Name, stopPatience)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %v", p.Name, p.cmd.ProcessState)
	}
	return nil
}

// Await calls ready until it succeeds. It gives up, with the last error, when the
// process or ctx ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended with %v: %w", p.Name, p.cmd.ProcessState, err)
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", p.Name, context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

// Logs returns the end of what each process has printed, to explain a failure.
func Logs(processes []*Process) string {
	const tailLines = 60
	var text strings.Builder
	for _, p := range processes {
		log, err := os.ReadFile(p.logPath())
		if err != nil {
			log = []byte(err.Error())
		}
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		fmt.Fprintf(&text, "\n--- %s\n%s", p.Name, strings.Join(lines[max(0, len(lines)-tailLines):], "\n"))
	}
	return text.String()
}

func (p *Process) logPath() string { return filepath.Join(p.Dir, p.Name+".log") }
