package planner_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

type (
	job  = structs.JobSpec
	task = structs.TaskSpec
)

const (
	cpu = structs.WholeCPU
	gpu = structs.WholeGPU
)

func TestMain(m *testing.M) {
	// Each check is a whole cluster. The flag can ask for more.
	if err := flag.Set("rapid.checks", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestPriorityThenAge(t *testing.T) {
	c := newCluster(t, 1)
	old, young, urgent := c.submit(job{}, task{}), c.submit(job{}, task{}), c.submit(job{Priority: new(90)}, task{})
	c.expect(urgent, "waits: the cluster has no nodes")
	c.addNodes(1, 2, 0, "")
	c.expect(urgent, "n1")
	c.expect(old, "n1")
	c.expect(young, "waits: 1 node lacks free CPUs")
	c.end(urgent, structs.ReasonExit, 0)
	c.expect(young, "n1")
}

func TestBestFitKeepsLargeNodesWhole(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 8, 8, "H100")
	c.addNodes(1, 8, 2, "A10")
	c.addNodes(1, 2, 0, "")
	c.expect(c.submit(job{}, task{Count: new(3)}), "n3 n3 n2")
	c.expect(c.submit(job{}, task{Count: new(4), GPUs: gpu / 2, CPUs: cpu}), "n2 n2 n2 n2")
	c.expect(c.submit(job{}, task{GPUs: gpu, GPUModels: []string{"A10"}}),
		"waits: 1 node has too few GPUs, 1 node has too few GPUs of the right kind, 1 node lacks free GPUs")
	c.expect(c.submit(job{}, task{GPUs: 8 * gpu}), "n1")
}

func TestConstraintsReachPastTheFirstCandidates(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(300, 4, 0, "")
	c.expect(c.submit(job{}, task{Require: map[string]string{"host": "n299"}}), "n299")
	spread := c.submit(job{}, task{Count: new(301), PerNode: 1})
	c.plan()
	if state := c.state(); state.Job(spread).Tasks[0].Starting != 300 ||
		c.scheduler.Outlook().Explain(state, state.Job(spread), c.now) != "300 nodes have as many of it as per_node allows" {
		t.Errorf("got %+v", state.Job(spread).Tasks[0])
	}
}

func TestAPlanThatIsOvertakenIsMadeAgain(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(2, 2, 0, "")
	id := c.submit(job{}, task{})
	for _, overtaken := range []struct {
		node structs.NodeID
		want string
	}{{1, "n2"}, {2, "waits: 2 nodes are drained"}} {
		commands, _ := c.planner.Step(c.now)
		c.do(&fsm.DrainNode{Node: overtaken.node})
		c.do(commands[0].Op)
		c.expect(id, overtaken.want)
		c.end(id, structs.ReasonNodeLost, 0)
	}
	c.do(&fsm.ResumeNode{Node: 1})
	c.expect(id, "n1")
}

func TestACrashLoopBacksOff(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 1, 0, "")
	id := c.submit(job{Retries: structs.MaxRetries}, task{})
	for end := c.now.Add(structs.Hour); c.now < end; c.now = c.wakeAt {
		c.expect(id, "n1")
		c.end(id, structs.ReasonExit, 1)
		c.plan()
	}
	if attempts := c.state().Totals().Placed; attempts != 20 {
		t.Errorf("%d attempts in an hour", attempts)
	}
}

func TestANodeThatRefusesAStartIsAvoided(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 1, 0, "")
	c.addNodes(1, 8, 0, "")
	id := c.submit(job{}, task{})
	c.expect(id, "n1")
	c.end(id, structs.ReasonNodeFault, 0)
	c.expect(id, "waits: pausing for 1s after attempt 1 ended on n1 as node_fault")
	c.now = c.wakeAt
	c.expect(id, "n2")

	c.do(&fsm.DrainNode{Node: 1})
	c.end(id, structs.ReasonNodeFault, 0)
	c.now = c.now.Add(2 * structs.Second)
	c.expect(id, "n2") // for want of any other
}

func TestADrainEvictsAtItsDeadline(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 4, 2, "H100")
	on, beside := c.submit(job{}, task{GPUs: gpu}), c.submit(job{}, task{GPUs: gpu})
	c.plan()
	stop := func(id structs.JobID) structs.Reason { return c.state().Attempt(structs.Instance{Job: id}, 0).Stop }
	drained := c.state().Attempt(structs.Instance{Job: on}, 0).Grant.GPUs[0].ID
	c.do(&fsm.DrainNode{Node: 1, Drain: structs.Drain{GPU: drained, Deadline: c.now.Add(structs.Minute)}})
	if c.plan(); stop(on) != structs.NoReason {
		t.Fatal("it was evicted early")
	}
	c.now = c.wakeAt
	if c.plan(); stop(on) != structs.ReasonDrained || stop(beside) != structs.NoReason {
		t.Errorf("stops: %q and %q", stop(on), stop(beside))
	}
}

func TestFinishedJobsAreDroppedInTime(t *testing.T) {
	c := newCluster(t, 1)
	id := c.submit(job{}, task{})
	c.do(&fsm.StopJob{Job: id})
	if c.plan(); c.state().Job(id) == nil || c.wakeAt != c.now.Add(lifecycle.KeepFinished) {
		t.Fatalf("it is dropped at %v", c.wakeAt)
	}
	c.now = c.wakeAt
	if c.plan(); c.state().Job(id) != nil {
		t.Error("it is still there")
	}
}

func TestDefaultsComeFromTheSmallestNodeThatCouldRunIt(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 64, 8, "H100")
	c.addNodes(1, 8, 2, "A10")
	for want, request := range map[string]task{
		`cpus = 3 and memory = "12GiB"`:   {GPUs: gpu},
		`cpus = 6 and memory = "24GiB"`:   {GPUs: gpu, GPUModels: []string{"H100"}},
		`cpus = 24 and memory = "96GiB"`:  {GPUs: 4 * gpu},
		`cpus = 0.75 and memory = "3GiB"`: {GPUs: gpu / 4},
		`cpus = 16 and memory = "24GiB"`:  {GPUs: gpu, CPUs: 16 * cpu},
		`2 nodes have too few GPUs`:       {GPUs: 16 * gpu},
	} {
		if _, notices := c.admit(job{}, request); !strings.Contains(notices, want) {
			t.Errorf("got %q, want %s", notices, want)
		}
	}
	if spec, notices := c.admit(job{}, task{CPUs: 3 * cpu}); spec.Tasks[0].Memory != 6*structs.GiB || notices != "" {
		t.Errorf("got %v and %q", spec.Tasks[0].Memory, notices)
	}
}

func TestWorkersKeepTheOrderOnAFullCluster(t *testing.T) {
	c := newCluster(t, 8)
	const jobs, room = 1500, 1000
	c.addNodes(room, 1, 0, "")
	for i := range jobs { // no two neighbours share a shape, and the last are the most urgent
		c.submit(job{Priority: new(i / room * 90)}, task{Memory: structs.Bytes(1+i%7) * 64 * structs.MiB})
	}
	c.plan()
	for job := range c.state().Jobs(fsm.Newest) {
		if want := job.ID > room || job.ID <= 2*room-jobs; (job.Tasks[0].Starting == 1) != want {
			t.Fatalf("job %d: placed is not %v", job.ID, want)
		}
	}
	if stats := c.scheduler.Stats(); stats.Conflicts == 0 || c.refused > 0 {
		t.Errorf("%+v, and the state refused %d", stats, c.refused)
	}
}

// Explain scans every node, so it is the slow twin of the index and the sleep.
func TestWhatFitsIsPlaced(t *testing.T) {
	anyTask := rapid.Custom(func(t *rapid.T) task {
		return task{
			Count: new(rapid.IntRange(1, 4).Draw(t, "count")), PerNode: rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "per node"),
			CPUs:   rapid.SampledFrom([]structs.MilliCPU{300, cpu, 2 * cpu, 5 * cpu}).Draw(t, "cpus"),
			Memory: structs.Bytes(rapid.IntRange(1, 20).Draw(t, "memory")) * structs.GiB,
			GPUs:   rapid.SampledFrom([]structs.MilliGPU{0, 0, 130, 810, gpu, 2 * gpu}).Draw(t, "gpus"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, rapid.SampledFrom([]int{1, 8}).Draw(t, "workers"))
		// Enough small nodes for the workers to take part.
		c.addNodes(rapid.SampledFrom([]int{0, 256}).Draw(t, "small nodes"), 1, 0, "")
		for range 3 {
			c.addNodes(rapid.IntRange(0, 25).Draw(t, "nodes"), rapid.IntRange(1, 16).Draw(t, "size"),
				rapid.IntRange(0, 4).Draw(t, "gpus"), rapid.SampledFrom([]string{"A", "B"}).Draw(t, "model"))
			for _, request := range rapid.SliceOfN(anyTask, 20, 100).Draw(t, "tasks") {
				c.submit(job{}, request)
			}
			c.end(structs.JobID(rapid.IntRange(1, 20).Draw(t, "ends")), structs.ReasonNodeLost, 0)
			c.plan()
			state := c.state()
			for job := range state.Jobs(fsm.Newest) {
				if job.Tasks[0].Waiting() > 0 && c.scheduler.Outlook().Explain(state, job, c.now) == "" || c.refused > 0 {
					t.Fatalf("job %d waits though it fits, or the state refused %d placements", job.ID, c.refused)
				}
			}
		}
	})
}

// BenchmarkMixedShapes plans and applies a backlog in which neighbours differ, which
// is the work that workers can share.
func BenchmarkMixedShapes(b *testing.B) {
	const jobs = 20_000
	for _, workers := range []int{1, 2, 4, 8, 16} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			var stats scheduler.Stats
			for range b.N {
				b.StopTimer()
				c := newCluster(b, workers)
				for _, model := range []string{"A100", "H100", "L4", "T4"} {
					c.addNodes(2500, 64, 8, model)
				}
				for i := range jobs {
					c.submit(job{}, task{
						CPUs: structs.MilliCPU(1+i%11) * cpu, Memory: structs.Bytes(1+i%13) * 2 * structs.GiB,
						GPUs: []structs.MilliGPU{0, 250, 500, gpu, gpu, 2 * gpu, 4 * gpu}[i%7],
					})
				}
				b.StartTimer()
				c.plan()
				stats = c.scheduler.Stats()
			}
			b.ReportMetric(float64(stats.Placed*b.N)/b.Elapsed().Seconds(), "placements/s")
			b.ReportMetric(100*float64(stats.Conflicts)/float64(stats.Placed), "%conflicts")
		})
	}
}
