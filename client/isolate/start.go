package isolate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Account is who a task runs as.
type Account struct {
	UID, GID uint32
	Groups   []uint32
}

// Program is what a task runs.
type Program struct {
	Path    string
	Argv    []string
	Env     []string
	Dir     string
	Account Account
	// LockMemory lifts the limit on locked memory, which RDMA needs. What is locked
	// still counts toward the group's memory.
	LockMemory bool
}

// ExecError is a failure to fork, or of the child before it became the program.
type ExecError struct{ Errno syscall.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }

// Start starts the run's main process, in a session of its own, with files as
// its first descriptors. It is confined before its first instruction, and has
// left the keeper's account before it touches its folder or its program.
//
// On v2 it is born in its group. On v1 a child is born in the groups of the
// thread that forks it, so a spare thread visits them. That costs the keeper
// nothing: memory is charged, and OOM victims are chosen, by a process's first
// thread. The group must not be frozen meanwhile.
func (g *Group) Start(program *Program, files []uintptr) (pid int, err error) {
	g.session, err = g.Join(program, files, false)
	return g.session, err
}

// Join starts a process in the group as [Group.Start] does, beside any that are there.
// With terminal, its first descriptor becomes its controlling terminal.
func (g *Group) Join(program *Program, files []uintptr, terminal bool) (pid int, err error) {
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	if account := program.Account; int(account.UID) != os.Geteuid() {
		attributes.Credential = &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: account.Groups}
	}
	if g.tree.Unified != "" {
		if attributes.CgroupFD, err = openGroup(filepath.Join(g.tree.Unified, g.name)); err != nil {
			return 0, err
		}
		attributes.UseCgroupFD = true
		defer unix.Close(attributes.CgroupFD)
	}
	if !g.tree.Enforces(Freezer) {
		defer wearMark(g.mark)()
	}
	if program.LockMemory {
		defer liftLockLimit()()
	}
	err = onSpareThread(func() error {
		defer g.leaveV1()
		if err := errors.Join(g.enterV1(), g.pinThread(), withholdCapabilities(program.Account)); err != nil {
			return err
		}
		var err error
		pid, err = syscall.ForkExec(program.Path, program.Argv, &syscall.ProcAttr{Dir: program.Dir, Env: program.Env, Files: files, Sys: attributes})
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return ExecError{errno}
		}
		return err
	})
	g.census.forget()
	return pid, err
}

// wearMark gives this process a run's mark, for a child to inherit. Where that
// is refused, the run is known by its session alone.
func wearMark(mark uint64) (takeOff func()) {
	var limit unix.Rlimit
	if unix.Getrlimit(markLimit, &limit) != nil || unix.Setrlimit(markLimit, &unix.Rlimit{Cur: mark, Max: limit.Max}) != nil {
		return func() {}
	}
	return func() { _ = unix.Setrlimit(markLimit, &limit) }
}

// liftLockLimit raises this process's limit on locked memory, for a child to inherit.
// Without CAP_SYS_RESOURCE, it goes only as far as the hard limit.
func liftLockLimit() (restore func()) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return func() {}
	}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}) != nil {
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit.Max, Max: limit.Max})
	}
	return func() { _ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) }
}

// thisThread, as a thread's id, also spares the kernel a machine-wide lock.
const thisThread = 0

func (g *Group) enterV1() error {
	for _, folder := range g.folders {
		if filepath.Dir(folder) != g.tree.Unified {
			if err := write(folder, "tasks", thisThread); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Group) leaveV1() {
	for _, folder := range g.folders {
		if parent := filepath.Dir(folder); parent != g.tree.Unified {
			_ = write(parent, "tasks", thisThread) // failing that, it leaves as it ends
		}
	}
}

// pinThread stands in for a cpuset. A memory policy cannot be widened later, so
// it is a preference and not a bond.
func (g *Group) pinThread() error {
	if g.tree.Enforces(CPUSet) {
		return nil
	}
	if g.mems.Len() == 1 && g.mems != g.tree.mems {
		const preferred, maxNodes = 1, 1024
		var mask [maxNodes / 64]uint64
		for node := range g.mems.All() {
			mask[node/64] |= 1 << (node % 64)
		}
		// Containers often forbid this call, and the default is the CPU's own node.
		_, _, _ = unix.Syscall(unix.SYS_SET_MEMPOLICY, preferred, uintptr(unsafe.Pointer(&mask)), maxNodes+1)
	}
	if err := setAffinity(thisThread, g.cpus); err != nil {
		return fmt.Errorf("pinning to CPUs %v: %w", g.cpus, err)
	}
	return nil
}

// withholdCapabilities sees to it that a program which this thread starts has
// none. Root's would regain all of the bounding set, so for root that goes too.
func withholdCapabilities(account Account) error {
	for capability := uintptr(0); account.UID == 0; capability++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if err != nil {
			break // past the last that this kernel knows
		}
		if held == 1 {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
				return fmt.Errorf("dropping capabilities: %w", err)
			}
		}
	}
	return changeCapabilities(func(sets *unix.CapUserData) { sets.Inheritable = 0 })
}

func changeCapabilities(change func(*unix.CapUserData)) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	change(&sets[0])
	change(&sets[1])
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}

// As calls look with the account's rights to files, and no more.
func (a Account) As(look func() error) error {
	if os.Geteuid() != 0 {
		return look()
	}
	return onSpareThread(func() error {
		if a.UID != 0 {
			groups := make([]int, len(a.Groups))
			for i, group := range a.Groups {
				groups[i] = int(group)
			}
			// Unlike those of package syscall, these change only the calling thread.
			if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(a.GID)), unix.Setfsuid(int(a.UID))); err != nil {
				return fmt.Errorf("taking on uid %d: %w", a.UID, err)
			}
		}
		if err := changeCapabilities(func(sets *unix.CapUserData) { sets.Effective = 0 }); err != nil {
			return err
		}
		return look()
	})
}

// onSpareThread calls work on a thread that ends with it, so that work can
// change the thread for good. It is never the process's first thread.
func onSpareThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- work()
			return
		}
		defer runtime.UnlockOSThread()
		result <- onSpareThread(work)
	}()
	return <-result
}
