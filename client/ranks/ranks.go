// Package ranks is the main process of an instance that has one rank for each GPU. It
// runs as the task's account, in the task's cgroup, and makes the ranks look like one
// process to the keeper.
package ranks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/structs"
)

// Subcommand is the word after which muster's arguments are for [Main].
const Subcommand = "ranks"

// Plan says how to run a command once for each rank. It travels on a command line, so it
// holds nothing secret.
type Plan struct {
	Path   string
	Ranks  [][]string // the variables of each, on top of those that all inherit
	Shell  bool       // the command is sh -c, so signals are for its children
	Signal syscall.Signal
	Grace  structs.Duration
}

// Command is the command line on which muster runs argv by this plan.
func (p *Plan) Command(argv []string) ([]string, error) {
	plan, err := json.Marshal(p)
	return append([]string{"muster", Subcommand, string(plan)}, argv...), err
}

// Main runs the ranks, and returns the exit code of the first that fails. It starts none
// if ctx has ended, which is how it hears of a signal that came before it listened.
func Main(ctx context.Context, args []string) (code int, err error) {
	g := group{live: map[int]*os.Process{}}
	if len(args) < 2 || json.Unmarshal([]byte(args[0]), &g.Plan) != nil {
		return 0, errors.New(`a client starts this itself, for a task with launch = "gpu"`)
	}
	g.argv, g.exits = args[1:], make(chan exit, len(g.Ranks))
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, g.Signal, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	for rank := range g.Ranks {
		if err := g.start(rank); err != nil {
			fmt.Fprintf(os.Stderr, "muster: cannot start local rank %d: %v\n", rank, err)
			return cannotRun, nil
		}
	}
	return g.wait(signals), nil
}

// cannotRun is a shell's exit code for a command that is there and does not start.
const cannotRun = 126

// group is the ranks of one instance. The keeper kills those that outlast this process.
type group struct {
	Plan
	argv  []string
	live  map[int]*os.Process
	exits chan exit
}

type exit struct{ rank, code int }

func (g *group) start(rank int) error {
	cmd := &exec.Cmd{Path: g.Path, Args: g.argv, Env: append(os.Environ(), g.Ranks[rank]...), Stdout: os.Stdout, Stderr: os.Stderr}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.live[rank] = cmd.Process
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		code := cmd.ProcessState.ExitCode()
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			code = 128 + int(status.Signal())
		}
		g.exits <- exit{rank, code}
	}()
	return nil
}

func (g *group) wait(signals <-chan os.Signal) (code int) {
	var graceOver <-chan time.Time
	told := false // to stop; a second signal could cut a checkpoint short
	for len(g.live) > 0 {
		select {
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			if number != g.Signal || graceOver == nil {
				g.signal(number)
			}
			told = told || number == g.Signal
		case ended := <-g.exits:
			delete(g.live, ended.rank)
			if code != 0 || ended.code == 0 {
				continue
			}
			code, graceOver = ended.code, time.After(g.Grace.Std())
			if !told {
				fmt.Fprintf(os.Stderr, "muster: local rank %d failed with exit code %d\n", ended.rank, code)
				g.signal(g.Signal)
				told = true
			}
		case <-graceOver:
			return code
		}
	}
	return code
}

// signal reaches each rank's main process and not its children, such as data loaders.
func (g *group) signal(number syscall.Signal) {
	for _, process := range g.live {
		if g.Shell {
			isolate.SignalShell(process.Pid, g.argv, number, isolate.AllProcesses)
		} else {
			_ = process.Signal(number) // it may have just ended
		}
	}
}
