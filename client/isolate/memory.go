package isolate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// limitMemory allows no swap: a task that is over should fail, not crawl.
func (g *Group) limitMemory(alarm func()) error {
	folder, limit := g.folder(Memory), int64(g.limits.Memory)
	switch {
	case !g.tree.Enforces(Memory):
		return nil
	case g.tree.onV2(Memory):
		return errors.Join(
			write(folder, "memory.max", limit),
			writeIfPresent(folder, "memory.swap.max", 0),
			write(folder, "memory.oom.group", 1))
	}
	if err := write(folder, "memory.limit_in_bytes", limit); err != nil {
		return err
	}
	err := write(folder, "memory.memsw.limit_in_bytes", limit)
	if errors.Is(err, os.ErrNotExist) {
		err = write(folder, "memory.swappiness", 0)
	}
	if err != nil {
		return err
	}
	// v1 kills one process, and leaves the rest of the task to us.
	g.outerOOMs = g.tree.outerOOMs.count()
	g.ooms, err = countOOMs(folder, alarm)
	return err
}

// OOM says whether a run has run out of memory, and whose.
type OOM uint8

// The cases.
const (
	NoOOM     OOM = iota
	OwnOOM        // it went over its limit
	OthersOOM     // the kernel killed some of it because the node had no more
)

// OOM looks for a shortage of memory. With no memory controller, it goes by the
// last [Group.Usage].
func (g *Group) OOM() OOM {
	var killed, atLimit bool
	switch {
	case g.tree.onV2(Memory):
		events := read(g.folder(Memory), "memory.events")
		killed = numberField(events, "oom_kill") > 0
		atLimit = killed && numberField(events, "oom") > 0
	case g.tree.Enforces(Memory):
		killed = numberField(read(g.folder(Memory), "memory.oom_control"), "oom_kill") > 0
		// A shortage is announced to the group that has it, and then to all below.
		atLimit = g.ooms.count() > g.tree.outerOOMs.count()-g.outerOOMs
	default:
		atLimit = g.usage.Memory > g.limits.Memory
	}
	switch {
	case atLimit:
		return OwnOOM
	case killed:
		return OthersOOM
	}
	return NoOOM
}

// oomCounter counts the shortages that are announced to a v1 group.
type oomCounter struct {
	events *os.File
	fd     int

	mu    sync.Mutex
	total uint64
}

func countOOMs(group string, alarm func()) (*oomCounter, error) {
	control, err := unix.Open(filepath.Join(group, "memory.oom_control"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening memory.oom_control in %s: %w", group, err)
	}
	defer unix.Close(control)
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	c := &oomCounter{events: os.NewFile(uintptr(fd), "oom events"), fd: fd}
	raw, err := c.events.SyscallConn()
	if err == nil {
		err = write(group, "cgroup.event_control", fmt.Sprint(fd, control))
	}
	if err != nil {
		c.close()
		return nil, err
	}
	if alarm != nil {
		// The function runs whenever the file is readable, until that is closed.
		go raw.Read(func(uintptr) bool { //nolint:errcheck // it always ends in "file closed"
			if c.count() > 0 {
				alarm()
			}
			return false
		})
	}
	return c, nil
}

func (c *oomCounter) count() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	var added [8]byte
	if _, err := unix.Read(c.fd, added[:]); err == nil {
		c.total += binary.NativeEndian.Uint64(added[:])
	}
	return c.total
}

func (c *oomCounter) close() {
	if c != nil {
		_ = c.events.Close()
	}
}
