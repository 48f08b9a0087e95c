package fit

import (
	"cmp"

	"github.com/muster/muster/structs"
)

const (
	// exactGPUs is the most GPUs of which every subset is tried.
	exactGPUs = 16
	// greedyStarts is how many GPUs a set is grown from, where there are more.
	greedyStarts = 12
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

type gpuSearch struct {
	count int
	idle  mask // the wholly free GPUs, acceptable or not
	best  choice
	found bool

	// The last span that was looked for. Sets that are tried in turn often share it.
	last struct {
		home, among mask
		span        span
		found       bool
	}
}

// searchPool offers the search sets of GPUs from pool. If tightestWith finds room
// for any, one of these has room too: that is what makes Check exact.
func (r *room) searchPool(search *gpuSearch, pool mask) {
	switch {
	case pool.len() < search.count:
	case pool.len() <= exactGPUs && r.useful.len() <= exactNUMA:
		r.tryAll(search, 0, 0, pool)
	default:
		if tightest, found := r.tightestWith(pool); found {
			r.tryGreedily(search, pool&r.sum(tightest.nodes).gpus, tightest.nodes)
			r.tryGreedily(search, pool, r.useful)
		}
	}
}

// tryAll completes gpus, whose score is links, in every way from rest.
func (r *room) tryAll(search *gpuSearch, gpus mask, links int, rest mask) {
	missing := search.count - gpus.len()
	if missing == 0 {
		r.consider(search, gpus, links, r.useful)
		return
	}
	for rest.len() >= missing {
		i := rest.first()
		rest &^= bit(i)
		r.tryAll(search, gpus|bit(i), links+r.linksTo(i, gpus), rest)
		// A set with a twin of i in its place would be no better.
		for twin := i + 1; r.match.twins.has(twin); twin++ {
			rest &^= bit(twin)
		}
	}
}

// tryGreedily grows sets from GPUs that are spread evenly through pool.
func (r *room) tryGreedily(search *gpuSearch, pool, among mask) {
	stride, passed := (pool.len()+greedyStarts-1)/greedyStarts, 0
	for start := range pool.all() {
		if passed%stride == 0 {
			gpus, links := r.grow(start, pool, search.count)
			r.consider(search, gpus, links, among)
		}
		passed++
	}
}

// grow keeps adding the GPU that is best linked to those it has, and of equals one
// that brings in no new NUMA node.
func (r *room) grow(start int, pool mask, count int) (gpus mask, links int) {
	var gains [structs.MaxGPUs]int
	gpus, near := bit(start), r.anywhere
	for last := start; gpus.len() < count; {
		if at := r.hardware.NUMAPosition(r.hardware.GPUs[last].NUMA); at >= 0 {
			near |= r.numa[at].gpus
		}
		best := -1
		for i := range (pool &^ gpus).all() {
			gains[i] += link(r.hardware.GPUs, last, i)
			if best < 0 || gains[i] > gains[best] || gains[i] == gains[best] && near.has(i) && !near.has(best) {
				best = i
			}
		}
		gpus, links, last = gpus|bit(best), links+gains[best], best
	}
	return gpus, links
}

// consider keeps gpus if they are the best so far, and the rest of the task fits
// beside them on NUMA nodes from among.
func (r *room) consider(search *gpuSearch, gpus mask, links int, among mask) {
	if search.found && links < search.best.links {
		return
	}
	c, home := choice{gpus: gpus, links: links}, r.home(gpus)
	if r.shape.NUMA != structs.NUMAIgnore {
		if search.found && links == search.best.links && home.len() > search.best.span.nodes.len() {
			return
		}
		last := &search.last
		if last.home != home || last.among != among || among == 0 {
			last.home, last.among = home, among
			last.span, last.found = r.cover(r.need, home, among, r.match.maxNUMA)
		}
		if !last.found {
			return
		}
		c.span, c.homes = last.span, max(home.len(), 1)
	}
	for i := range gpus.all() {
		c.severed += r.linksTo(i, search.idle&^gpus)
	}
	c.neighbours = (r.sum(home).gpus & search.idle).len()
	if !search.found || c.compare(&search.best) < 0 {
		search.best, search.found = c, true
	}
}
