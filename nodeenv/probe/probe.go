// Package probe runs a function in a child process, where a vendor's library can
// crash or hang without harm to the program that asked.
//
// The child is this same program under another name. It turns into the probe
// while its packages are initialised, so neither main nor a test binary needs to
// know of it.
package probe

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// ChildName is the first argument of a probe's process.
	ChildName = "muster-probe"
	// Answers have a descriptor of their own, because libraries print to stdout.
	answerFD = 3
	// reapWait is how long a child is given to go, once it is killed.
	reapWait = 5 * time.Second
)

// visibilityVariables would hide some of the machine's devices from a child.
var visibilityVariables = []string{
	"CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
	"GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR",
}

// A Probe takes one question and gives any number of answers. Both travel as JSON.
type Probe[Question, Answer any] struct{ name string }

// message is an answer, or the last word of a probe that did not crash.
type message[Answer any] struct {
	Answer Answer
	Last   bool
	Error  string
}

// New declares a probe, and must be the value of a package-level variable. In
// that probe's child it does the work and never returns. The work may answer from
// several goroutines.
func New[Question, Answer any](name string, work func(Question, func(Answer)) error) *Probe[Question, Answer] {
	if len(os.Args) == 3 && os.Args[0] == ChildName && os.Args[1] == name {
		serve(os.Args[2], work)
	}
	return &Probe[Question, Answer]{name}
}

func serve[Question, Answer any](text string, work func(Question, func(Answer)) error) {
	syscall.CloseOnExec(answerFD)
	go func() { // stdin ends when the parent does
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var mu sync.Mutex
	out := json.NewEncoder(os.NewFile(answerFD, "answers"))
	send := func(m message[Answer]) {
		mu.Lock()
		defer mu.Unlock()
		if out.Encode(m) != nil {
			os.Exit(1)
		}
	}
	var question Question
	err := json.Unmarshal([]byte(text), &question)
	if err == nil {
		err = work(question, func(answer Answer) { send(message[Answer]{Answer: answer}) })
	}
	last := message[Answer]{Last: true}
	if err != nil {
		last.Error = err.Error()
	}
	send(last)
	os.Exit(0)
}

// Ask runs a probe that answers once.
func (p *Probe[Question, Answer]) Ask(ctx context.Context, question Question, patience time.Duration) (Answer, error) {
	var only Answer
	err := p.Follow(ctx, question, patience, func(answer Answer) { only = answer })
	return only, err
}

// Follow hands over each answer until the probe ends, ctx ends, or the probe has
// been silent for as long as patience. The child is gone when it returns, unless
// it is so stuck in a driver that it cannot be killed.
func (p *Probe[Question, Answer]) Follow(ctx context.Context, question Question, patience time.Duration, each func(Answer)) error {
	child, err := start(p.name, question)
	if err != nil {
		return fmt.Errorf("start a process to ask it: %w", err)
	}
	defer child.discard()
	defer context.AfterFunc(ctx, func() { _ = child.answers.Close() })()

	in := json.NewDecoder(child.answers)
	for {
		var m message[Answer]
		_ = child.answers.SetReadDeadline(time.Now().Add(patience)) // if it is closed, Decode says so
		err := in.Decode(&m)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("it hung for %v", patience)
		case err != nil:
			return child.crash()
		case m.Error != "":
			return errors.New(m.Error)
		case m.Last:
			return nil
		}
		each(m.Answer)
	}
}

type child struct {
	process *os.Process
	answers *os.File

	gone     chan struct{}
	obituary string // how it ended, once it is gone
}

func start(name string, question any) (*child, error) {
	text, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", // still this program after an upgrade has replaced its file
		Args: []string{ChildName, name, string(text)},
		Env: slices.DeleteFunc(os.Environ(), func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return slices.Contains(visibilityVariables, name)
		}),
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // out of the way of Ctrl-C
	}
	_, stdinErr := cmd.StdinPipe()
	stderr, stderrErr := cmd.StderrPipe()
	if err = errors.Join(stdinErr, stderrErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	c := &child{process: cmd.Process, answers: answers, gone: make(chan struct{})}
	go func() {
		// The first line names the cause, and the rest is a stack trace.
		first, _, _ := bufio.NewReader(stderr).ReadLine()
		_, _ = io.Copy(io.Discard, stderr)
		_ = cmd.Wait() // ProcessState tells the same
		defer close(c.gone)
		c.obituary = strings.TrimSuffix(cmd.ProcessState.String()+", "+string(first), ", ")
	}()
	return c, nil
}

func (c *child) reaped() bool {
	select {
	case <-c.gone:
		return true
	case <-time.After(reapWait):
		return false
	}
}

func (c *child) crash() error {
	if !c.reaped() {
		return errors.New("it crashed")
	}
	return fmt.Errorf("it crashed (%s)", c.obituary)
}

func (c *child) discard() {
	_ = c.process.Kill() // it may have ended already
	_ = c.answers.Close()
	c.reaped()
}
