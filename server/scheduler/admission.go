package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"sync"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// Admission measures new jobs against the nodes. It remembers its verdicts until a
// node changes, so a stream of like jobs costs one look at the fleet. The zero
// value is ready, and safe for concurrent use.
type Admission struct {
	mu           sync.Mutex
	nodesVersion uint64
	verdicts     map[fit.Key]verdict
}

// maxVerdicts bounds the memory that a stream of unlike jobs can take.
const maxVerdicts = 4096

type verdict struct {
	size
	obstacles string // why no node could hold it; empty if one could
}

type size struct {
	cpus   structs.MilliCPU
	memory structs.Bytes
}

// Admit fills in the CPUs and memory that a normalized spec leaves unstated. It
// returns what the user should know, and whether some task fits on no node even
// when that node is empty.
func (a *Admission) Admit(state *fsm.State, spec *structs.JobSpec, account string) (notices []string, unplaceable bool) {
	var obstacles []string
	for i := range spec.Tasks {
		task := &spec.Tasks[i]
		v := a.judge(state, task, account)
		if task.CPUs == 0 || task.Memory == 0 && (task.GPUs > 0 || v.memory != structs.DefaultMemory(v.cpus)) {
			notices = append(notices, fmt.Sprintf("task %s gets cpus = %v and memory = %q; set them to choose otherwise",
				task.Name, v.cpus, v.memory))
		}
		task.CPUs, task.Memory = v.cpus, v.memory
		if v.obstacles != "" {
			obstacles = append(obstacles, fmt.Sprintf("no node could hold task %s: %s", task.Name, v.obstacles))
		}
	}
	if spec.Gang && obstacles == nil {
		if shortfall := gangShortfall(spec, account, emptyNodes(state)); shortfall != "" {
			obstacles = append(obstacles, "even on an empty cluster, "+shortfall)
		}
	}
	return append(obstacles, notices...), obstacles != nil
}

// emptyNodes yields each node as it would be with nothing on it and nothing wrong.
func emptyNodes(state *fsm.State) iter.Seq[*structs.Ledger] {
	return func(yield func(*structs.Ledger) bool) {
		for ledger := range state.Ledgers(0) {
			node := ledger.Node
			if node.Presence != structs.NodeRemoved && !yield(structs.NewLedger(&structs.Node{ID: node.ID, NodeProfile: node.NodeProfile})) {
				return
			}
		}
	}
}

func (a *Admission) judge(state *fsm.State, task *structs.TaskSpec, account string) verdict {
	key := fit.KeyOf(task, account)
	a.mu.Lock()
	v, known := a.verdicts[key]
	known = known && a.nodesVersion == state.NodesVersion()
	a.mu.Unlock()
	if known {
		return v
	}

	v = judge(state, *task, account)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.verdicts == nil || a.nodesVersion != state.NodesVersion() || len(a.verdicts) == maxVerdicts {
		a.verdicts, a.nodesVersion = map[fit.Key]verdict{}, state.NodesVersion()
	}
	a.verdicts[key] = v
	return v
}

func judge(state *fsm.State, task structs.TaskSpec, account string) verdict {
	// The size if no node could run it, and the most for a task without GPUs.
	plain := size{cpus: cmp.Or(task.CPUs, structs.MilliCPU(task.GPUs.Devices())*structs.WholeCPU)}
	plain.memory = cmp.Or(task.Memory, structs.DefaultMemory(plain.cpus))
	stated := size{task.CPUs, task.Memory}
	task.CPUs, task.Memory = plain.cpus, plain.memory
	shape := *fit.NewShape(&task, account)

	var (
		best     size
		refusals tally
	)
	for ledger := range state.Ledgers(0) {
		node := ledger.Node
		if node.Presence == structs.NodeRemoved {
			continue
		}
		here := defaultSize(stated, plain, shape.GPUs, &node.Hardware)
		shape.CPUs, shape.Memory = here.cpus, here.memory
		switch refusal := shape.Match(node).Refusal; {
		case refusal != fit.Fits:
			refusals.refused[refusal]++
		case here == stated || shape.GPUs == 0 && here == plain:
			return verdict{size: here}
		case best == size{} || (shape.GPUs > 0) == here.less(best):
			best = here // the smallest node's with GPUs, and else the largest that fits
		}
	}
	if best == (size{}) {
		return verdict{size: plain, obstacles: refusals.String()}
	}
	return verdict{size: best}
}

func (s size) less(other size) bool {
	return cmp.Or(cmp.Compare(s.memory, other.memory), cmp.Compare(s.cpus, other.cpus)) < 0
}

// defaultSize completes a request for one node. A task with GPUs gets three
// quarters of their share of the node, which leaves some for work without GPUs.
func defaultSize(stated, plain size, gpus structs.MilliGPU, hardware *structs.Hardware) size {
	if gpus == 0 || len(hardware.GPUs) == 0 {
		return size{plain.cpus, cmp.Or(stated.memory, max(min(plain.memory, hardware.Memory()), structs.MinMemory))}
	}
	share := 0.75 * float64(gpus) / float64(structs.MilliGPU(len(hardware.GPUs))*structs.WholeGPU)
	cpus := max(structs.MilliCPU(share*float64(hardware.CPUs.Len())*float64(structs.WholeCPU)), 1)
	memory := max(structs.Bytes(share*float64(hardware.Memory())), structs.MinMemory)
	return size{
		cmp.Or(stated.cpus, roundDown(cpus, structs.WholeCPU)),
		cmp.Or(stated.memory, roundDown(roundDown(memory, structs.MiB), structs.GiB)),
	}
}

// roundDown rounds to a whole number of units, unless that would leave nothing.
func roundDown[T ~int64](amount, unit T) T { return cmp.Or(amount/unit*unit, amount) }
