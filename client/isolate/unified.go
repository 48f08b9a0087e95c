package isolate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/nodeenv/probe"
)

// keeperLeaf is where Muster's own processes go on v2, in which a group that
// hands controllers down may hold no process itself.
const keeperLeaf = "keeper"

// buildV2 makes the v2 parent, and says why each controller that does not work
// there does not. Freezing, counting CPU time and filtering devices are part of
// every v2 group, so they work even where nothing is delegated.
func buildV2(parent string, agent int) map[Controller]error {
	failures := map[Controller]error{}
	err := os.Mkdir(parent, 0o755)
	if err == nil {
		err = probeClone(parent)
	}
	if err != nil {
		for _, c := range controllers {
			failures[c] = err
		}
		return failures
	}
	failures[Devices] = filterDevices(parent, nil)

	own := filepath.Dir(parent)
	available := strings.Fields(read(own, "cgroup.controllers"))
	var crowded error
	if len(available) > 0 {
		crowded = vacate(parent, agent)
	}
	for _, c := range []Controller{CPUSet, Memory, PIDs, CPU} {
		switch {
		case !slices.Contains(available, string(c)):
			failures[c] = fmt.Errorf("the controller is not delegated to the cgroup %s", own)
		case crowded != nil:
			failures[c] = crowded
		default:
			if failures[c] = write(own, "cgroup.subtree_control", "+"+c); failures[c] == nil {
				failures[c] = write(parent, "cgroup.subtree_control", "+"+c)
			}
		}
	}
	return failures
}

// probeClone checks that a process can be born in a group, which takes Linux 5.7
// and the right to move processes there.
func probeClone(group string) error {
	fd, err := openGroup(group)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// A child that fails to find the empty path has been born.
	_, err = syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: fd}})
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fmt.Errorf("starting a process in %s: %w", group, err)
}

func openGroup(group string) (int, error) {
	fd, err := unix.Open(group, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("opening %s: %w", group, err)
	}
	return fd, nil
}

// vacate empties the group above parent, if only Muster is in it.
func vacate(parent string, agent int) error {
	own := filepath.Dir(parent)
	if read(own, "cgroup.type") == "" {
		return nil // the machine's root group is exempt
	}
	ours := []string{fmt.Sprint(os.Getpid()), fmt.Sprint(agent)}
	members := strings.Fields(read(own, "cgroup.procs"))
	foreign := func(pid string) bool { return !slices.Contains(ours, pid) && !isProbeOf(pid, agent) }
	if slices.ContainsFunc(members, foreign) {
		return fmt.Errorf("the cgroup %s holds other programs too: start muster in a cgroup of its own", own)
	}
	leaf := filepath.Join(parent, keeperLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil {
		return err
	}
	return move(members, leaf)
}

// isProbeOf reports whether a process is one in which the agent watches a GPU driver.
func isProbeOf(pid string, agent int) bool {
	process := filepath.Join("/proc", pid)
	return strings.HasPrefix(read(process, "cmdline"), probe.ChildName+"\x00") &&
		strings.Contains(read(process, "status"), fmt.Sprintf("\nPPid:\t%d\n", agent))
}

// leaveLeaf undoes vacate. If it fails, so does the removal of parent.
func leaveLeaf(parent string) {
	leaf := filepath.Join(parent, keeperLeaf)
	if unix.Access(leaf, unix.F_OK) != nil {
		return
	}
	own := filepath.Dir(parent)
	for _, group := range []string{parent, own} {
		for c := range strings.FieldsSeq(read(group, "cgroup.subtree_control")) {
			_ = write(group, "cgroup.subtree_control", "-"+c)
		}
	}
	_ = move(strings.Fields(read(leaf, "cgroup.procs")), own)
}

func move(pids []string, group string) error {
	var errs []error
	for _, pid := range pids {
		errs = append(errs, write(group, "cgroup.procs", pid))
	}
	return errors.Join(errs...)
}
