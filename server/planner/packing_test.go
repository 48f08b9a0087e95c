package planner_test

import (
	"testing"

	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

func TestANewLeaderKeepsAScarceModelForThoseWhoNeedIt(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 8, 2, "T4")
	c.addNodes(1, 32, 8, "H100")
	c.expect(c.submit(job{}, task{GPUs: gpu, GPUModels: []string{"T4"}}), "n1")
	c.planner = planner.New(c.state(), scheduler.New(1, scheduler.Serially))
	c.expect(c.submit(job{}, task{GPUs: gpu}), "n2") // though n1 is the fuller
}

func TestARunMovesOnBeforeItStrandsGPUs(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 8, 1, "T4")
	c.addNodes(2, 16, 1, "T4")
	c.expect(c.submit(job{}, task{GPUs: gpu, CPUs: 8 * cpu, Memory: structs.GiB}), "n1")
	c.expect(c.submit(job{}, task{Count: new(4), CPUs: 4 * cpu, Memory: structs.GiB}), "n2 n2 n3 n3")
}
