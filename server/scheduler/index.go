package scheduler

import (
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// free is a ledger's totals. A shape that they do not hold cannot fit.
type free struct {
	gpus   structs.MilliGPU // the wholly free GPUs, plus the largest free part of another
	cpu    structs.MilliCPU
	memory structs.Bytes
}

func freeOf(ledger *structs.Ledger) free {
	whole, part := ledger.FreeGPUs()
	return free{structs.MilliGPU(whole)*structs.WholeGPU + part, max(ledger.FreeCPU(), 0), ledger.FreeMemory()}
}

func (f free) holds(s *fit.Shape) bool {
	return f.gpus >= s.GPUs && f.cpu >= s.CPUs && f.memory >= s.Memory
}

// slack orders nodes for a best fit, fullest first: by free GPUs in eighths, then
// free memory in powers of two, then free CPU. Rounding the first two puts nodes in
// a few shelves, on each of which one seek finds those with enough CPU.
type slack uint64

const (
	cpuBits    = 24 // holds MaxCPUs in thousandths
	memoryBits = 6
	gpuStep    = structs.WholeGPU / 8

	cpuMask    slack = 1<<cpuBits - 1
	memoryMask slack = (1<<memoryBits - 1) << cpuBits

	// A level is the slacks of nodes with one number of wholly free GPUs.
	oneLevel = slack(structs.WholeGPU/gpuStep) << (memoryBits + cpuBits)
	noLevel  = ^slack(0)
)

func (f free) slack() slack {
	return slack(f.gpus/gpuStep)<<(memoryBits+cpuBits) | slack(bits.Len64(uint64(f.memory)))<<cpuBits | slack(f.cpu)
}

// atLeast returns the lowest slack from s on that has need's memory and CPU.
func (s slack) atLeast(need slack) slack {
	switch {
	case s&memoryMask < need&memoryMask:
		return s&^(memoryMask|cpuMask) | need&(memoryMask|cpuMask)
	case s&cpuMask < need&cpuMask:
		return s&^cpuMask | need&cpuMask
	default:
		return s
	}
}

func (s slack) level() slack { return s - s%oneLevel }

func (s slack) nextShelf() slack { return (s | cpuMask) + 1 }

// entry is a node in the index.
type entry struct {
	class  int32
	id     structs.NodeID
	slack  slack
	ledger *structs.Ledger
}

func newEntry(class int32, ledger *structs.Ledger) entry {
	return entry{class: class, id: ledger.Node.ID, slack: freeOf(ledger).slack(), ledger: ledger}
}

// index holds the nodes that take work, by class and slack.
type index struct{ tree *btree.BTreeG[entry] }

func newIndex() *index {
	return &index{newTree(func(a, b entry) bool {
		if a.class != b.class {
			return a.class < b.class
		}
		return a.slack < b.slack || a.slack == b.slack && a.id < b.id
	})}
}

// snapshot costs O(1). Neither copy sees the other's changes.
func (x *index) snapshot() *index { return &index{x.tree.Copy()} }

// replace swaps a node's entry. The zero entry stands for none.
func (x *index) replace(before, after entry) {
	if before.ledger != nil {
		x.tree.Delete(before)
	}
	if after.ledger != nil && after.ledger.Node.Open() {
		x.tree.Set(after)
	}
}

// stripe is one of several like parts of the fleet. The zero value is all of it.
type stripe struct{ number, of uint32 }

func (s stripe) has(id structs.NodeID) bool {
	// Fibonacci hashing, so that no pattern in the order of joining skews a stripe.
	return uint32(uint64(uint32(id)*0x9e3779b9)*uint64(s.of)>>32) == s.number
}

// gather appends the fullest nodes of a class and stripe whose totals hold s. It
// stops at width of them, and gives up on a shelf after width misses; complete says
// that it did neither.
func (x *index) gather(into []entry, class int32, part stripe, s *fit.Shape, width int) (_ []entry, complete bool) {
	need := free{s.GPUs, s.CPUs, s.Memory}.slack()
	limit := len(into) + width
	complete = true
	for from, more := need, true; more; {
		more = false
		misses := 0
		x.tree.Ascend(entry{class: class, slack: from}, func(e entry) bool {
			switch enough := e.slack.atLeast(need); {
			case e.class != class:
			case enough != e.slack:
				from, more = enough, true
			case !part.has(e.id):
				return true
			case len(into) == limit:
				complete = false
			case freeOf(e.ledger).holds(s):
				into = append(into, e)
				return true
			case misses < width:
				misses++
				return true
			default:
				from, more, complete = e.slack.nextShelf(), true, false
			}
			return false
		})
	}
	return into, complete
}
