//go:build traces

package traces

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

func TestPackingOnALiveCluster(t *testing.T) {
	e := newExperiment(readNodes(t), readPods(t, "default"), 0)
	c := startEightWorkers(t)
	submit := func(priority int, each structs.Amounts) error {
		task := structs.TaskSpec{Command: structs.Command{Args: []string{"serve"}}, CPUs: each.CPUs, Memory: each.Memory, GPUs: each.GPUs}
		_, err := c.API.Submit(t.Context(), &structs.JobSpec{Name: "pod", Priority: &priority, Tasks: []structs.TaskSpec{task}})
		return err
	}
	// So many at once that the planner has batches to share among its workers.
	var submitters errgroup.Group
	submitters.SetLimit(256)
	for _, pod := range e.arrivals {
		submitters.Go(func() error { return submit(structs.DefaultPriority, pod.Amounts) })
	}
	if err := submitters.Wait(); err != nil {
		t.Fatal(err)
	}
	// This is last in the queue, so once it runs every pod has had its try.
	if err := submit(0, structs.Amounts{CPUs: 1, Memory: structs.MinMemory}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the newest job runs", func() bool {
		for job, err := range c.API.Jobs(t.Context(), sdk.JobFilter{}) {
			return err == nil && job.State == structs.JobRunning
		}
		return false
	})

	var live float64
	for node, err := range c.API.Nodes(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		for _, gpu := range node.GPUs {
			live += e.percent(gpu.Held)
		}
	}
	replayed := e.measure(e.replay(t)).at130
	if t.Logf("%.2f%% live, and %.2f%% replayed", live, replayed); live < replayed-0.2 {
		t.Error("the live cluster packs worse")
	}
}

// startEightWorkers starts a server with the trace's nodes.
func startEightWorkers(t *testing.T) *rig.Cluster {
	table, err := io.ReadAll(openTrace(t, alibabaNodes))
	if err != nil {
		t.Fatal(err)
	}
	binary, err := rig.Binary(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOMAXPROCS", "8")
	c, err := rig.Start(t.Context(), rig.Options{Binary: binary, Servers: 1, Init: []string{"--allow-simulated"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	lines := strings.Fields(string(table))
	if err := c.Simulate(t.Context(), lines[0], lines[1:]); err != nil {
		t.Fatal(err)
	}
	return c
}
