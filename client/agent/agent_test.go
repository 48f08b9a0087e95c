package agent

import (
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// The simulation in test/sim covers the agent at large. These are the cases that a
// simulated machine cannot produce.

const testLease = structs.Minute

type story struct {
	*testing.T
	*Agent
	now    structs.Uptime
	number uint64
}

var (
	firstCPU = structs.Grant{CPUs: structs.NewCPUSet(0)}
	otherCPU = structs.Grant{CPUs: structs.NewCPUSet(1)}
	halfGPU  = structs.Grant{Share: 1, GPUs: []structs.GPUShare{{ID: "GPU-a", Share: 500}}}
)

func key(id structs.AllocID) Key { return Key{1, id} }

func begin(t *testing.T, runs ...Run) *story {
	profile := structs.NodeProfile{Hardware: structs.Hardware{
		CPUs: structs.NewCPUSet(0, 1), GPUs: []structs.GPU{{ID: "GPU-a", Memory: 80 * structs.GiB}},
	}}
	s := &story{T: t, Agent: New(profile, News{Runs: runs}), now: structs.Uptime(structs.Hour)}
	s.Connected(s.now, wire.Greeting{Epoch: 1, Lease: testLease})
	return s
}

// assign sends an update, and renews the lease.
func (s *story) assign(assignments ...wire.Assignment) (Orders, wire.Up) {
	s.number++
	s.Receive(s.now, &wire.Down{
		Update:  &wire.Update{Number: s.number, Full: s.number == 1, Assigned: assignments, Jobs: []wire.Job{{Spec: &structs.JobSpec{Tasks: make([]structs.TaskSpec, 1)}}}},
		Renewal: &wire.Renewal{Sent: s.now, Number: s.number},
	})
	return s.hear(News{})
}

func (s *story) hear(news News) (orders Orders, up wire.Up) {
	s.Observe(news)
	effects := s.Step(s.now)
	if effects.Orders != nil {
		orders = *effects.Orders
	}
	if effects.Up != nil {
		up = *effects.Up
	}
	return orders, up
}

func TestASuccessorWaitsForASupersededRunToDie(t *testing.T) {
	old := Run{Key: key(1), Grant: firstCPU, Started: 1, Frozen: true}
	s := begin(t, old)
	orders, _ := s.assign(wire.Assignment{ID: 2, Grant: firstCPU}, wire.Assignment{ID: 3, Grant: otherCPU})
	if len(orders.Kill) != 1 || orders.Lease == 0 || len(orders.Start) != 1 || orders.Start[0].ID != 3 {
		t.Fatalf("got %+v", orders)
	}
	old.End = &End{Reason: structs.ReasonNodeLost}
	if orders, _ = s.hear(News{Runs: []Run{old}}); len(orders.Forget) != 1 || len(orders.Start) != 1 || orders.Start[0].ID != 2 {
		t.Errorf("got %+v", orders)
	}
}

func TestWhatTheMachineHasForgottenIsLostAndNotRunAgain(t *testing.T) {
	orders, up := begin(t).assign(wire.Assignment{ID: 1, Grant: firstCPU, Started: true})
	if len(orders.Start) != 0 || len(up.Statuses) != 1 || up.Statuses[0].Outcome.State != structs.AllocLost {
		t.Errorf("got %+v and %+v", orders, up)
	}
}

func TestBlame(t *testing.T) {
	const thawed = structs.Uptime(structs.Minute)
	for name, c := range map[string]struct {
		end    End
		faults []structs.GPUFault
		want   structs.AllocState
	}{
		"a failure just after a thaw":   {end: End{Reason: structs.ReasonExit, ExitCode: new(1), Uptime: thawed.Add(testLease)}, want: structs.AllocLost},
		"a failure long after":          {end: End{Reason: structs.ReasonExit, ExitCode: new(1), Uptime: thawed.Add(testLease + 1)}, want: structs.AllocFailed},
		"a success just after":          {end: End{Reason: structs.ReasonExit, ExitCode: new(0), Uptime: thawed + 1}, want: structs.AllocSucceeded},
		"a clean exit when told to":     {end: End{Reason: structs.ReasonDrained, ExitCode: new(0)}, want: structs.AllocPreempted},
		"a crash as its own GPU failed": {End{Reason: structs.ReasonExit, ExitCode: new(1)}, []structs.GPUFault{{GPU: "GPU-a"}}, structs.AllocLost},
	} {
		run := Run{Key: key(1), Grant: halfGPU, Started: 1, Thawed: thawed}
		s := begin(t, run)
		s.assign(wire.Assignment{ID: 1, Grant: halfGPU, Started: true})
		run.End = &c.end
		if _, up := s.hear(News{Runs: []Run{run}, Faults: c.faults}); up.Statuses[0].Outcome.State != c.want {
			t.Errorf("%s: got %+v, want %v", name, up.Statuses[0].Outcome, c.want)
		}
	}
}

func TestATaskOverItsShareOfAGPUIsKilled(t *testing.T) {
	s := begin(t, Run{Key: key(1), Grant: halfGPU, Started: 1})
	s.assign(wire.Assignment{ID: 1, Grant: halfGPU, Started: true})
	using := func(memory structs.Bytes) News {
		return News{Samples: []Sample{{Key: key(1), Usage: structs.Usage{GPUMemory: memory}}}}
	}
	if orders, up := s.hear(using(40 * structs.GiB)); len(orders.Kill) != 0 || len(up.Samples) != 1 {
		t.Fatalf("within its share: got %+v and %+v", orders, up)
	}
	if orders, _ := s.hear(using(41 * structs.GiB)); len(orders.Kill) != 1 || orders.Kill[0].Reason != structs.ReasonOutOfGPUMemory {
		t.Errorf("over its share: got %+v", orders)
	}
}

func TestAGapInTheUpdatesEndsTheConnection(t *testing.T) {
	s := begin(t)
	s.assign()
	s.Receive(s.now, &wire.Down{Update: &wire.Update{Number: 3}})
	if !s.Step(s.now).Redial {
		t.Error("it went on")
	}
}
