package fit

import (
	"cmp"

	"github.com/muster/muster/structs"
)

// exactNUMA is the most NUMA nodes of which every subset is tried.
const exactNUMA = 8

// span is a set of NUMA nodes that can hold a task, with what it costs to use
// them. Less is better in each.
type span struct {
	nodes    mask
	distance int // summed over its pairs

	cpuless    int // its nodes that have only memory, which is usually slow
	siblings   int // CPUs that the task would get without the rest of their core
	crowded    int // kinds of resource that its free GPUs would be left short of
	splitsCore int // an odd CPU would have to break up a free core
	cpusLeft   int
	memoryLeft structs.Bytes
}

// compareFit orders spans that are equally local.
func (a *span) compareFit(b *span) int {
	return cmp.Or(
		a.cpuless-b.cpuless, a.siblings-b.siblings, a.crowded-b.crowded, a.splitsCore-b.splitsCore,
		a.cpusLeft-b.cpusLeft, cmp.Compare(a.memoryLeft, b.memoryLeft),
	)
}

// rate fills in a zero span with the price of nodes, which together have free.
func (r *room) rate(s *span, nodes mask, free space) {
	s.nodes, s.cpusLeft, s.memoryLeft = nodes, free.cpus-r.need.cpus, free.memory-r.need.memory
	inCores, idleGPUs := 0, -r.shape.GPUs
	for a := range nodes.all() {
		inCores, idleGPUs = inCores+r.numa[a].inCores, idleGPUs+r.numa[a].gpuShare
		s.cpuless += oneIf(r.hardware.NUMA[a].CPUs.IsZero())
		for b := range (nodes & (bit(a) - 1)).all() {
			s.distance += r.distance(a, b)
		}
	}
	if r.threads > 1 {
		odd := r.need.cpus % r.threads
		s.siblings = max(0, r.need.cpus-odd-inCores)
		s.splitsCore = oneIf(odd > free.cpus-inCores)
	}
	if idleGPUs > 0 {
		cpus := r.cpuPerGPU * structs.MilliCPU(idleGPUs) / structs.MilliCPU(structs.WholeGPU)
		memory := r.memoryPerGPU / structs.Bytes(structs.WholeGPU) * structs.Bytes(idleGPUs)
		s.crowded = oneIf(r.need.cpus > 0 && structs.MilliCPU(s.cpusLeft)*structs.WholeCPU < cpus) + oneIf(s.memoryLeft < memory)
	}
}

// tightest returns the smallest span that has all that the shape needs, GPUs
// included, if there is one that the shape's policy allows.
func (r *room) tightest() (best span, found bool) {
	if r.match.mix == nil {
		return r.tightestWith(r.freeGPUs)
	}
	for _, vendor := range r.match.mix.vendors {
		if s, ok := r.tightestWith(r.freeGPUs & vendor); ok && (!found || s.nodes.len() < best.nodes.len()) {
			best, found = s, true
		}
	}
	return best, found
}

// tightestWith is tightest for GPUs that must come from pool.
func (r *room) tightestWith(pool mask) (span, bool) {
	n := r.need
	n.gpus, n.from = r.shape.GPUs.Devices(), pool
	return r.cover(n, 0, r.match.maxNUMA)
}

// cover adds to base as few NUMA nodes as it can, to meet n with at most limit in
// all. Of equally few it takes the nearest, then the best fit.
func (r *room) cover(n need, base mask, limit int) (span, bool) {
	among := r.useful &^ base
	free, extras := r.sum(base), limit-base.len()
	exact := among.len()
	if exact > exactNUMA {
		exact = 1
	}
	search := spanSearch{need: n}
	for extra := oneIf(!n.metBy(free)); extra <= min(exact, extras) && !search.found; extra++ {
		r.extend(&search, base, free, among, extra)
	}
	if search.found || exact == among.len() || exact >= extras {
		return search.best, search.found
	}
	return r.coverGreedily(n, base, among, limit)
}

type spanSearch struct {
	need  need
	best  span
	found bool
}

// extend tries nodes, which have free, with every choice of extra more from rest.
func (r *room) extend(search *spanSearch, nodes mask, free space, rest mask, extra int) {
	if extra == 0 {
		if search.need.metBy(free) {
			var s span
			r.rate(&s, nodes, free)
			if !search.found || cmp.Or(s.distance-search.best.distance, s.compareFit(&search.best)) < 0 {
				search.best, search.found = s, true
			}
		}
		return
	}
	for rest.len() >= extra {
		i := rest.first()
		rest &^= bit(i)
		r.extend(search, nodes|bit(i), free.plus(r.numa[i].space), rest, extra-1)
	}
}

// coverGreedily keeps adding the NUMA node that supplies most of what is missing,
// and of equals the nearest.
func (r *room) coverGreedily(n need, nodes, rest mask, limit int) (span, bool) {
	var distances [structs.MaxNUMANodes]int // from each of rest to all of nodes
	free, added := r.sum(nodes), nodes
	for !n.metBy(free) {
		if rest == 0 || nodes.len() >= limit {
			return span{}, false
		}
		missing := n.less(free)
		// Each resource counts by the part of it that is supplied, on this scale.
		const whole = 1 << 60
		perCPU, perByte, perGPU := whole/int64(max(missing.cpus, 1)), whole/int64(max(missing.memory, 1)), whole/int64(max(missing.gpus, 1))
		best, least := -1, int64(0)
		for i := range rest.all() {
			for j := range added.all() {
				distances[i] += r.distance(i, j)
			}
			left := missing.less(r.numa[i].space)
			lack := int64(left.cpus)*perCPU + int64(left.memory)*perByte + int64(left.gpus)*perGPU
			if best < 0 || lack < least || lack == least && distances[i] < distances[best] {
				best, least = i, lack
			}
		}
		added = bit(best)
		nodes, rest, free = nodes|added, rest&^added, free.plus(r.numa[best].space)
	}
	var s span
	r.rate(&s, nodes, free)
	return s, true
}
