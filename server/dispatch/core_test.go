package dispatch

import (
	"reflect"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// The simulation in test/sim covers dispatch at large. These pin down the lease.

const testLease = structs.Minute

type fakeLink struct {
	renewals []structs.Uptime
	closed   bool
}

func (l *fakeLink) Close() { l.closed = true }

func (l *fakeLink) Send(down *wire.Down) {
	if down.Renewal != nil {
		l.renewals = append(l.renewals, down.Renewal.Sent)
	}
}

// newLeader starts a term at time zero, with one node that is up.
func newLeader(t *testing.T) *Core {
	cpus := structs.NewCPUSet(0)
	hardware := structs.Hardware{CPUs: cpus, Cores: []structs.Core{{CPUs: cpus}}, NUMA: []structs.NUMANode{{CPUs: cpus}}}
	machine := fsm.New()
	results, _ := machine.Apply(1,
		fsm.Command{Op: &fsm.Init{
			Cluster: structs.Cluster{Epoch: 1, NodeLease: testLease},
			Admin:   fsm.AddUser{User: structs.User{Name: "alice", Account: "alice", Admin: true}},
		}},
		fsm.Command{Op: &fsm.RegisterNode{Agent: "a", Profile: structs.NodeProfile{Name: "n1", Hardware: hardware, Ports: structs.DefaultPorts}}})
	if results[1].Err != nil {
		t.Fatal(results[1].Err)
	}
	return NewCore(0, machine.Snapshot())
}

// lostAt steps as asked, and returns when the node is given up.
func lostAt(c *Core, now structs.Uptime) structs.Uptime {
	for {
		effects := c.Step(now)
		if len(effects.Lose) > 0 {
			return now
		}
		now = effects.WakeAt
	}
}

func TestANewLeaderWaitsOutAWholeLease(t *testing.T) {
	c := newLeader(t)
	if at := lostAt(c, 0); at.Sub(0) <= testLease {
		t.Errorf("lost after %v", at.Sub(0))
	}
	link := &fakeLink{}
	if c.Attach(1, "a", link); !link.closed {
		t.Error("a node was let back in while its loss was in flight")
	}
}

func TestALeaderThatWasPausedLosesNobody(t *testing.T) {
	resumed := structs.Uptime(10 * testLease)
	if at := lostAt(newLeader(t), resumed); at.Sub(resumed) <= testLease {
		t.Errorf("lost %v after the pause", at.Sub(resumed))
	}
}

func TestARenewalNeedsAConfirmationThatBeganAfterItsHeartbeat(t *testing.T) {
	c, link := newLeader(t), &fakeLink{}
	c.Attach(1, "a", link)
	c.Heartbeat(1, 1, link, 100)
	first := c.Step(1).Confirm
	c.Heartbeat(2, 1, link, 200)
	if !first || c.Step(2).Confirm || len(link.renewals) != 0 {
		t.Fatalf("before any confirmation: %v", link.renewals)
	}
	if c.Confirmed(); len(link.renewals) != 1 || !c.Step(3).Confirm {
		t.Fatalf("after one: %v", link.renewals)
	}
	if c.Confirmed(); len(link.renewals) != 2 {
		t.Errorf("after two: %v", link.renewals)
	}
}

func TestOnlyItsOwnClientSpeaksForANode(t *testing.T) {
	link := &fakeLink{}
	if newLeader(t).Attach(1, "another", link); !link.closed {
		t.Error("another client was attached")
	}
}

func TestANodeWithNoConnectionIsGivenNoWork(t *testing.T) {
	c, link := newLeader(t), &fakeLink{}
	expect := func(now structs.Uptime, want ...fsm.Op) {
		t.Helper()
		if got := c.Step(now).Contacts; !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	expect(1)
	late := c.Step(1).WakeAt
	expect(late, &fsm.SetAway{Node: 1, Away: true})
	c.Attach(1, "a", link)
	c.Detach(1, link)
	expect(late, &fsm.SetAway{Node: 1, Away: false}, &fsm.SetAway{Node: 1, Away: true})
}
