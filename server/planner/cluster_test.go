package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

// failer is a test, a benchmark or a property.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// cluster is a planner and its state, with no Raft between them.
type cluster struct {
	failer
	machine   *fsm.Machine
	scheduler *scheduler.Scheduler
	planner   *planner.Planner
	admission scheduler.Admission
	now       structs.Time
	wakeAt    structs.Time
	refused   int
	observe   func(*fsm.Changes)
	rack      string // of the nodes added from now on
}

func newCluster(t failer, workers int) *cluster {
	c := &cluster{failer: t, machine: fsm.New(), now: structs.Time(structs.Day)}
	c.failOver(workers)
	c.do(&fsm.Init{
		Cluster: structs.Cluster{Epoch: 1, NodeLease: structs.Minute},
		Admin:   fsm.AddUser{User: structs.User{Name: "alice", Account: "alice", Admin: true}},
	})
	return c
}

func (c *cluster) state() *fsm.State { return c.machine.Snapshot() }

func (c *cluster) apply(op fsm.Op) fsm.Result {
	results, changes := c.machine.Apply(c.state().Index()+1, fsm.Command{Time: c.now, Op: op})
	c.refused += len(changes.Refused)
	c.planner.Observe(c.state(), []*fsm.Changes{changes})
	if c.observe != nil {
		c.observe(changes)
	}
	return results[0]
}

func (c *cluster) do(op fsm.Op) fsm.Result {
	c.Helper()
	result := c.apply(op)
	if result.Err != nil {
		c.Fatalf("%T: %v", op, result.Err)
	}
	return result
}

// failOver starts a planner that has only the state to go by.
func (c *cluster) failOver(workers int) {
	c.scheduler = scheduler.New(workers, planner.InParallel)
	c.planner = planner.New(c.state(), c.scheduler)
}

func (c *cluster) addUser(name string) {
	if c.state().User(name) == nil {
		c.do(&fsm.AddUser{User: structs.User{Name: name, Account: name}})
	}
}

// pass lets time pass, and plans whenever the planner asks to.
func (c *cluster) pass(d structs.Duration) {
	end := c.now.Add(d)
	for c.plan(); c.wakeAt != 0 && c.wakeAt <= end; c.plan() {
		c.now = max(c.wakeAt, c.now+1)
	}
	c.now = end
}

// plan commits what the planner proposes, until it proposes nothing.
func (c *cluster) plan() {
	c.Helper()
	for {
		var commands []fsm.Command
		if commands, c.wakeAt = c.planner.Step(c.now); len(commands) == 0 {
			break
		}
		for _, command := range commands {
			c.do(command.Op)
		}
	}
	if _, timed := c.failer.(*testing.B); timed {
		return
	}
	if problems := c.state().Recount(); problems != nil {
		c.Fatalf("%q", problems)
	}
}

// addNodes adds nodes named n1, n2 and so on, with 4 GiB for each CPU.
func (c *cluster) addNodes(count, cpus, gpus int, model string) {
	for range count {
		name := fmt.Sprint("n", c.state().NodesVersion()+1)
		all, _ := structs.ParseCPUSet(structs.Span(0, cpus).String())
		h := structs.Hardware{CPUs: all, NUMA: []structs.NUMANode{{CPUs: all, Memory: structs.Bytes(cpus) * 4 * structs.GiB}}}
		for cpu := range cpus {
			h.Cores = append(h.Cores, structs.Core{CPUs: structs.NewCPUSet(cpu)})
		}
		for i := range gpus {
			h.GPUs = append(h.GPUs, structs.GPU{ID: structs.GPUID(fmt.Sprint(name, "-", i)), Model: model})
		}
		c.do(&fsm.RegisterNode{Agent: "a", Profile: structs.NodeProfile{
			Name: name, Hardware: h, Ports: structs.DefaultPorts, Labels: map[string]string{"host": name, "rack": c.rack},
		}})
	}
}

func (c *cluster) admit(job structs.JobSpec, tasks ...structs.TaskSpec) (*structs.JobSpec, string) {
	for _, task := range tasks {
		task.Command.Shell = "work"
		job.Tasks = append(job.Tasks, task)
	}
	if err := job.Normalize(); err != nil {
		c.Fatalf("%v", err)
	}
	notices, _ := c.admission.Admit(c.state(), &job, "alice")
	return &job, strings.Join(notices, "\n")
}

func (c *cluster) submit(job structs.JobSpec, tasks ...structs.TaskSpec) structs.JobID {
	spec, _ := c.admit(job, tasks...)
	return c.do(&fsm.SubmitJob{User: "alice", Spec: spec}).Job
}

// end ends a job's live allocations.
func (c *cluster) end(job structs.JobID, reason structs.Reason, code int) {
	for alloc := range c.state().Allocations(job) {
		c.endOne(alloc, reason, code)
	}
}

func (c *cluster) endOne(alloc *structs.Allocation, reason structs.Reason, code int) {
	status := structs.AllocStatus{ID: alloc.ID, Outcome: structs.NewOutcome(reason, &code, "", c.now)}
	c.do(&fsm.Report{Node: alloc.Node, Statuses: []structs.AllocStatus{status}})
}

// live lists every allocation that holds resources.
func (c *cluster) live() (allocs []*structs.Allocation) {
	state := c.state()
	for ledger := range state.Ledgers(0) {
		allocs = slices.AppendSeq(allocs, state.Live(ledger.Node.ID))
	}
	return allocs
}

// reap ends the allocations that were asked to stop.
func (c *cluster) reap() {
	for _, alloc := range c.live() {
		if alloc.Stop != structs.NoReason {
			c.endOne(alloc, alloc.Stop, 143)
		}
	}
}

// expect plans, and compares the nodes of a job's live allocations, followed by why
// the rest wait.
func (c *cluster) expect(job structs.JobID, want string) {
	c.Helper()
	c.plan()
	state := c.state()
	var got []string
	for alloc := range state.Allocations(job) {
		if !alloc.State.Final() {
			got = append(got, state.Ledger(alloc.Node).Node.Name)
		}
	}
	if why := c.scheduler.Outlook().Explain(state, state.Job(job), c.now); why != "" {
		got = append(got, "waits: "+why)
	}
	if strings.Join(got, " ") != want {
		c.Fatalf("job %d: got %q, want %q", job, got, want)
	}
}
