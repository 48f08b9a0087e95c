//go:build guest

package host

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func twoNUMANodes(t *testing.T) *node {
	n := newNode(t)
	if len(n.Profile().Hardware.NUMA) != 2 {
		testenv.Missing(t, "it needs two NUMA nodes")
	}
	return n
}

// on gives a run one CPU of a NUMA node, and memory of some.
func (n *node) on(numa, cpu int, charged ...structs.NUMAID) func(*agent.Launch) {
	return func(l *agent.Launch) {
		exclusive(structs.NewCPUSet(slices.Collect(n.Profile().Hardware.NUMA[numa].CPUs.All())[cpu]))(l)
		l.Grant.Memory = nil
		for _, id := range charged {
			l.Grant.Memory = append(l.Grant.Memory, structs.NUMAMemory{NUMA: id, Bytes: 64 * structs.MiB})
		}
	}
}

func TestPagesAreOnTheChargedNode(t *testing.T) {
	n := twoNUMANodes(t)
	for numa := range 2 {
		pid := n.pids(n.start("", command(self(t), "hog", "16"), n.on(numa, 0, structs.NUMAID(numa))))[0]
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/numa_maps", pid))
		must(t, err)
		big := regexp.MustCompile(`(?m)^\S+ \S+ anon=\d{4,} .*$`).Find(maps)
		if nodes := regexp.MustCompile(`N\d=`).FindAll(big, -1); len(nodes) != 1 || string(nodes[0]) != fmt.Sprintf("N%d=", numa) {
			t.Errorf("a run on NUMA node %d has the pages %q", numa, big)
		}
	}
}

func TestASpanningRunWidensItsNeighbours(t *testing.T) {
	n := twoNUMANodes(t)
	n.need(isolate.CPUSet)
	const sleeper = `echo $$; exec sleep 600`
	wantMems := func(who string, key agent.Key, want string) {
		t.Helper()
		if got := status(n.pids(key)[0], "Mems_allowed_list"); got != want {
			t.Errorf("%s may use the NUMA nodes %s, want %s", who, got, want)
		}
	}
	left, right := n.start(sleeper, n.on(0, 0, 0)), n.start(sleeper, n.on(1, 0, 1))
	wantMems("a run on node 0", left, "0")
	wantMems("a run on node 1", right, "1")

	spanning := n.start(sleeper, n.on(0, 1, 0, 1))
	wantMems("a spanning run", spanning, "0-1")
	n.kill(spanning)
	wantMems("its neighbour, even after it has ended,", left, "0-1")
	wantMems("its other neighbour", right, "0-1")

	n.kill(left)
	n.kill(right)
	alone := n.start(sleeper, n.on(1, 0, 1))
	wantMems("a run after all of those", alone, "1")
	n.kill(alone)
	wantMems("a run whose CPU is not where its memory is", n.start(sleeper, n.on(0, 0, 1)), "0-1")
}
