package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

type phase uint8

const (
	queued   phase = iota
	running        // it may have been signalled, or frozen
	dying          // it has been killed, or its main process has ended
	draining       // no process is left, and the last output is on its way to the log
	ended
)

// run is the keeper's record of one [Process].
type run struct {
	agent.Run
	phase   phase
	process *Process // nil once it has ended
	group   *isolate.Group
	output  *output

	pid      int // of the main process, until it is reaped
	exitCode *int
	reason   structs.Reason
	message  string

	frozenAt   structs.Uptime
	dyingSince structs.Uptime
	killAt     structs.Uptime // the end of the grace, and after that the next look
}

// blame keeps the first reason.
func (r *run) blame(reason structs.Reason, message string) {
	if r.reason == structs.NoReason {
		r.reason, r.message = reason, message
	}
}

// shutdownSpread is how long the end of a terminated run is held back. A machine that
// shuts down signals every process, and a task may die before the keeper hears.
const shutdownSpread = structs.Second

// terminated reports whether a run is dying of a SIGTERM that the keeper did not send.
func (r *run) terminated() bool {
	return r.phase == dying && r.reason == structs.ReasonExit && *r.exitCode == 128+int(unix.SIGTERM)
}

func (k *keeper) startNext() {
	if Uptime() >= k.lease {
		return
	}
	r := k.queue[0]
	k.queue = k.queue[1:]
	r.output = &output{log: logs.NewWriter(r.process.Log, logs.KeptBytes)}
	for _, notice := range r.process.Notices {
		r.output.log.Write(view.LogNotice, []byte(notice))
	}
	if err := k.start(r); err != nil {
		r.blameStart(err)
		r.output.close()
		k.finish(r)
		return
	}
	r.phase, r.Started, r.Began = running, structs.Now(), Uptime()
	k.live[r], k.byPID[r.pid] = struct{}{}, r
	if err := r.group.Weigh(); err != nil {
		slog.Warn("a share of the pool could not be given its weight", "error", err)
	}
	k.changed(r)
}

func (k *keeper) start(r *run) (err error) {
	if r.group, err = k.tree.NewGroup(Name(r.Key), r.process.Limits, func() { poke(k.alarms) }); err != nil {
		k.unpinned = true
		return err
	}
	files := []uintptr{k.null.Fd()}
	paths := [...]string{view.LogStdout: r.process.Stdout, view.LogStderr: r.process.Stderr}
	for _, stream := range []view.LogStream{view.LogStdout, view.LogStderr} {
		fd, err := r.output.open(stream, paths[stream], r.process.Program.Account)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		files = append(files, uintptr(fd))
	}
	r.pid, err = r.group.Start(&r.process.Program, files)
	return err
}

// blameStart tells the faults of a task from those of its node.
func (r *run) blameStart(err error) {
	failure, _ := errors.AsType[isolate.ExecError](err)
	code, why := 126, failure.Error()
	switch failure.Errno {
	case unix.ENOENT:
		code, why = 127, "its interpreter is missing: check its #! line, which must not end in a carriage return"
	case unix.ENOEXEC:
		why = "it is no program for this machine, nor a script with a #! line"
	case unix.EACCES, unix.E2BIG, unix.EISDIR, unix.ELIBBAD, unix.ELOOP, unix.ENAMETOOLONG, unix.ENOTDIR, unix.ETXTBSY:
	default:
		r.blame(structs.ReasonNodeFault, "the node could not start it: "+err.Error())
		return
	}
	r.exitCode = &code
	r.blame(structs.ReasonStartFailed, fmt.Sprintf("cannot run %q: %s", r.process.Program.Path, why))
}

// stop signals a run, and gives it its grace.
func (k *keeper) stop(stop agent.Stop) {
	switch r := k.runs[stop.Key]; {
	case r == nil || r.End != nil:
	case r.phase == queued:
		k.kill(stop)
	case r.phase == running && r.killAt == 0:
		r.blame(stop.Reason, stop.Message)
		r.killAt = Uptime().Add(r.process.Grace)
		if r.process.Shell {
			isolate.SignalShell(r.pid, r.process.Program.Argv, r.process.Signal, r.group.Members)
		} else {
			_ = unix.Kill(r.pid, r.process.Signal) // it is our child, and not yet reaped
		}
	}
}

func (k *keeper) kill(stop agent.Stop) {
	switch r := k.runs[stop.Key]; {
	case r == nil || r.End != nil:
	case r.phase == queued:
		r.blame(stop.Reason, stop.Message)
		r.output = &output{log: logs.NewWriter(r.process.Log, logs.KeptBytes)}
		r.output.close()
		k.finish(r)
	case r.phase == running:
		r.blame(stop.Reason, stop.Message)
		r.phase, r.dyingSince = dying, Uptime()
		_ = unix.Kill(r.pid, unix.SIGKILL) // even if it has left its group
		r.group.Kill()
	}
}

// reap collects every child that has ended, which includes tasks' orphans.
func (k *keeper) reap() {
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, &used)
		if pid <= 0 {
			return
		}
		r := k.byPID[pid]
		if r == nil {
			k.seeOff(pid, status)
			continue
		}
		delete(k.byPID, pid)
		r.pid, r.exitCode = 0, new(exitCode(status))
		r.group.Reaped(&used)
		if r.phase == running {
			r.blame(r.memoryFault())
			r.blame(structs.ReasonExit, describeSignal(status))
			r.phase, r.dyingSince = dying, Uptime()
		}
	}
}

// exitCode is as a shell reports it.
func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func describeSignal(status unix.WaitStatus) string {
	if !status.Signaled() {
		return ""
	}
	return fmt.Sprintf("it was ended by signal %d (%v)", status.Signal(), status.Signal())
}

func (k *keeper) checkMemory() {
	for r := range k.live {
		if r.phase != running {
			continue
		}
		if reason, message := r.memoryFault(); reason != structs.NoReason {
			k.kill(agent.Stop{Key: r.Key, Reason: reason, Message: message})
		}
	}
}

func (r *run) memoryFault() (structs.Reason, string) {
	oom := r.group.OOM()
	if oom == isolate.NoOOM {
		return structs.NoReason, ""
	}
	limit, peak := r.process.Limits.Memory.Rounded(), r.group.Usage().MemoryPeak.Rounded()
	if oom == isolate.OthersOOM {
		return structs.ReasonNodeFault, fmt.Sprintf("the node ran out of memory, and its kernel killed the task at a peak of %s, within its limit of %s", peak, limit)
	}
	return structs.ReasonOutOfMemory, fmt.Sprintf("it needed more than its %s of memory, and was killed at a peak of %s: ask for more with --memory, or memory in the job file", limit, peak)
}

// bury kills what is left of a dying run. Once nothing is, it has the output
// drained. The last death wakes the keeper, as every orphan is its child. The
// look that is set here is for a group that empties only a moment after that.
func (k *keeper) bury(r *run, now structs.Uptime) {
	if r.pid != 0 || r.terminated() && now.Sub(r.dyingSince) < shutdownSpread || !r.group.Gone() {
		r.group.Kill()
		r.killAt = now.Add(min(max(now.Sub(r.dyingSince), 2*structs.Millisecond), structs.Second))
		return
	}
	r.phase, r.killAt = draining, 0
	go func() {
		r.output.close()
		k.drained <- r
	}()
}

// finish records the end of a run whose output is closed.
func (k *keeper) finish(r *run) {
	if err := r.output.err; err != nil {
		r.message = strings.TrimPrefix(r.message+"; "+err.Error(), "; ")
	}
	r.End = EndNow(r.reason, r.message)
	r.End.ExitCode = r.exitCode
	if r.Started != 0 {
		r.End.Usage = new(r.group.Usage())
	}
	if r.group != nil {
		if err := r.group.Remove(); err != nil {
			slog.Warn("a run's cgroup could not be removed", "error", err)
		}
		k.unpinned = true
	}
	delete(k.live, r)
	*r = run{Run: r.Run, phase: ended}
	k.unwilled = true
	k.changed(r)
}
