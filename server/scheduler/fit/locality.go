package fit

// Locality is how much worse placed a grant is than the one that its shape would
// get on the same hardware when empty. Zero is no worse, and less is better.
type Locality uint16

// The costs, each of which outweighs any amount of those before it.
const (
	fartherNUMA Locality = 1 << 0  // as few NUMA nodes, but farther apart
	extraNUMA   Locality = 1 << 1  // for each NUMA node too many
	weakerLinks Locality = 1 << 8  // for each percent of link score that is lost
	mixedModels Locality = 1 << 15 // GPUs of several models
)

// nearness is the part of a choice that the task itself feels.
type nearness struct {
	links, distance int
	nodes           uint8
	mixed           bool
}

func (s span) nearness() nearness {
	return nearness{distance: s.distance, nodes: uint8(s.nodes.len())}
}

func (c choice) nearness() nearness {
	n := c.span.nearness()
	n.links, n.mixed = c.links, c.mixed
	return n
}

// shortOf prices what n lacks of the ideal.
func (n nearness) shortOf(ideal nearness) Locality {
	var cost Locality
	if n.mixed && !ideal.mixed {
		cost += mixedModels
	}
	if lost := ideal.links - n.links; lost > 0 {
		cost += weakerLinks * Locality(min(1+100*float64(lost)/float64(max(ideal.links, lost)), 100))
	}
	switch {
	case n.nodes > ideal.nodes:
		cost += extraNUMA * Locality(n.nodes-ideal.nodes)
	case n.nodes == ideal.nodes && n.distance > ideal.distance:
		cost += fartherNUMA
	}
	return cost
}
