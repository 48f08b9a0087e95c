package planner_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

func gangOf(members int) (job, task) { return job{Gang: true}, task{Count: &members, PerNode: 1} }

func TestOfTwoGangsThatEachNeedTheClusterOneHoldsNothing(t *testing.T) {
	c := newCluster(t, 8)
	c.addNodes(100, 1, 0, "")
	first, second := c.submit(gangOf(100)), c.submit(gangOf(100))
	c.expect(second, "waits: 100 nodes lack free CPUs")
	c.end(first, structs.ReasonExit, 0)
	c.plan()
	if live := c.state().Job(second).Live(); live != 100 {
		t.Errorf("the second has %d members", live)
	}
}

func TestAGangSaysHowMuchRoomIsMissing(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(2, 8, 0, "")
	if _, notices := c.admit(gangOf(3)); !strings.Contains(notices, "even on an empty cluster") {
		t.Errorf("got %q", notices)
	}
	id := c.submit(gangOf(3))
	c.expect(id, "waits: its gang needs places for 3 members at once, and there is room for 2")
	c.addNodes(1, 8, 0, "")
	c.expect(id, "n1 n2 n3")
}

func TestAGangTakesTheFewestRacks(t *testing.T) {
	c := newCluster(t, 1)
	for c.rack = range strings.FieldsSeq("a b c a b c b c c") {
		c.addNodes(1, 1, 0, "")
	}
	three := c.submit(gangOf(3))
	c.expect(three, "n2 n5 n7")
	c.end(three, structs.ReasonExit, 0)
	c.expect(c.submit(gangOf(6)), "n1 n3 n4 n6 n8 n9")
}

func TestAGangFitsWhateverTheOrderOfItsTasks(t *testing.T) {
	// Greed puts 3 beside 3, and then 2, 2, 2, 2 have no room.
	large, small := task{Name: "large", CPUs: 3 * cpu, Count: new(2)}, task{Name: "small", CPUs: 2 * cpu, Count: new(4)}
	for _, tasks := range [][]task{{large, small}, {small, large}} {
		c := newCluster(t, 1)
		c.addNodes(2, 7, 0, "")
		id := c.submit(job{Gang: true}, tasks...)
		if c.plan(); c.state().Job(id).Live() != 6 {
			t.Errorf("with %s first, it waits", tasks[0].Name)
		}
	}
}

func TestAnInterruptedGangKeepsItsPlaceInTheQueue(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(2, 1, 0, "")
	gang, later := c.submit(gangOf(2)), c.submit(gangOf(2))
	c.expect(gang, "n1 n2")
	c.end(gang, structs.ReasonDrained, 0)
	c.expect(gang, "n1 n2")
	c.expect(later, "waits: 2 nodes lack free CPUs")
}

func TestAnElasticGangStartsSmallAndGrows(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(3, 1, 0, "")
	id := c.submit(job{}, task{Count: new(4), MinCount: 2})
	c.expect(id, "n1 n2 n3 waits: 3 nodes lack free CPUs")
	c.do(&fsm.LoseNode{Node: 2})
	c.pass(structs.Hour) // so that its lost member has a reservation
	c.addNodes(2, 1, 0, "")
	c.expect(id, "n1 n5 n3 n6")
}

func TestASweepKeepsToMaxParallel(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 8, 0, "")
	id := c.submit(job{MaxParallel: 2}, task{Name: "a"}, task{Name: "b", Count: new(3)})
	c.expect(id, "n1 n1 waits: it runs as many at once as max_parallel allows, 2")
	c.end(id, structs.ReasonExit, 0)
	c.expect(id, "n1 n1")
}

func TestAHugeArrayDelaysNoJobOfHigherPriority(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 1, 0, "")
	array := c.submit(job{}, task{Count: new(structs.MaxInstances)})
	c.plan()
	other := c.submit(job{}, task{})
	c.do(&fsm.UpdateJob{Job: other, Priority: new(51)})
	c.end(array, structs.ReasonExit, 0)
	c.expect(other, "n1")
}

func TestHelpersAndDependentsWaitTheirTurn(t *testing.T) {
	c := newCluster(t, 1)
	c.addNodes(1, 2, 0, "")
	id := c.submit(job{}, task{Name: "board", Helper: true}, task{Name: "train", CPUs: 3 * cpu})
	next := c.submit(job{Name: "next", After: []structs.JobID{id}}, task{})
	c.expect(id, "waits: task train: 1 node has too few CPUs")
	c.expect(next, "waits: it runs after job 1 (work), which is pending")
	c.addNodes(1, 3, 0, "")
	c.expect(id, "n1 n2")
	c.end(id, structs.ReasonExit, 0)
	c.expect(next, "n1")
}
