package e2e

import (
	"fmt"
	"testing"

	"github.com/muster/muster/structs/view"
)

func TestDrainResumeAndRemove(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	clients := c.addTwoNodes(t)
	u := c.admin(t)
	job := u.submitTicker()
	node := u.awaitRunning(job, 1)[0].Node
	u.awaitTick()

	// With no deadline, running work stays.
	u.muster("node", "drain", node)
	u.awaitNode(node, view.NodeDraining)
	u.awaitTick()
	u.expectStory(job, "job running", "main.0#1 running")

	// With one, it moves, though it has no retries.
	u.muster("node", "drain", node, "--deadline", "1s")
	u.awaitPID("pid.2")
	u.awaitTick()
	u.awaitNode(node, view.NodeDrained)
	if moved := u.awaitRunning(job, 1)[0]; moved.Node == node {
		t.Errorf("the second attempt is on the drained node, %s", node)
	}

	bound := u.submitFile(fmt.Sprintf(`
		job "bound" {
		  task "main" {
		    command = ["true"]
		    require = { host = %q }
		  }
		}`, node))
	expectText(t, "the reason to wait", u.expectStory(bound, "job pending").Waiting, "drain")
	u.muster("node", "resume", node)
	u.muster("wait", bound)

	u.muster("node", "drain", node)
	u.awaitNode(node, view.NodeDrained)
	check(t, clients[node].Stop())
	u.muster("node", "remove", node)
	if nodes := read[[]view.Node](u, "nodes"); len(nodes) != 1 || nodes[0].Name == node {
		t.Errorf("after the removal of %s, the nodes are %+v", node, nodes)
	}

	u.remove("hold")
	u.muster("wait", job)
	s := u.expectStory(job, "job succeeded", "main.0#1 preempted drained", "main.0#2 succeeded exit 0")
	if s.Allocations[0].Node != node {
		t.Errorf("the first attempt ran on %s, and status now says %q", node, s.Allocations[0].Node)
	}
	u.expectAttemptsInTurn("1", "2")
	u.muster("cluster", "check")
}
