// Package launch turns an allocation into the description of a process.
//
// It looks at a task's folder and program only with that task's own rights.
package launch

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
)

// Node is what a launch needs to know of the machine. Its methods are safe to
// call at the same time.
type Node struct {
	Name    string
	Offered structs.Hardware
	Machine *nodeenv.Machine
	Folders *Folders
	Logs    *logs.Store
	// Copies, if set, has the copies of uploads, in place of Folders.
	Copies string
	// Address is the IP that ranks reach it on, and Interface the one that has it.
	Address, Interface string

	accounts accounts
}

// TaskError is a failure to start that is the task's doing and not the node's.
type TaskError struct {
	ExitCode *int // as a shell would give it, if the fault is in the command
	Message  string
}

func (e *TaskError) Error() string { return e.Message }

func taskError(format string, args ...any) *TaskError {
	return &TaskError{Message: fmt.Sprintf(format, args...)}
}

// Describe makes a run's folders and works out its process. With filtered, the
// kernel will deny it the GPUs that it was not given.
func (n *Node) Describe(launch *agent.Launch, filtered bool) (*keeper.Process, error) {
	task := launch.TaskSpec()
	user, err := n.accounts.find(launch.Job.Account, n.Name)
	if err != nil {
		return nil, err
	}
	scratch, err := n.Folders.make(scratchFolders, launch.Key(), user.Account)
	if err != nil {
		return nil, fmt.Errorf("making its scratch folder: %w", err)
	}
	base, err := n.baseFolder(launch, user)
	if err != nil {
		return nil, err
	}
	own := n.musterVariables(launch, scratch)
	if launch.Job.Spec.Upload != nil {
		own[structs.UploadVariable] = base
	}
	env, wired, notices, err := n.prepare(launch, user, own, filtered)
	if err != nil {
		return nil, err
	}
	process := &keeper.Process{
		Key: launch.Key(), Grant: launch.Grant, Limits: n.limits(&launch.Grant),
		Log: n.Logs.Log(launch.Epoch, launch.ID), Notices: notices,
		Signal: unix.SignalNum("SIG" + string(task.Signal)), Shell: task.Command.Shell != "", Grace: *task.Grace,
	}
	program := &process.Program
	program.Account, program.Argv = user.Account, commandLine(task, own)
	if wired.command != nil {
		program.Argv, process.Shell, process.Signal = wired.command, false, unix.SIGTERM
	}
	program.LockMemory = launch.Job.Spec.IsMember(launch.Task) || len(launch.Grant.GPUs) > 0

	locate := func() (err error) {
		if program.Dir == "" {
			program.Dir, err = n.findFolder(own.fill(task.Workdir), base, user)
		}
		if err == nil {
			program.Path, err = n.findProgram(program.Argv[0], program.Dir, env["PATH"], user)
		}
		return err
	}
	err = user.As(locate)
	if missing, ok := errors.AsType[noFolderError](err); ok {
		if program.Dir, err = n.Folders.make(privateFolders, launch.Key(), user.Account); err != nil {
			return nil, fmt.Errorf("making a folder for it: %w", err)
		}
		process.Notices = append(process.Notices, fmt.Sprintf("%v, so it starts in an empty one: %s", missing, program.Dir))
		err = user.As(locate)
	}
	if err == nil {
		err = n.addStreamFiles(process, task, own, user)
	}
	if err != nil {
		return nil, err
	}
	_ = process.Log.NoteFolder(program.Dir) // as with the log itself, a full disk stops no task
	env["PWD"] = program.Dir
	program.Env = env.list()
	if len(wired.ranks) > 0 {
		err = superviseRanks(process, wired.ranks)
	}
	return process, err
}

// prepare adds to own what a task shares with the rest of its job, and returns all of
// its variables.
func (n *Node) prepare(launch *agent.Launch, user *account, own variables, filtered bool) (env variables, wired wiring, notices []string, err error) {
	if notices, err = n.addOutput(own, launch, user); err == nil {
		err = own.addPeers(launch, user, own["MUSTER_SCRATCH"])
	}
	var bin string
	if err == nil && launch.Access != nil {
		bin, err = n.giveAccess(own, launch, user)
	}
	if err == nil {
		wired, err = n.wire(launch)
	}
	if err == nil {
		err = wired.settle(own, user)
	}
	if err != nil {
		return nil, wired, nil, err
	}
	env, overruled := n.environment(launch, user, own, &wired, filtered)
	if bin != "" {
		env["PATH"] += ":" + bin
	}
	if venv := launch.TaskSpec().Venv; venv != "" {
		err = n.activate(env, own.fill(venv), launch.Job.Spec.SubmitDir, user)
	}
	return env, wired, append(notices, overruled...), err
}

func (n *Node) limits(grant *structs.Grant) isolate.Limits {
	limits := isolate.Limits{CPUs: grant.CPUs, Share: grant.Share, Offered: n.Offered.CPUs, Memory: grant.TotalMemory()}
	// A task's own CPUs may always use the memory that is nearest to them.
	var mems []int
	for _, numa := range n.Offered.NUMA {
		if numa.CPUs.Common(grant.CPUs) > 0 {
			mems = append(mems, int(numa.ID))
		}
	}
	for _, id := range grant.NUMA() {
		mems = append(mems, int(id))
	}
	limits.Mems = structs.NewCPUSet(mems...)

	var gpus []structs.GPUID
	for _, gpu := range grant.GPUs {
		gpus = append(gpus, gpu.ID)
	}
	for _, file := range n.Machine.Denied(gpus...) {
		limits.Denied = append(limits.Denied, isolate.Device{Major: uint32(file.Major), Minor: uint32(file.Minor)})
	}
	return limits
}
