package fit

import "github.com/muster/muster/structs"

const (
	// exactGPUs is the most GPUs of which every subset is tried.
	exactGPUs = 16
	// greedyStarts is how many GPUs a set is grown from, where there are more.
	greedyStarts = 12
)

// gpuSearch keeps the best of the sets of count GPUs that it is offered.
type gpuSearch struct {
	count int
	idle  mask // the wholly free GPUs, acceptable or not
	best  choice
	found bool

	// The last span that was looked for. Sets that are tried in turn often share it.
	last struct {
		home        mask
		span        span
		made, found bool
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
		r.tryGreedily(search, pool)
	}
}

// tryAll completes gpus, whose score is links, in every way from rest.
func (r *room) tryAll(search *gpuSearch, gpus mask, links int, rest mask) {
	missing := search.count - gpus.len()
	if missing == 0 {
		r.consider(search, gpus, links)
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

// tryGreedily offers sets from within the tightest span, which are sure of room,
// and then the best-linked set that it can find anywhere in pool.
func (r *room) tryGreedily(search *gpuSearch, pool mask) {
	tightest, found := r.tightestWith(pool)
	if !found {
		return
	}
	local := pool & r.sum(tightest.nodes).gpus
	for start := range local.sample(greedyStarts).all() {
		gpus, links := r.grow(start, local, search.count)
		r.keepIfBest(search, gpus, links, &tightest)
	}
	if local == pool {
		return
	}
	best, mostLinks := mask(0), search.best.links
	for start := range pool.sample(greedyStarts).all() {
		if gpus, links := r.grow(start, pool, search.count); links > mostLinks {
			best, mostLinks = gpus, links
		}
	}
	if best != 0 {
		r.consider(search, best, mostLinks)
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

// consider offers gpus to the search if the rest of the task fits beside them.
func (r *room) consider(search *gpuSearch, gpus mask, links int) {
	if search.found && links < search.best.links {
		return
	}
	home, last := r.home(gpus), &search.last
	if search.found && links == search.best.links && home.len() > search.best.span.nodes.len() && r.shape.NUMA != structs.NUMAIgnore {
		return
	}
	if !last.made || last.home != home {
		last.home, last.made = home, true
		last.span, last.found = r.cover(r.need, home, r.match.maxNUMA)
	}
	if last.found {
		r.keepIfBest(search, gpus, links, &last.span)
	}
}

func (r *room) keepIfBest(search *gpuSearch, gpus mask, links int, beside *span) {
	c, home := choice{gpus: gpus, links: links}, r.home(gpus)
	if r.shape.NUMA != structs.NUMAIgnore {
		c.span, c.homes = *beside, max(home.len(), 1)
	}
	for i := range gpus.all() {
		c.severed += r.linksTo(i, search.idle&^gpus)
	}
	c.neighbours = (r.sum(home).gpus & search.idle).len()
	if !search.found || c.compare(&search.best) < 0 {
		search.best, search.found = c, true
	}
}
