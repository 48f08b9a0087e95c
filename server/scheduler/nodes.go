package scheduler

import (
	"slices"

	"github.com/muster/muster/server/scheduler/pack"
	"github.com/muster/muster/structs"
)

// nodes is the applier's record of every node.
type nodes struct {
	entries  []entry // by id
	index    *index
	classes  []class
	rackOf   []int           // by id
	racks    map[string]int  // numbers the values of the rack label
	capacity structs.Amounts // of the nodes that are open
	fleet    pack.Fleet      // likewise

	empty   *index // of the open nodes with nothing on them, as of emptyAt
	emptyAt uint64
}

// class is what rules out many nodes at once, so that a search need not step over
// them. A fleet has few.
type class struct {
	owner string
	model string // of all its GPUs; empty if it has none, or several
	mixed bool
}

func classOf(node *structs.Node) class {
	gpus := node.Hardware.GPUs
	switch {
	case len(gpus) == 0:
		return class{owner: node.Owner}
	case slices.ContainsFunc(gpus, func(gpu structs.GPU) bool { return gpu.Model != gpus[0].Model }):
		return class{owner: node.Owner, mixed: true}
	default:
		return class{owner: node.Owner, model: gpus[0].Model}
	}
}

func newNodes() *nodes {
	return &nodes{index: newIndex(), racks: map[string]int{}, fleet: pack.Fleet{}}
}

// sync enters a ledger, and reports whether it differs from what was expected.
func (n *nodes) sync(ledger *structs.Ledger) bool {
	id := int(ledger.Node.ID)
	if id >= len(n.entries) {
		n.entries = append(n.entries, make([]entry, id+1-len(n.entries))...)
		n.rackOf = append(n.rackOf, make([]int, id+1-len(n.rackOf))...)
	}
	before := n.entries[id]
	class := before.class
	switch {
	case before.ledger == nil || before.ledger.Node != ledger.Node:
		class, n.rackOf[id] = n.classNumber(classOf(ledger.Node)), n.rackNumber(ledger.Node.Labels[rackLabel])
		n.capacity = n.capacity.Plus(offered(before.ledger), -1).Plus(offered(ledger), 1)
		n.fleet[n.classes[before.class].model] -= offered(before.ledger).GPUs
		n.fleet[n.classes[class].model] += offered(ledger).GPUs
	case before.ledger.Equal(ledger):
		return false
	}
	n.entries[id] = newEntry(class, ledger)
	n.index.replace(before, n.entries[id])
	return true
}

func offered(ledger *structs.Ledger) structs.Amounts {
	if ledger == nil || !ledger.Node.Open() {
		return structs.Amounts{}
	}
	return ledger.Node.Hardware.Amounts()
}

// emptied returns an index of the nodes as they would be with nothing on them.
func (n *nodes) emptied(version uint64) *index {
	if n.emptyAt != version {
		n.empty, n.emptyAt = newIndex(), version
		for _, e := range n.entries {
			if e.ledger != nil {
				n.empty.replace(entry{}, newEntry(e.class, structs.NewLedger(e.ledger.Node)))
			}
		}
	}
	return n.empty
}

// record notes an entry that the applier has put in the index.
func (n *nodes) record(e entry) { n.entries[e.id] = e }

func (n *nodes) classNumber(c class) int32 {
	number := slices.Index(n.classes, c)
	if number < 0 {
		number, n.classes = len(n.classes), append(n.classes, c)
	}
	return int32(number)
}

func (n *nodes) rackNumber(name string) int {
	number, known := n.racks[name]
	if !known {
		number = len(n.racks)
		n.racks[name] = number
	}
	return number
}

// classify tells a shape about the classes that it has not seen.
func (n *nodes) classify(sh *shape) {
	for _, part := range sh.parts {
		n.classify(part.shape)
	}
	if sh.parts != nil {
		return
	}
	for _, c := range n.classes[len(sh.classes):] {
		sh.classes = append(sh.classes, (c.owner == "" || c.owner == sh.Account) && (c.mixed || sh.GPUModels.Match(c.model)))
	}
}
