package rig

import (
	"syscall"

	"github.com/prometheus/procfs"
)

// Crash kills a client with its keeper and their tasks, as a loss of power would. Their
// cgroups stay until the client is started again.
func (c *Cluster) Crash(client *Process) error {
	doomed, err := keepers(c.DataDir(client.Name))
	if err != nil {
		return err
	}
	client.Kill()
	// All are stopped before any is killed, so that none outlives another to tell of it.
	for i := 0; i < len(doomed) && err == nil; i++ {
		_ = syscall.Kill(doomed[i], syscall.SIGSTOP) // it may have just ended
		var processes procfs.Procs
		processes, err = procfs.AllProcs()
		for _, process := range processes {
			if stat, err := process.Stat(); err == nil && stat.PPID == doomed[i] {
				doomed = append(doomed, process.PID)
			}
		}
	}
	for _, pid := range doomed {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return err
}
