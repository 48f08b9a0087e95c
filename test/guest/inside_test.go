//go:build guest

package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// sh returns what a script prints. The script must succeed.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = "/tmp", &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// where prints its CPUs, its NUMA nodes, and the pages of a large buffer.
const where = `grep _allowed_list /proc/self/status | cut -f2
	awk 'BEGIN { s = "x"; for (i = 0; i < 22; i++) s = s s; while ((getline line < "/proc/self/numa_maps") > 0) print line }' |
	grep -E ' anon=[0-9]{4,} '`

func wantPlace(t *testing.T, printed, cpus string, numa int) {
	t.Helper()
	if !strings.HasPrefix(printed, fmt.Sprintf("%s\n%d\n", cpus, numa)) {
		t.Errorf("a task on CPUs %s of NUMA node %d printed:\n%s", cpus, numa, printed)
	}
	for _, pages := range regexp.MustCompile(`N\d+=`).FindAllString(printed, -1) {
		if pages != fmt.Sprintf("N%d=", numa) {
			t.Errorf("a task on NUMA node %d has pages on another:\n%s", numa, printed)
		}
	}
}

func TestInsideJobsRunWhereStatusSays(t *testing.T) {
	data := t.TempDir()
	t.Setenv("MUSTER_CONFIG", filepath.Join(data, "admin.json"))
	dev := exec.CommandContext(t.Context(), "muster", "dev", "--data-dir", data)
	dev.Stderr = os.Stderr
	must(t, dev.Start())
	defer func() {
		must(t, dev.Process.Signal(unix.SIGTERM))
		must(t, dev.Wait())
		testenv.Eventually(t, "the keeper goes, with its cgroups", func() bool {
			return sh(t, `pidof muster-keeper || find /sys/fs/cgroup -name 'muster-*'`) == ""
		})
	}()
	testenv.Eventually(t, "the node is ready", func() bool { return strings.Contains(sh(t, "muster nodes || true"), "ready") })

	// Each takes a whole socket, and holds it until both have started.
	const both = `touch /tmp/on-$MUSTER_JOB_ID; until [ -e /tmp/on-1 -a -e /tmp/on-2 ]; do sleep 0.1; done; `
	sh(t, `for job in 1 2; do muster run --detach --cpus 4 --memory 64MiB -- sh -c "$1"; done`, both+where)
	used := map[int]bool{}
	for _, job := range []string{"1", "2"} {
		var status struct{ Allocations []view.Allocation }
		must(t, json.Unmarshal([]byte(sh(t, `muster wait $1 >&2; muster status --json $1`, job)), &status))
		alloc := status.Allocations[0]
		if len(alloc.NUMA) != 1 || alloc.CPUs.String() != []string{"0-3", "4-7"}[alloc.NUMA[0]] {
			t.Fatalf("job %s got CPUs %v and the NUMA nodes %v", job, alloc.CPUs, alloc.NUMA)
		}
		used[int(alloc.NUMA[0])] = true
		wantPlace(t, sh(t, `muster logs $1`, job), alloc.CPUs.String(), int(alloc.NUMA[0]))
	}
	if len(used) != 2 {
		t.Errorf("the jobs used the NUMA nodes %v", used)
	}
}

// fakeGPU makes the driver's files say that one of the guest's PCI devices is a GPU
// on NUMA node 1. Its device file has no driver: a task that may open it gets
// ENXIO, and one that may not, EPERM.
func fakeGPU(t *testing.T) {
	const address = "0000:00:1f.3"
	sh(t, `mount -t tmpfs tmpfs /proc/driver
		mkdir -p /proc/driver/nvidia/gpus/$1
		printf '%s\n' 'Model: Test GPU' 'GPU UUID: GPU-00000000-0000-0000-0000-000000000001' 'Device Minor: 3' >/proc/driver/nvidia/gpus/$1/information
		echo 1 >/sys/bus/pci/devices/$1/numa_node
		mknod -m 666 /dev/nvidiactl c 195 255
		mknod -m 666 /dev/nvidia3 c 195 3`, address)
	t.Cleanup(func() { must(t, unix.Unmount("/proc/driver", 0)) })
}

func TestInsideAGPUDrawsItsTaskNearAndIsDeniedToOthers(t *testing.T) {
	fakeGPU(t)
	const open = `cat /dev/nvidia3 2>&1; echo "[$CUDA_VISIBLE_DEVICES]"`
	if got := sh(t, `muster run --local --memory 64MiB -- sh -c "$1"`, open); !strings.HasSuffix(got, "Operation not permitted\n[]") {
		t.Errorf("a task with no GPU printed:\n%s", got)
	}
	got := sh(t, `muster run --local --gpus 1 --cpus 2 --memory 64MiB -- sh -c "$1"`, where+"; "+open)
	if !strings.HasSuffix(got, "No such device or address\n[0]") {
		t.Errorf("the task with the GPU printed:\n%s", got)
	}
	// Two CPUs are the two threads of one core.
	cpus := "4-5"
	if strings.HasPrefix(got, "6") {
		cpus = "6-7"
	}
	wantPlace(t, got, cpus, 1)
}

// As under a service manager, or as the first process of a container.
func TestInsideAGroupOfItsOwnIsUsedAndRestored(t *testing.T) {
	const group = "/sys/fs/cgroup/service"
	must(t, os.Mkdir(group, 0o755))
	got := sh(t, `echo 0 >$1/cgroup.procs; exec muster run --local --memory 48MiB -- sh -c "$2"`,
		group, `cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max; cut -d/ -f2 /proc/self/cgroup`)
	if want := fmt.Sprint(48<<20, "\nservice"); got != want {
		t.Errorf("the task's limit and outer group are %q, want %q", got, want)
	}
	if left := sh(t, `cat $1/cgroup.subtree_control; find $1 -mindepth 1 -type d`, group); left != "" {
		t.Errorf("it left %q", left)
	}
}
