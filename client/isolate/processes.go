package isolate

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// markLimit is a resource limit that Linux has ignored since 2.4. A run with no
// cgroup gets a value of its own for it, which every descendant inherits, even a
// daemon that leaves its session and clears its environment.
const markLimit = unix.RLIMIT_LOCKS

// processes is all the processes of one run.
type processes struct {
	layout  *Layout
	name    string
	mark    uint64
	session int // zero where it is not known
	census  *census
}

// census is one look at the machine's processes, taken when first needed.
type census struct {
	byMark    map[uint64][]int
	bySession map[int][]int
}

// AllProcesses lists the machine's processes.
func AllProcesses() []int { return numberedEntries("/proc") }

func (c *census) forget() { *c = census{} }

func (c *census) find(mark uint64, session int) []int {
	if c.byMark == nil {
		*c = census{map[uint64][]int{}, map[int][]int{}}
		for _, pid := range AllProcesses() {
			var limit unix.Rlimit
			if unix.Prlimit(pid, markLimit, nil, &limit) != nil {
				continue // it is gone, or not ours to signal
			}
			c.byMark[limit.Cur] = append(c.byMark[limit.Cur], pid)
			if session, err := unix.Getsid(pid); err == nil && session != 0 {
				c.bySession[session] = append(c.bySession[session], pid)
			}
		}
	}
	pids := slices.Concat(c.byMark[mark], c.bySession[session])
	slices.Sort(pids)
	return slices.Compact(pids)
}

func (p *processes) folder(c Controller) string { return filepath.Join(p.layout.Parents[c], p.name) }

// Members lists the run's processes.
func (p *processes) Members() []int {
	var pids []int
	if p.layout.Enforces(Freezer) {
		pids = groupMembers(p.folder(Freezer))
	} else {
		pids = p.census.find(p.mark, p.session)
	}
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == p.layout.Keeper })
}

// Gone reports whether the last process of a killed run has let go of its memory
// and devices. A cgroup stops listing a process before that.
func (p *processes) Gone() bool {
	switch {
	case p.layout.onV2(Freezer):
		return numberField(read(p.folder(Freezer), "cgroup.events"), "populated") == 0
	case p.layout.Enforces(Freezer):
		return removeGroup(p.folder(Freezer)) == nil // v1 has no other way to ask
	}
	return len(p.Members()) == 0
}

// signal reaches every member, even those that are forked meanwhile. It suits
// only signals after which a process forks no more.
func (p *processes) signal(signal unix.Signal) { p.signalIf(signal, func(int) bool { return true }) }

func (p *processes) signalIf(signal unix.Signal, chosen func(pid int) bool) {
	reached := map[int]bool{}
	for more := true; more; {
		more = false
		for _, pid := range p.Members() {
			if !reached[pid] && chosen(pid) {
				reached[pid], more = true, true
				_ = unix.Kill(pid, signal) // it may be gone
			}
		}
		if more {
			p.census.forget()
		}
	}
}

// Freeze pauses the run.
func (p *processes) Freeze() error {
	switch {
	case p.layout.onV2(Freezer):
		return write(p.folder(Freezer), "cgroup.freeze", 1)
	case p.layout.Enforces(Freezer):
		return write(p.folder(Freezer), "freezer.state", "FROZEN")
	}
	p.signal(unix.SIGSTOP)
	return nil
}

// Thaw lets the run go on.
func (p *processes) Thaw() error {
	switch {
	case p.layout.onV2(Freezer):
		return write(p.folder(Freezer), "cgroup.freeze", 0)
	case p.layout.Enforces(Freezer):
		return write(p.folder(Freezer), "freezer.state", "THAWED")
	}
	for _, pid := range p.Members() {
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	return nil
}

// Kill sends SIGKILL to every member. A frozen run never runs again. Whether it
// worked shows in Gone.
func (p *processes) Kill() {
	switch {
	case p.layout.onV2(Freezer) && write(p.folder(Freezer), "cgroup.kill", 1) == nil:
	case p.layout.Enforces(Freezer):
		// What is frozen cannot fork, and on v1 it does not die until it is thawed.
		_ = p.Freeze()
		p.signal(unix.SIGKILL)
		_ = p.Thaw()
	default:
		p.signal(unix.SIGKILL)
	}
}

// KillSession kills the members that are in the session which a process leads.
func (p *processes) KillSession(leader int) {
	p.signalIf(unix.SIGKILL, func(pid int) bool {
		session, _ := unix.Getsid(pid)
		return session == leader
	})
}

func (p *processes) removeGroups() error {
	var errs []error
	for _, parent := range p.layout.hierarchies() {
		errs = append(errs, removeGroup(filepath.Join(parent, p.name)))
	}
	return errors.Join(errs...)
}

// SignalShell signals a run whose main process was started as sh -c, with these
// arguments. A shell passes no signal on, and dies of one that it has no trap
// for, which would end the run at once. So its children get the signal, and the
// shell only if it has a trap or no child, or has replaced itself by a program.
// The children are looked for among candidates.
func SignalShell(shell int, argv []string, signal unix.Signal, candidates func() []int) {
	var targets []int
	if read(procFolder(shell), "cmdline") == strings.Join(argv, "\x00")+"\x00" {
		targets = slices.DeleteFunc(candidates(), func(pid int) bool {
			return numberField(read(procFolder(pid), "status"), "PPid:") != int64(shell) || !alive(pid)
		})
	}
	caught, _ := strconv.ParseUint(field(read(procFolder(shell), "status"), "SigCgt:"), 16, 64)
	// Shells catch SIGINT of their own accord, only to die of it.
	if trapped := caught&(1<<(signal-1)) != 0 && signal != unix.SIGINT; trapped || len(targets) == 0 {
		targets = slices.Insert(targets, 0, shell)
	}
	for _, pid := range targets {
		_ = unix.Kill(pid, signal)
	}
}

func alive(pid int) bool {
	status := read(procFolder(pid), "status")
	// A process shows as a zombie once its first thread has ended.
	return status != "" && (field(status, "State:") != "Z" || numberField(status, "Threads:") > 1)
}
