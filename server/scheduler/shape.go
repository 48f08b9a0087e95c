package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// shape is a request, and the tasks that wait with it. It is of one instance, or it
// is a gang's and has parts.
type shape struct {
	*fit.Shape
	perNode int
	classes []bool // which classes of node are worth searching
	parts   []part // the hardest to place first

	need structs.Amounts // the least that one demand takes

	key     shapeKey
	buckets map[*lane]*bucket
	asleep  bool
	// fitsEmpty is whether it could ever fit, as of one version of the nodes.
	fitsEmpty bool
	judgedAt  uint64
	// wantsAll is whether every node is of use to it, likewise.
	wantsAll   bool
	surveyedAt uint64
}

// part is the instances of one task that are placed together.
type part struct {
	*shape
	task, first   int // first is an index
	count, quorum int
}

type shapeKey struct {
	fit.Key
	// A limit per node depends on where a task's other instances are, so such a
	// task shares its shape with no other.
	only taskID
	gang string
}

func keyOf(job *structs.Job, id taskID) (key shapeKey) {
	if id.task == wholeGang {
		for i := range job.Spec.Tasks {
			if task := &job.Spec.Tasks[i]; !task.Helper {
				key.gang += fmt.Sprintf("%d %#v %d %d %d;", i, fit.KeyOf(task, job.Account), *task.Count, task.MinCount, task.PerNode)
			}
		}
		return key
	}
	task := &job.Spec.Tasks[id.task]
	if key.Key = fit.KeyOf(task, job.Account); task.PerNode > 0 {
		key.only = id
	}
	return key
}

func newShape(spec *structs.JobSpec, task int, account string) *shape {
	if task != wholeGang {
		return &shape{Shape: fit.NewShape(&spec.Tasks[task], account), perNode: spec.Tasks[task].PerNode, need: spec.Tasks[task].Amounts()}
	}
	gang := &shape{}
	for i := range spec.Tasks {
		if task := &spec.Tasks[i]; !task.Helper && *task.Count > 0 {
			gang.parts = append(gang.parts, part{shape: newShape(spec, i, account), task: i, count: *task.Count, quorum: task.Quorum()})
			gang.need = gang.need.Plus(task.Amounts(), task.Quorum())
		}
	}
	// This order owes nothing to that of the job file, so neither does whether it fits.
	slices.SortFunc(gang.parts, func(a, b part) int {
		return -cmp.Or(cmp.Compare(a.fussiness(), b.fussiness()), cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.CPUs, b.CPUs),
			cmp.Compare(a.Memory, b.Memory), cmp.Compare(spec.Tasks[b.task].Name, spec.Tasks[a.task].Name))
	})
	return gang
}

// fussiness counts the ways in which a shape rules out nodes that have room.
func (sh *shape) fussiness() (n int) {
	for _, fussy := range []bool{sh.Exclusive, len(sh.Require) > 0, len(sh.GPUModels) > 0, sh.GPUMemory > 0, sh.NUMA == structs.NUMARequire} {
		if fussy {
			n++
		}
	}
	return n
}

// wants reports whether a node is of the kind that a shape, or its hardest part, runs on.
func (sh *shape) wants(node *structs.Node) bool {
	if sh.parts != nil {
		return sh.parts[0].wants(node)
	}
	if len(sh.Require)+len(sh.GPUModels) == 0 && sh.GPUMemory == 0 {
		return len(node.Hardware.GPUs) >= sh.GPUs.Devices() && (node.Owner == "" || node.Owner == sh.Account)
	}
	return sh.Match(node).Refusal == fit.Fits
}

// mayFit reports whether some changed nodes make a sleeping shape worth a search.
func (sh *shape) mayFit(changed []*structs.Ledger) bool {
	// Beyond this many nodes, asking the index is quicker than asking each.
	const few = 32
	if sh.parts != nil {
		return slices.ContainsFunc(sh.parts, func(p part) bool { return p.mayFit(changed) })
	}
	return len(changed) > few || slices.ContainsFunc(changed, func(ledger *structs.Ledger) bool {
		return freeOf(ledger).holds(sh.Shape) && sh.Check(sh.Match(ledger.Node), ledger) == fit.Fits
	})
}
