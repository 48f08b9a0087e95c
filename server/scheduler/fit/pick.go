package fit

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// Pick chooses exact resources for a shape of which [Shape.Check] said Fits.
func (s *Shape) Pick(m Match, l *structs.Ledger) (structs.Grant, Locality) {
	var r room
	r.survey(s, m, l)
	r.appraise()
	c := r.choose()

	grant := structs.Grant{Ports: s.pickPorts(l), Exclusive: s.Exclusive}
	if c.gpus != 0 {
		grant.GPUs = make([]structs.GPUShare, 0, c.gpus.len())
		for i := range c.gpus.all() {
			grant.GPUs = append(grant.GPUs, structs.GPUShare{ID: r.hardware.GPUs[i].ID, Share: s.gpuShare()})
		}
	}
	parts := r.divide(&c, make([]part, 0, exactNUMA))
	switch {
	case s.Exclusive:
		grant.CPUs = l.Pool
	case s.CPUs.Whole():
		grant.CPUs = r.pickCPUs(parts)
	default:
		grant.Share = s.CPUs
	}
	grant.Memory = make([]structs.NUMAMemory, 0, len(parts))
	for _, p := range parts {
		// A task may always use the memory beside its CPUs.
		if numa := &r.hardware.NUMA[p.numa]; p.memory.taken > 0 || p.cpus.taken > 0 && numa.Memory > 0 {
			grant.Memory = append(grant.Memory, structs.NUMAMemory{NUMA: numa.ID, Bytes: structs.Bytes(p.memory.taken)})
		}
	}
	return grant, c.nearness().shortOf(m.ideal)
}

// part is what a task takes from one NUMA node.
type part struct {
	numa         int // its position
	cpus, memory portion
}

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
		free, gpus := &r.numa[i], int64((r.numa[i].gpus & c.gpus).len())
		if ignore {
			gpus = 0
		}
		parts = append(parts, part{i, portion{free: int64(free.cpus), weight: gpus}, portion{free: int64(free.memory), weight: gpus}})
	}
	switch {
	case r.shape.Exclusive:
		for i := range parts {
			parts[i].memory.taken = parts[i].memory.free
		}
	case len(parts) == 1:
		parts[0].cpus.taken, parts[0].memory.taken = int64(r.need.cpus), int64(r.need.memory)
	default:
		slices.SortFunc(parts, func(a, b part) int { return r.compareParts(&a, &b, c.gpus) })
		deal(parts, int64(r.need.cpus), int64(r.threads), func(p *part) *portion { return &p.cpus })
		if r.need.cpus > 0 && !ignore {
			// The kernel looks for pages beside the CPU that asks.
			for i := range parts {
				parts[i].memory.weight = parts[i].cpus.taken
			}
		}
		deal(parts, int64(r.need.memory), int64(structs.MiB), func(p *part) *portion { return &p.memory })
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
	return cmp.Or(
		cmp.Compare(b.cpus.weight, a.cpus.weight), cpuless(a)-cpuless(b), untouched(a)-untouched(b),
		cmp.Compare(r.numa[a.numa].gpuShare, r.numa[b.numa].gpuShare),
		cmp.Compare(a.cpus.free, b.cpus.free), cmp.Compare(a.memory.free, b.memory.free), a.numa-b.numa,
	)
}

// deal takes total of one resource from parts: by weight and in whole units as far
// as that goes, and the rest in order.
func deal(parts []part, total, unit int64, resource func(*part) *portion) {
	var weights int64
	for i := range parts {
		weights += resource(&parts[i]).weight
	}
	left := total
	for i := range parts {
		if p := resource(&parts[i]); p.weight > 0 {
			p.taken = min(total/unit*p.weight/weights, p.free/unit) * unit
			left -= p.taken
		}
	}
	for i := range parts {
		p := resource(&parts[i])
		more := min(left, p.free-p.taken)
		p.taken, left = p.taken+more, left-more
	}
}
