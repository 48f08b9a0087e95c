package fsm

import (
	"testing"

	"github.com/muster/muster/structs"
)

// startGang places the first instances of a job, and returns the id of the first
// allocation, or zero if the gang was refused.
func (c *cluster) startGang(job structs.JobID, grants ...structs.Grant) structs.AllocID {
	c.Helper()
	var members []Placement
	for i, grant := range grants {
		members = append(members, Placement{Instance: structs.Instance{Job: job, Index: i}, Node: 1, Grant: grant})
	}
	c.must(&Plan{Gangs: [][]Placement{members}})
	if len(c.changes.Allocations) == 0 {
		return 0
	}
	return c.changes.Allocations[0].ID
}

func (c *cluster) expectStop(id structs.AllocID, want structs.Reason) {
	c.Helper()
	if got := c.state.LiveAllocation(1, id).Stop; got != want {
		c.Fatalf("allocation %d is being stopped for %q, want %q", id, got, want)
	}
}

func asGang(spec *structs.JobSpec) { spec.Gang = true }

func TestAGangGetsAllItsMembersOrNone(t *testing.T) {
	c := newCluster(t)
	job, cpu := c.submit(3, asGang), structs.Grant{CPUs: structs.NewCPUSet(0)}
	if c.place(job, 0, sliver) != 0 || c.startGang(job, sliver, sliver) != 0 || c.startGang(job, sliver, cpu, cpu) != 0 {
		t.Fatal("part of a gang was placed")
	}
	if c.state.Ledger(1).Allocations != 0 || c.startGang(job, sliver, sliver, cpu) == 0 {
		t.Error("a refused gang left a trace")
	}
}

func TestAGangFailsAndRestartsAsOne(t *testing.T) {
	c := newCluster(t)
	job := c.submit(3, func(spec *structs.JobSpec) { spec.Gang, spec.Retries = true, 1 })
	for _, want := range []string{"pending", "failed by index 2: out_of_memory"} {
		first := c.startGang(job, sliver, sliver, sliver)
		c.ended(first, structs.ReasonExit, 0)
		c.ended(first+2, structs.ReasonOutOfMemory, 137)
		c.expectStop(first+1, structs.ReasonPeerFailed)
		c.time++
		c.ended(first+1, structs.ReasonExit, 1)
		c.expect(job, want)
	}
}

func TestALostNodeExplainsTheRanksThatNoticedFirst(t *testing.T) {
	c := newCluster(t)
	job := c.submit(2, asGang)
	first := c.startGang(job, sliver, sliver)
	c.started(first + 1)
	c.ended(first, structs.ReasonExit, 1)
	c.expect(job, "running")
	c.time++
	c.must(&LoseNode{Node: 1})
	c.expect(job, "pending")
	if gang := c.state.Job(job).Gang; gang.Failures != 0 || gang.Cause.Outcome.Reason != structs.ReasonNodeLost {
		t.Errorf("got %+v", gang)
	}
}

func TestDrainingOneMemberStopsTheWholeGangAtOnce(t *testing.T) {
	c := newCluster(t)
	job := c.submit(2, asGang)
	first := c.startGang(job, sliver, sliver)
	c.must(&Evict{Node: 1, Allocations: []structs.AllocID{first}, Reason: structs.ReasonDrained})
	c.expectStop(first+1, structs.ReasonPeerFailed)
	c.ended(first+1, structs.ReasonPeerFailed, 0)
	c.ended(first, structs.ReasonDrained, 0)
	if c.startGang(job, sliver, sliver) == 0 {
		t.Error("it does not wait again")
	}
}

func TestAnElasticGangShrinksToItsMinimum(t *testing.T) {
	c := newCluster(t)
	job := c.submit(3, func(spec *structs.JobSpec) { spec.Tasks[0].MinCount = 2 })
	first := c.startGang(job, sliver, sliver)
	third := c.place(job, 2, sliver)
	c.ended(first+1, structs.ReasonNodeLost, 0)
	c.expectStop(first, structs.NoReason)
	c.ended(third, structs.ReasonNodeLost, 0)
	c.expectStop(first, structs.ReasonPeerFailed)
	if c.place(job, 1, sliver) != 0 {
		t.Error("a gang grew as it collapsed")
	}
}

func TestAJobEndsWhenItsSpecSaysSo(t *testing.T) {
	for name, other := range map[string]structs.TaskSpec{"a parameter server": {Name: "ps"}, "a helper": {Name: "board", Helper: true}} {
		c := newCluster(t)
		job := c.submit(1, func(spec *structs.JobSpec) {
			other.Command.Shell, other.Memory = "serve", structs.GiB
			spec.Tasks[0].Leader = !other.Helper
			spec.Tasks = append(spec.Tasks, other)
		})
		main := c.place(job, 0, sliver)
		c.must(&Plan{Placements: []Placement{{Instance: structs.Instance{Job: job, Task: 1}, Node: 1, Grant: sliver}}})
		c.started(main + 1)
		c.ended(main, structs.ReasonExit, 0)
		c.expect(job, "running")
		c.expectStop(main+1, structs.ReasonJobEnded)
		c.ended(main+1, structs.ReasonExit, 1)
		if state := c.state.Job(job).State; state != structs.JobSucceeded {
			t.Errorf("with %s that failed at the end: %v", name, state)
		}
	}
}

func TestAFailureRunsDownAPipeline(t *testing.T) {
	c := newCluster(t)
	after := func(ids ...structs.JobID) structs.JobID {
		return c.submit(1, func(spec *structs.JobSpec) { spec.After = ids })
	}
	first := after()
	second := after(first, first)
	third := after(second)
	fourth := after(first, third)
	if c.place(second, 0, sliver) != 0 {
		t.Fatal("it ran too early")
	}
	c.ended(c.place(first, 0, sliver), structs.ReasonExit, 0)
	c.ended(c.place(second, 0, sliver), structs.ReasonExit, 1)
	for _, id := range []structs.JobID{third, fourth, after(fourth)} {
		c.expect(id, "failed by index 0: dependency_failed")
	}
	c.refuses(ErrNotFound, c.submission(1, func(spec *structs.JobSpec) { spec.After = []structs.JobID{99} }))
}
