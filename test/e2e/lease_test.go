package e2e

import (
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

// lease is as short as a busy machine can be trusted to renew.
const lease = 5 * time.Second

// ticker notes its attempt's number for as long as it runs, so the file shows
// whether two attempts ever overlapped.
const ticker = `
echo $$ >pid.$MUSTER_ATTEMPT
while [ -e hold ]; do echo $MUSTER_ATTEMPT >>ticks; sleep 0.1; done`

func (u *user) submitTicker(flags ...string) string {
	u.t.Helper()
	u.write("hold", "")
	return u.submit(append(flags, "--", "sh", "-c", ticker)...)
}

func (u *user) awaitTick() {
	u.t.Helper()
	seen := len(u.words("ticks"))
	testenv.Eventually(u.t, "the task ticks", func() bool { return len(u.words("ticks")) > seen })
}

func (u *user) expectAttemptsInTurn(want ...string) {
	u.t.Helper()
	if got := slices.Compact(u.words("ticks")); !slices.Equal(got, want) {
		u.t.Errorf("the attempts ran in the order %v, not %v", got, want)
	}
}

func TestASilentNodesTaskNeverRunsTwiceAtOnce(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*rig.Process) (undo func() error){
		"its client hangs": func(client *rig.Process) func() error {
			client.Signal(syscall.SIGSTOP)
			return func() error { client.Signal(syscall.SIGCONT); return nil }
		},
		"its client dies": func(client *rig.Process) func() error {
			client.Kill()
			return client.Start
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 1, "--node-lease", lease.String())
			clients := c.addTwoNodes(t)
			u := c.admin(t)
			job := u.submitTicker()
			silent := u.awaitRunning(job, 1)[0].Node
			u.awaitTick()

			undo := fault(clients[silent])
			first := u.awaitPID("pid.1")
			u.awaitPID("pid.2")
			u.awaitTick()
			if state := u.node(silent).State; state != view.NodeDown {
				t.Errorf("the silent node is %s", state)
			}
			if !alive(first) {
				t.Error("the first attempt is gone, and should be only frozen")
			}

			check(t, undo())
			testenv.Eventually(t, "the first attempt is killed", func() bool { return !alive(first) })
			u.awaitNode(silent, view.NodeReady)
			u.remove("hold")
			u.muster("wait", job)
			s := u.expectStory(job, "job succeeded", "main.0#1 lost node_lost", "main.0#2 succeeded exit 0")
			if s.Allocations[1].Node == silent {
				t.Errorf("the second attempt is on the silent node, %s", silent)
			}
			u.expectAttemptsInTurn("1", "2")
			u.muster("cluster", "check")
		})
	}
}

func TestLosingEveryServerOnlyPausesWork(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--node-lease", lease.String())
	c.addNode(t, "n1")
	u := c.admin(t)
	job := u.submitTicker()
	u.awaitTick()
	// This one is acknowledged, and has no place to run until the first ends.
	cpus := u.node("n1").CPUs.Len()
	queued := u.submit("--cpus", strconv.Itoa(cpus), "--", "true")

	for _, server := range c.Servers {
		server.Kill()
	}
	ticks, since := 0, time.Now()
	testenv.Eventually(t, "the task has been still for two leases", func() bool {
		if now := len(u.words("ticks")); now != ticks {
			ticks, since = now, time.Now()
		}
		return time.Since(since) > 2*lease
	})

	for _, server := range c.Servers {
		check(t, server.Start())
	}
	check(t, c.AwaitServers(bounded(t)))
	u.awaitTick()
	u.remove("hold")
	u.muster("wait", queued)
	u.expectStory(job, "job succeeded", "main.0#1 succeeded exit 0")
	u.expectAttemptsInTurn("1")
	u.muster("cluster", "check")
}
