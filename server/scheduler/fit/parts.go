package fit

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// part is what a task takes from one NUMA node.
type part struct {
	numa     int // its position
	portions [2]portion
}

// The resources, as indexes of part.portions.
const (
	ofCPUs = iota
	ofMemory
)

// portion is a part's amount of one resource.
type portion struct {
	free, taken int64
	weight      int64 // its claim, against the task's other parts
}

// divide shares the task's CPUs and memory among the NUMA nodes of c. It appends
// the parts in the order of their NUMA nodes.
func (r *room) divide(c *choice, parts []part) []part {
	nodes, ignore := c.span.nodes, r.shape.NUMA == structs.NUMAIgnore
	if ignore || r.shape.Exclusive {
		nodes = r.useful
	}
	for i := range nodes.all() {
		free, weight := &r.numa[i], int64(0)
		if !ignore {
			weight = int64((free.gpus & c.gpus).len())
		}
		parts = append(parts, part{numa: i})
		portions := &parts[len(parts)-1].portions
		portions[ofCPUs] = portion{free: int64(free.cpus), weight: weight}
		portions[ofMemory] = portion{free: int64(free.memory), weight: weight}
	}
	switch {
	case r.shape.Exclusive:
		for i := range parts {
			parts[i].portions[ofMemory].taken = parts[i].portions[ofMemory].free
		}
	case len(parts) == 1:
		parts[0].portions[ofCPUs].taken, parts[0].portions[ofMemory].taken = int64(r.need.cpus), int64(r.need.memory)
	default:
		slices.SortFunc(parts, func(a, b part) int { return r.compareParts(&a, &b, c.gpus) })
		deal(parts, ofCPUs, int64(r.need.cpus), int64(r.threads))
		if r.need.cpus > 0 {
			// The kernel looks for pages beside the CPU that asks.
			for i := range parts {
				parts[i].portions[ofMemory].weight = parts[i].portions[ofCPUs].taken
			}
		}
		deal(parts, ofMemory, int64(r.need.memory), int64(structs.MiB))
		slices.SortFunc(parts, func(a, b part) int { return a.numa - b.numa })
	}
	return parts
}

// compareParts puts first the NUMA nodes to use up: those of the task's own GPUs,
// then those that others would miss least.
func (r *room) compareParts(a, b *part, gpus mask) int {
	cpuless := func(p *part) int { return oneIf(r.hardware.NUMA[p.numa].CPUs.IsZero()) }
	untouched := func(p *part) int {
		free := &r.numa[p.numa]
		return oneIf(free.memory == r.hardware.NUMA[p.numa].Memory && free.gpus&gpus == 0)
	}
	x, y := &r.numa[a.numa], &r.numa[b.numa]
	return cmp.Or(
		cmp.Compare(b.portions[ofCPUs].weight, a.portions[ofCPUs].weight), cpuless(a)-cpuless(b), untouched(a)-untouched(b),
		cmp.Compare(x.gpuShare, y.gpuShare), cmp.Compare(x.cpus, y.cpus), cmp.Compare(x.memory, y.memory), a.numa-b.numa,
	)
}

// deal takes total of one resource from parts: by weight and in whole units as far
// as that goes, and the rest in order.
func deal(parts []part, resource int, total, unit int64) {
	var weights int64
	for i := range parts {
		weights += parts[i].portions[resource].weight
	}
	left := total
	for i := range parts {
		if p := &parts[i].portions[resource]; p.weight > 0 {
			p.taken = min(total/unit*p.weight/weights, p.free/unit) * unit
			left -= p.taken
		}
	}
	for i := range parts {
		p := &parts[i].portions[resource]
		more := min(left, p.free-p.taken)
		p.taken, left = p.taken+more, left-more
	}
}
