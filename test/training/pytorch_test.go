//go:build training

package training

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

func startPyTorchCluster(t *testing.T) *cluster {
	t.Helper()
	if err := findMissing("torch"); err != nil {
		testenv.Missing(t, err.Error())
	}
	return startCluster(t)
}

// example is the job of docs/examples/ddp, which trains until it is told to finish.
type example struct{ *cluster }

func startExample(t *testing.T, nodes int, file string) example {
	t.Helper()
	c := startPyTorchCluster(t)
	c.addNodes(nodes)
	c.dir = filepath.Join(testenv.Checkout(t), "docs", "examples", "ddp")
	c.muster("run", "--detach", "--var", "cpus=0.5", "--var", "steps=1000000000", file)
	return example{c}
}

func (e example) job() view.Job {
	e.t.Helper()
	job, err := e.API.Job(e.ctx, "ddp")
	check(e.t, err)
	return job
}

func (e example) allocations() (all []view.Allocation) {
	e.t.Helper()
	for alloc, err := range e.API.Allocations(e.ctx, "ddp") {
		check(e.t, err)
		all = append(all, alloc)
	}
	return all
}

// awaitLog waits until what the job's instances have printed matches a pattern.
func (e example) awaitLog(pattern string, flags ...string) {
	e.t.Helper()
	for wanted := regexp.MustCompile(pattern); ; time.Sleep(time.Second) {
		log, _ := e.try(append([]string{"logs", "ddp"}, flags...)...) // a node may be down
		if wanted.MatchString(log) {
			return
		}
		if job := e.job(); job.State.Final() {
			e.t.Fatalf("the job has %v (%s) without printing %q:\n%s", job.State, job.Message, pattern, log)
		}
		if deadline, _ := e.ctx.Deadline(); time.Until(deadline) < time.Minute {
			e.t.Fatalf("the job has not printed %q:\n%s", pattern, log)
		}
	}
}

// crash cuts the power of an instance's node, and returns what restores it.
func (e example) crash(index int) (reboot func()) {
	e.t.Helper()
	node := e.allocations()[index].Node
	client := e.Clients[slices.IndexFunc(e.Clients, func(p *rig.Process) bool { return p.Name == node })]
	check(e.t, e.Crash(client))
	reboot = func() {
		if !client.Running() {
			check(e.t, client.Start())
		}
	}
	// Only the client removes the cgroups that the crash left.
	e.t.Cleanup(func() {
		reboot()
		testenv.Eventually(e.t, node+" is back", func() bool {
			status, err := e.API.Node(e.ctx, node)
			return err == nil && status.State == view.NodeReady
		})
	})
	return reboot
}

func (e example) finish(story ...string) {
	e.t.Helper()
	check(e.t, os.WriteFile(filepath.Join(e.job().Output, "enough"), nil, 0o600))
	e.muster("wait", "ddp")
	var got []string
	for _, alloc := range e.allocations() {
		got = append(got, fmt.Sprintf("%d#%d %v", alloc.Index, alloc.Attempt, alloc.State))
		if alloc.State == structs.AllocLost && alloc.Reason != structs.ReasonNodeLost {
			e.t.Errorf("%s is put down to %v", got[len(got)-1], alloc.Reason)
		}
	}
	for _, line := range story {
		if !slices.Contains(got, line) {
			e.t.Errorf("the allocations are %q, and should include %q", got, line)
		}
	}
}

func TestGangResumesOnASpareNode(t *testing.T) {
	t.Parallel()
	e := startExample(t, 3, "job.hcl")
	e.awaitLog(`saved step \d+ with 2 ranks`)
	e.crash(1)
	e.awaitLog(`rank 1 of 2 starts at step [1-9]`, "--attempt", "2")
	e.finish("1#1 lost", "0#2 succeeded", "1#2 succeeded")
	expectAgreement(t, e.muster("logs", "ddp", "--attempt", "2"), 2)
	if retries := e.job().Spec.Retries; retries != 0 {
		t.Errorf("the example has %d retries, so it may have spent one", retries)
	}
}

func TestElasticJobShrinksAndGrows(t *testing.T) {
	t.Parallel()
	e := startExample(t, 2, "elastic.hcl")
	e.awaitLog(`saved step \d+ with 2 ranks`, "--index", "0")
	reboot := e.crash(1)
	e.awaitLog(`(?s)with 2 ranks.*rank 0 of 1 starts at step [1-9].*with 1 ranks`, "--index", "0")
	reboot()
	e.awaitLog(`(?s)with 2 ranks.*with 1 ranks.*of 2 starts at step [1-9]`, "--index", "0")
	e.finish("0#1 succeeded", "1#1 lost")
	expectAgreement(t, e.muster("logs", "ddp", "--index", "0")+e.muster("logs", "ddp", "--index", "1", "--attempt", "2"), 2)
}

func TestPlainPythonHasARankForEachGPU(t *testing.T) {
	c := startPyTorchCluster(t)
	c.addGPUNodes(2)
	output := c.run("pytorch",
		task("large", 1, "python3 with_torch.py", "gpus = 2", `launch = "gpu"`),
		task("small", 1, "python3 with_torch.py", "gpus = 1", `launch = "gpu"`))
	expectAgreement(t, output, 3)
	if !strings.Contains(output, "rank 1 is local rank 1") || !strings.Contains(output, "rank 2 is local rank 0") {
		t.Errorf("the ranks are not in the order of the tasks:\n%s", output)
	}
}
