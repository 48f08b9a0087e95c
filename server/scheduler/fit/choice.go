package fit

import (
	"cmp"

	"github.com/muster/muster/structs"
)

// choice is a set of GPUs and the NUMA nodes to go with them.
type choice struct {
	gpus  mask
	mixed bool // they are of several models
	links int  // the sum of their pairs' scores
	homes int  // how many NUMA nodes they are attached to
	span  span

	severed    int // the scores of their links to free GPUs, which are lost to others
	neighbours int // free GPUs on their NUMA nodes
}

func (a *choice) compare(b *choice) int {
	return cmp.Or(
		b.links-a.links,
		a.span.nodes.len()-b.span.nodes.len(), a.homes-b.homes, a.span.distance-b.span.distance,
		a.severed-b.severed, a.neighbours-b.neighbours, a.span.compareFit(&b.span),
	)
}

// link is the score of the path between two GPUs, or zero if it is unknown.
func link(gpus []structs.GPU, a, b int) int {
	if links := gpus[min(a, b)].Links; a != b && len(links) > 0 {
		return int(links[max(a, b)])
	}
	return 0
}

// linksTo sums the scores from one GPU to others.
func (r *room) linksTo(gpu int, others mask) int {
	total := 0
	for other := range others.all() {
		total += link(r.hardware.GPUs, gpu, other)
	}
	return total
}

// choose picks the GPUs and NUMA nodes of a shape that fits.
func (r *room) choose() choice {
	if r.shape.GPUs == 0 {
		if r.shape.NUMA == structs.NUMAIgnore {
			return choice{}
		}
		tightest, _ := r.tightest()
		return choice{span: tightest}
	}
	search := gpuSearch{count: r.shape.GPUs.Devices()}
	for i, free := range r.ledger.GPUs {
		if free == structs.WholeGPU {
			search.idle |= bit(i)
		}
	}
	switch mix := r.match.mix; {
	case !r.shape.GPUs.Whole():
		// Let in emptier GPUs only when the fuller ones will not do.
		for pool := mask(0); !search.found && pool != r.freeGPUs; {
			pool |= r.fullest(r.freeGPUs &^ pool)
			r.searchPool(&search, pool)
		}
	case mix == nil:
		r.searchPool(&search, r.freeGPUs)
	default:
		for _, model := range mix.models {
			r.searchPool(&search, r.freeGPUs&model)
		}
		if !search.found {
			for _, vendor := range mix.vendors {
				r.searchPool(&search, r.freeGPUs&vendor)
			}
			search.best.mixed = true
		}
	}
	return search.best
}

// fullest returns those of gpus that have the least free.
func (r *room) fullest(gpus mask) mask {
	var fullest mask
	least := structs.WholeGPU
	for i := range gpus.all() {
		switch free := r.ledger.GPUs[i]; {
		case free < least:
			fullest, least = bit(i), free
		case free == least:
			fullest |= bit(i)
		}
	}
	return fullest
}
