package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

func TestGangsHaveTheirOwnPortsAndOutput(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, "--storage", t.TempDir())
	c.addNode(t, "n1", "--advertise", "127.0.0.1")
	u := c.admin(t)
	var ports []string
	for range 2 {
		job := u.submit("--framework", "pytorch", "--", "sh", "-c", `echo $MASTER_ADDR $MASTER_PORT >"$MUSTER_OUTPUT/master"; exec sleep 600`)
		output := u.status(job).Output
		expectText(t, "status", u.muster("status", job), output)
		testenv.Eventually(t, "the job has written to "+output, func() bool {
			text, _ := os.ReadFile(filepath.Join(output, "master"))
			port, written := strings.CutPrefix(string(text), "127.0.0.1 ")
			if written {
				ports = append(ports, port)
			}
			return written
		})
	}
	if ports[0] == ports[1] {
		t.Errorf("two jobs share the port %s", ports[0])
	}
}

func TestRanksOfOneInstanceEndTogether(t *testing.T) {
	t.Parallel()
	if drivers, _ := filepath.Glob("/etc/OpenCL/vendors/pocl*.icd"); len(drivers) == 0 {
		testenv.Missing(t, "it needs PoCL (Debian's pocl-opencl-icd)")
	}
	c := startCluster(t, 1)
	client := c.addNode(t, "n1", "--opencl-cpu")
	check(t, client.Stop())
	client.Env = append(client.Env, "POCL_DEVICES=pthread pthread")
	check(t, client.Start())
	u := c.admin(t)
	testenv.Eventually(t, "the node has two devices", func() bool { return len(u.node("n1").GPUs) >= 2 })
	expectText(t, "the refusal", u.expect(exitMuster, small("--", "ls", "${MUSTER_OUTPUT}")...).stderr, "no storage", "--storage")

	// Each rank has a child, as a data loader is, which must outlast the signal.
	u.write("rank.sh", `
		sleep 600 & loader=$!
		trap 'sleep 0.1; kill -0 $loader && grep -q "^State:.[^Z]" /proc/$loader/status && echo saved-$RANK-of-$WORLD_SIZE >>events; exit 0' USR1
		echo $$ >ready-$RANK
		until [ -e fail-$RANK ]; do sleep 0.02; done
		exit 7`)
	start := func(command string) string {
		job := u.submitFile(fmt.Sprintf(`
			job "ranks" {
			  framework = "pytorch"
			  task "main" {
			    command = %s
			    gpus    = 2
			    cpus    = 0.2
			    memory  = "256MiB"
			    launch  = "gpu"
			    signal  = "USR1"
			    grace   = "10m"
			  }
			}`, command))
		for _, ready := range []string{"ready-0", "ready-1"} {
			u.awaitPID(ready)
			u.remove(ready)
		}
		return job
	}
	expectEvents := func(want ...string) {
		t.Helper()
		if got := slices.Sorted(slices.Values(u.words("events"))); !slices.Equal(got, want) {
			t.Errorf("the ranks did %q, want %q", got, want)
		}
		u.remove("events")
	}

	job := start(`"sh rank.sh; true"`)
	u.muster("stop", job)
	testenv.Eventually(t, "the job has ended", func() bool { return u.status(job).State.Final() })
	expectEvents("saved-0-of-2", "saved-1-of-2")

	job = start(`["sh", "rank.sh"]`)
	u.write("fail-1", "")
	u.expect(7, "wait", job)
	expectEvents("saved-0-of-2")
	expectText(t, "the log", u.expect(0, "logs", job).stderr, "local rank 1 failed with exit code 7")
}
