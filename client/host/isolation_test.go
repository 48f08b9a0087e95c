package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func exclusive(cpus structs.CPUSet) func(*agent.Launch) {
	return func(l *agent.Launch) { l.Grant.CPUs, l.Grant.Share = cpus, 0 }
}

func memory(limit structs.Bytes) func(*agent.Launch) {
	return func(l *agent.Launch) { l.Grant.Memory[0].Bytes = limit }
}

func (n *node) kill(key agent.Key) {
	n.Do(agent.Orders{Kill: []agent.Stop{{Key: key, Reason: structs.ReasonCancelled}}})
	n.end(key)
}

func TestSharesKeepOffExclusiveCPUs(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	all := n.Profile().Hardware.CPUs
	if all.Len() < 2 {
		testenv.Missing(t, "it needs two CPUs")
	}
	last := structs.NewCPUSet(slices.Max(slices.Collect(all.All())))
	rest := all.Minus(last)
	share := n.pids(n.start(`sleep 600 & echo $$ $!; wait`))
	wantShareOn := func(when string, cpus structs.CPUSet) {
		t.Helper()
		for _, pid := range share {
			if got := status(pid, "Cpus_allowed_list"); got != cpus.String() {
				t.Errorf("%s, the share is on CPUs %s, want %v", when, got, cpus)
			}
		}
	}
	wantShareOn("at first", all)

	got := n.output(fmt.Sprintf(`grep -h Cpus_allowed_list /proc/self/status /proc/%d/status | cut -f2`, share[0]), exclusive(last))
	if want := fmt.Sprintf("%v\n%v", last, rest); got != want {
		t.Errorf("an exclusive run saw itself and the share on %q, want %q", got, want)
	}
	wantShareOn("after the exclusive run", all)

	// No server would do this, unless the offer had shrunk.
	n.pids(n.start(`echo $$; sleep 600`, exclusive(last)))
	n.pids(n.start(`echo $$; sleep 600`, exclusive(rest)))
	wantShareOn("with an empty pool", rest)
}

func TestOverItsMemoryEndsTheWholeTask(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	neighbour := n.start(`echo $$; ` + until("go"))
	n.pids(neighbour)
	key := n.start(self(t)+` hog 128 & sleep 600`, memory(48*structs.MiB))
	n.wantEnd(key, structs.ReasonOutOfMemory, 137, "48MiB", "peak", "--memory")
	n.touch("go")
	n.wantEnd(neighbour, structs.ReasonExit, 0)
}

func TestPageCacheIsNotUse(t *testing.T) {
	t.Parallel()
	var disk unix.Statfs_t
	if unix.Statfs("/var/tmp", &disk) != nil || disk.Type == unix.TMPFS_MAGIC {
		testenv.Missing(t, "it needs /var/tmp on a disk")
	}
	n := newNode(t)
	data, err := os.CreateTemp("/var/tmp", "muster-test-")
	must(t, err)
	defer data.Close()
	defer os.Remove(data.Name())
	key := n.start(`dd if=/dev/zero bs=1M count=48 conv=fsync of=`+data.Name(), memory(128*structs.MiB))
	if peak := n.wantEnd(key, structs.ReasonExit, 0).Usage.MemoryPeak; peak > 24*structs.MiB {
		t.Errorf("writing a file counted as %v of memory", peak.Rounded())
	}
}

func TestAShortageAboveTheTaskIsTheNodesFault(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.need(isolate.Memory)
	layout := n.layout()
	parent, files := layout.Parents[isolate.Memory], []string{"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"}
	if parent == layout.Unified {
		files = []string{"memory.max", "memory.swap.max"}
	}
	must(t, os.WriteFile(filepath.Join(parent, files[0]), []byte("64M"), 0))
	_ = os.WriteFile(filepath.Join(parent, files[1]), []byte("64M"), 0) // not every kernel counts swap
	n.wantEnd(n.start("", command(self(t), "hog", "200")), structs.ReasonNodeFault, 137, "the node ran out of memory")
}

func TestLimitsOnProcessesAndCPUWeight(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.need(isolate.PIDs)
	n.need(isolate.CPU)
	layout := n.layout()
	weight, want := "cpu.shares", "4096\n256"
	if layout.Parents[isolate.CPU] == layout.Unified {
		weight, want = "cpu.weight", "4096\n25"
	}
	n.pids(n.start(`echo $$; exec sleep 600`, func(l *agent.Launch) { l.Grant.Share = 250 }))
	got := n.output(fmt.Sprintf("cat %s/7-1/pids.max %s/7-1/%s", layout.Parents[isolate.PIDs], layout.Parents[isolate.CPU], weight))
	if got != want {
		t.Errorf("a quarter of a CPU has the limit and weight %q, want %q", got, want)
	}
}

// withGPUs lets harmless devices stand in for two GPUs, whose minor numbers are
// not in their order, and for the device that they share.
func withGPUs(n *node) {
	full, zero := nodeenv.DeviceFile{Path: "/dev/full", Major: 1, Minor: 7}, nodeenv.DeviceFile{Path: "/dev/zero", Major: 1, Minor: 5}
	shared := []nodeenv.DeviceFile{{Path: "/dev/random", Major: 1, Minor: 8}}
	n.found.Hardware.GPUs = []structs.GPU{
		{ID: "GPU-a", Vendor: structs.NVIDIA, NUMA: structs.NoNUMA}, {ID: "GPU-b", Vendor: structs.NVIDIA, NUMA: structs.NoNUMA},
	}
	n.found.Access = map[structs.GPUID]nodeenv.Access{
		"GPU-a": {Files: []nodeenv.DeviceFile{full}, Shared: shared, UUID: "GPU-a"},
		"GPU-b": {Files: []nodeenv.DeviceFile{zero}, Shared: shared, UUID: "GPU-b", Ordinal: 1},
	}
	n.found.GPUFiles = []nodeenv.DeviceFile{shared[0], full, zero}
}

func TestOnlyGrantedGPUsOpen(t *testing.T) {
	t.Parallel()
	n := newNode(t, withGPUs)
	n.need(isolate.Devices)
	const script = `for d in full zero random null; do (: </dev/$d) 2>/dev/null && printf '%s ' $d; done; echo "[$CUDA_VISIBLE_DEVICES]"`
	for want, gpus := range map[string][]structs.GPUShare{
		"null []":                     nil,
		"zero random null [0]":        {{ID: "GPU-b", Share: 500}},
		"full zero random null [0,1]": {{ID: "GPU-b", Share: 1000}, {ID: "GPU-a", Share: 1000}},
	} {
		if got := n.output(script, func(l *agent.Launch) { l.Grant.GPUs = gpus }); got != want {
			t.Errorf("a task with %v opened %q, want %q", gpus, got, want)
		}
	}
}

func TestATaskInheritsNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	if got := n.output(`exec grep -E '^(Cap(Inh|Prm|Eff|Amb)|Sig(Blk|Ign))' /proc/self/status`); strings.Count(got, "\t0000000000000000") != 6 {
		t.Errorf("it has capabilities, or signals that are blocked or ignored:\n%s", got)
	}
	if got := n.output(`ls /proc/$$/fd; readlink /proc/$$/fd/0; true`); got != "0\n1\n2\n/dev/null" {
		t.Errorf("its files are %q", got)
	}
	if got := strings.Fields(n.output(`echo $$ $(cut -d' ' -f6 /proc/$$/stat)`)); got[0] != got[1] {
		t.Errorf("process %s is in the session %s", got[0], got[1])
	}
}

func TestATaskRunsAsItsAccount(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	nobody := func(l *agent.Launch) { l.Job.Account = "nobody" }
	const ids = `id -u $who; id -g $who; id -G $who | tr ' ' '\n' | sort`
	want, err := exec.CommandContext(t.Context(), "sh", "-c", "who=nobody; "+ids).Output()
	must(t, err)
	for _, mode := range []os.FileMode{0o711, 0o700} {
		n := newNode(t, func(n *node) { n.config.Ephemeral = true })
		must(t, os.Chmod(filepath.Dir(n.config.DataDir), mode))
		if got := n.output(`set -e; touch $MUSTER_SCRATCH/mine; exec >/dev/stdout; `+ids, nobody); got+"\n" != string(want) {
			t.Errorf("it ran as %q, want %q", got, want)
		}
		if got := n.output(fmt.Sprintf(`cd %s && for f in . runs.db logs keeper tasks tasks/scratch; do [ -r $f ] && echo $f; done; true`, n.config.DataDir), nobody); got != "" {
			t.Errorf("it can read %q in the data directory", got)
		}

		closed := filepath.Join(n.work, "closed")
		must(t, os.Mkdir(closed, 0o700))
		must(t, os.WriteFile(filepath.Join(closed, "tool"), []byte("#!/bin/sh\n"), 0o755))
		n.wantEnd(n.start("", nobody, command(closed+"/tool")), structs.ReasonStartFailed, 127)
		n.wantEnd(n.start("true", nobody, func(l *agent.Launch) { l.TaskSpec().Workdir = "closed" }), structs.ReasonStartFailed, noCode, "permission denied")
	}
}

func TestTheNodeSaysWhatItCannotEnforce(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	probed, err := Probe(t.Context())
	must(t, err)
	if len(probed) != len(n.Profile().Unenforced) || (n.Profile().Owner != "") != (os.Geteuid() != 0) || n.enforces("accounts") != (os.Geteuid() == 0) {
		t.Errorf("the probe found %v, and the profile is %+v", probed, n.Profile())
	}
	// A test run says what it expects, so that no stand-in passes for the real thing.
	if want, stated := os.LookupEnv("MUSTER_TEST_UNENFORCED"); stated {
		var got []string
		for _, lack := range n.Profile().Unenforced {
			got = append(got, lack.What)
		}
		if strings.Join(got, ",") != want {
			t.Errorf("it cannot enforce %v, want just %q", n.Profile().Unenforced, want)
		}
	}
}

// TestWithoutRoot runs all the others again, with stand-ins for cgroups.
func TestWithoutRoot(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	program, err := os.ReadFile(self(t))
	must(t, err)
	copied := filepath.Join(openFolder(t, 0o755), "host.test")
	// A child that was forked while the copy is open would keep it from running.
	syscall.ForkLock.RLock()
	err = os.WriteFile(copied, program, 0o755)
	syscall.ForkLock.RUnlock()
	must(t, err)

	tests := exec.CommandContext(t.Context(), copied, "-test.v")
	tests.Dir, tests.Env = "/", []string{"PATH=/usr/bin:/bin", "MUSTER_TEST_UNENFORCED=cpuset,memory,devices,pids,freezer,accounts"}
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := tests.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: TestDaemonsEndWithTheirTask") {
		t.Fatalf("%v\n%s", err, output)
	}
}
