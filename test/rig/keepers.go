package rig

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/structs"
)

// endKeepers ends the keepers whose folders are beneath dir. A keeper outlives its
// client, and at SIGTERM it stops its tasks and removes their cgroups.
func endKeepers(dir string) error {
	deadline := time.Now().Add(structs.DefaultGrace.Std() + stopPatience)
	for ; ; time.Sleep(20 * time.Millisecond) {
		pids, err := keepers(dir)
		if err != nil || len(pids) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the keepers %v in %s do not end at SIGTERM", pids, dir)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGTERM) // an idle one may have gone by itself
		}
	}
}

func keepers(dir string) ([]int, error) {
	processes, err := procfs.AllProcs()
	var pids []int
	for _, process := range processes {
		argv, _ := process.CmdLine() // empty once it has ended
		if len(argv) > 2 && argv[1] == "keeper" && strings.HasPrefix(argv[2], dir+"/") {
			pids = append(pids, process.PID)
		}
	}
	return pids, err
}
