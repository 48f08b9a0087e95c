package fsm

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
)

func TestNothingIsPromisedTwice(t *testing.T) {
	memory := func(parts ...structs.Bytes) (grant []structs.NUMAMemory) {
		for _, part := range parts {
			grant = append(grant, structs.NUMAMemory{Bytes: part * structs.GiB})
		}
		return grant
	}
	c := newCluster(t)
	job := c.submit(2, nil)
	c.place(job, 0, structs.Grant{
		CPUs: structs.NewCPUSet(0), Share: 500, Memory: memory(3), GPUs: []structs.GPUShare{{ID: "GPU-a", Share: 600}}, Ports: []int{80},
	})
	for name, grant := range map[string]structs.Grant{
		"a CPU that is held":     {CPUs: structs.NewCPUSet(0)},
		"a CPU it lacks":         {CPUs: structs.NewCPUSet(7)},
		"the pool's last CPU":    {CPUs: structs.NewCPUSet(1)},
		"too much of the pool":   {Share: 501},
		"too much memory":        {Share: 1, Memory: memory(2)},
		"the same memory twice":  {Share: 1, Memory: memory(1, 1)},
		"negative memory":        {Share: 1, Memory: memory(-1)},
		"too much of a GPU":      {Share: 1, GPUs: []structs.GPUShare{{ID: "GPU-a", Share: 401}}},
		"the same GPU twice":     {Share: 1, GPUs: []structs.GPUShare{{ID: "GPU-b", Share: 600}, {ID: "GPU-b", Share: 600}}},
		"a GPU it lacks":         {Share: 1, GPUs: []structs.GPUShare{{ID: "GPU-c", Share: 1}}},
		"a port that is held":    {Share: 1, Ports: []int{80}},
		"a node that is not own": {Share: 1, Exclusive: true},
	} {
		if c.place(job, 1, grant) != 0 {
			t.Fatalf("a plan got %s", name)
		}
	}
	if c.place(job, 0, sliver) != 0 || c.place(job, 2, sliver) != 0 || c.place(job+1, 0, sliver) != 0 {
		t.Error("an instance that does not wait was placed")
	}
	if c.place(job, 1, structs.Grant{Share: 500, Memory: memory(1), GPUs: []structs.GPUShare{{ID: "GPU-a", Share: 400}}}) == 0 {
		t.Error("exactly what was left was refused")
	}
}

func TestAJobFollowsItsProcesses(t *testing.T) {
	c := newCluster(t)
	job := c.submit(3, nil)
	a, b, last := c.place(job, 0, sliver), c.place(job, 1, sliver), c.place(job, 2, sliver)
	c.expect(job, "pending")
	c.started(a)
	c.expect(job, "running")
	c.ended(last, structs.ReasonExit, 3)
	c.ended(b, structs.ReasonOutOfMemory, 137)
	c.expect(job, "running")
	c.ended(a, structs.ReasonExit, 0)
	c.expect(job, "failed by index 1: out_of_memory")

	c.started(a)
	c.ended(b, structs.ReasonExit, 0)
	c.must(&StopJob{Job: job})
	c.expect(job, "failed by index 1: out_of_memory")
}

func TestOnlyATasksOwnFailureSpendsARetry(t *testing.T) {
	c := newCluster(t)
	job := c.submit(1, func(spec *structs.JobSpec) { spec.Retries = 1 })
	for _, reason := range []structs.Reason{structs.ReasonDrained, structs.ReasonExit, structs.ReasonNodeLost, structs.ReasonGPUFault} {
		c.ended(c.place(job, 0, sliver), reason, 1)
		c.expect(job, "pending")
	}
	c.ended(c.place(job, 0, sliver), structs.ReasonTimeLimit, 0)
	c.expect(job, "failed by index 0: time_limit")

	once := c.submit(1, func(spec *structs.JobSpec) { spec.Requeue = new(false) })
	c.place(once, 0, sliver)
	c.must(&LoseNode{Node: 1})
	c.expect(once, "failed by index 0: node_lost")
}

func TestAStoppedTaskHoldsItsPlaceUntilItHasGone(t *testing.T) {
	c := newCluster(t)
	whole := structs.Grant{CPUs: structs.NewCPUSet(0, 1)}
	job, next := c.submit(1_000_000, nil), c.submit(1, nil)
	slow := c.place(job, 0, whole)
	c.started(slow)
	c.must(&StopJob{Job: job})
	c.must(&Report{Node: 2, Statuses: []structs.AllocStatus{{ID: slow, Outcome: structs.NewOutcome(structs.ReasonExit, new(0), "", 0)}}})
	c.expect(job, "running")
	if c.place(next, 0, whole) != 0 {
		t.Fatal("its successor was placed at once")
	}
	c.ended(slow, structs.ReasonCancelled, 0)
	c.expect(job, "cancelled")
	if c.place(next, 0, whole) == 0 {
		t.Error("its CPUs were never freed")
	}
}

func TestAFaultTakesOutOneGPUUntilItIsResumed(t *testing.T) {
	on := func(gpu structs.GPUID) structs.Grant {
		return structs.Grant{Share: 1, GPUs: []structs.GPUShare{{ID: gpu, Share: 500}}}
	}
	c := newCluster(t)
	job := c.submit(4, nil)
	victim, bystander := c.place(job, 0, on("GPU-a")), c.place(job, 1, on("GPU-b"))
	c.must(&Report{Node: 1, Faults: []structs.GPUFault{{GPU: "GPU-a", Evidence: "Xid 79"}}})
	if c.state.LiveAllocation(1, victim).Stop != structs.ReasonGPUFault || c.state.LiveAllocation(1, bystander).Stop != structs.NoReason {
		t.Error("the wrong work was stopped")
	}
	c.must(&RegisterNode{Agent: "a1", Profile: profile()})
	if c.place(job, 2, on("GPU-a")) != 0 || c.place(job, 2, on("GPU-b")) == 0 {
		t.Error("the wrong GPU is out")
	}
	c.must(&ResumeNode{Node: 1, GPU: "GPU-a"})
	if c.place(job, 3, on("GPU-a")) == 0 {
		t.Error("there is no way back")
	}
}

func TestANodesNamePassesOnOnlyWhenItIsGone(t *testing.T) {
	c := newCluster(t)
	c.place(c.submit(1, nil), 0, sliver)
	c.refuses(ErrConflict, &RegisterNode{Agent: "a2", Profile: profile()})
	c.refuses(ErrConflict, &RemoveNode{Node: 1})
	c.must(&LoseNode{Node: 1})
	c.must(&RegisterNode{Agent: "a2", Profile: profile()})
	c.must(&RemoveNode{Node: 1})
	c.refuses(ErrInvalid, &RegisterNode{Agent: "a2", Profile: profile()})

	renamed := profile()
	renamed.Name = "n2"
	c.refuses(ErrInvalid, &RegisterNode{Agent: "a2", Profile: renamed})

	simulated := profile()
	simulated.Simulated = true
	c.refuses(ErrInvalid, &RegisterNode{Agent: "a3", Profile: simulated})
	c.must(&RegisterNode{Agent: "a3", Profile: profile()})
}

func TestAWriteRetriedWithinADayHappensOnce(t *testing.T) {
	c := newCluster(t)
	submit := func(user, key, request string) Result {
		return c.keyed(NewKey(user, key, []byte(request)), c.submission(1, nil))
	}
	submit("alice", "earlier", "")
	c.time = c.time.Add(23 * structs.Hour)
	first := submit("alice", "k", "x")
	for hour := range 24 {
		c.time = c.time.Add(structs.Hour)
		submit("alice", strings.Repeat("other", hour+1), "")
		if again := submit("alice", "k", "x"); again != first {
			t.Fatalf("after %d hours: got %+v, want %+v", hour+1, again, first)
		}
	}
	if err := submit("alice", "k", "y").Err; !errors.Is(err, ErrKeyReused) {
		t.Errorf("another request with the same key: got %v", err)
	}
	if submit("bob", "k", "x") == first {
		t.Error("two users share a key")
	}
}

func TestSnapshotsAndForksNeverChange(t *testing.T) {
	c := newCluster(t)
	job := c.submit(3, nil)
	placement := func(index int) Command {
		return Command{Op: &Plan{Placements: []Placement{{Instance: structs.Instance{Job: job, Index: index}, Node: 1, Grant: sliver}}}}
	}
	results, _ := c.Apply(99, placement(0), Command{Op: &Checkpoint{}}, placement(1))
	snapshot := c.Snapshot()
	snapshot.Fork().Apply(100, placement(2))
	c.must(&StopJob{Job: job})

	for want, state := range map[int]*State{1: snapshot.Checkpoint(results[1].Checkpoint), 2: snapshot} {
		if got := state.Ledger(1).Allocations; got != want || state.Job(job).Tasks[0].Starting != want || state.Recount() != nil {
			t.Errorf("a state with %d allocations now has %d: %q", want, got, state.Recount())
		}
	}
}

func TestRestore(t *testing.T) {
	c := newCluster(t)
	key, submission := NewKey("alice", "k", nil), c.submission(3, nil)
	job := c.keyed(key, submission).Job
	c.ended(c.place(job, 0, sliver), structs.ReasonDrained, 143)
	c.started(c.place(job, 1, sliver))
	var saved bytes.Buffer
	if err := c.Snapshot().Save(&saved); err != nil {
		t.Fatal(err)
	}
	want, _ := c.Snapshot().Digest()

	c.Machine = New()
	tooNew := slices.Concat([]byte{200}, saved.Bytes()[1:])
	if err := c.Restore(bytes.NewReader(tooNew)); err == nil || !strings.Contains(err.Error(), "version 200") {
		t.Errorf("a snapshot that is too new: got %v", err)
	}
	for length := range saved.Len() {
		if c.Restore(bytes.NewReader(saved.Bytes()[:length])) == nil {
			t.Fatalf("%d of a snapshot's %d bytes were taken for the whole", length, saved.Len())
		}
	}
	if err := c.Restore(&saved); err != nil {
		t.Fatal(err)
	}
	if got, _ := c.Snapshot().Digest(); got != want || c.keyed(key, submission).Job != job || c.place(job, 0, sliver) == 0 {
		t.Error("the restored state differs")
	}
}

func TestOnlyFinishedJobsAreDropped(t *testing.T) {
	c := newCluster(t)
	done, waiting := c.submit(1, nil), c.submit(1, nil)
	c.ended(c.place(done, 0, sliver), structs.ReasonExit, 0)
	c.must(&DropJobs{Jobs: []structs.JobID{done, waiting, done}})
	if jobs := slices.Collect(c.state.JobsOf("alice", Newest)); len(jobs) != 1 || jobs[0].ID != waiting {
		t.Errorf("left: %v", jobs)
	}
}

func TestRecountFindsDamage(t *testing.T) {
	for want, damage := range map[string]func(*State){
		"its ledger is":     func(s *State) { s.Ledger(1).Shared++ },
		"that are not free": func(s *State) { s.LiveAllocation(1, 2).Grant.CPUs = structs.NewCPUSet(0) },
		"stands at":         func(s *State) { s.Job(1).Tasks[0].Succeeded++ },
		"is listed as":      func(s *State) { s.Job(1).State = structs.JobSucceeded },
	} {
		c := newCluster(t)
		job := c.submit(2, nil)
		c.place(job, 0, structs.Grant{CPUs: structs.NewCPUSet(0)})
		c.place(job, 1, structs.Grant{CPUs: structs.NewCPUSet(1)})
		damage(&c.state)
		if problems := c.state.Recount(); !strings.Contains(strings.Join(problems, "\n"), want) {
			t.Errorf("want %q among %q", want, problems)
		}
	}
}
