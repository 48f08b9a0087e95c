// Package pack says which node suits a request best: the one where it does least to put free
// GPUs out of reach of the requests that are likely to follow.
//
// A [Demand] learns those requests from the arrivals, and sums them up as a [Score] for each
// model of GPU. Both are pure, and the same arrivals always give the same scores.
package pack

import (
	"slices"
	"strings"

	"github.com/muster/muster/structs"
)

const (
	// window is about how many arrivals are remembered. Older ones fade.
	window = 8192
	// maxAlike is the most that one task counts for, so that one sweep does not wipe out
	// what is known of everybody else.
	maxAlike = window / 32
	// forgotten is the weight below which a kind of request is dropped.
	forgotten = 0.25
)

// Demand is the recent requests for GPUs. The zero value has seen none.
type Demand struct {
	kinds    []kind // in the order of their first arrival
	position map[kindKey]int
	weight   float64 // of all kinds
	fresh    float64 // how much of that is not in scores

	scores map[string]*Score
	scored structs.MilliGPU // the size of the fleet that scores were made for
}

// kind is requests that are alike.
type kind struct {
	kindKey
	models structs.GPUModels
	weight float64
}

type kindKey struct {
	structs.Amounts
	modelNames string
}

// Observe counts the arrival of some like instances. Those without GPUs are passed over, as
// no choice of node could let them use one.
func (d *Demand) Observe(each structs.Amounts, models structs.GPUModels, count int) {
	if each.GPUs == 0 || count == 0 {
		return
	}
	key := kindKey{each, strings.Join(models, "\n")}
	at, known := d.position[key]
	if !known {
		if d.position == nil {
			d.position = map[kindKey]int{}
		}
		at, d.position[key] = len(d.kinds), len(d.kinds)
		d.kinds = append(d.kinds, kind{kindKey: key, models: models})
	}
	weight := float64(min(count, maxAlike))
	d.kinds[at].weight += weight
	d.weight, d.fresh = d.weight+weight, d.fresh+weight
	if d.weight > window {
		d.fade()
	}
}

func (d *Demand) fade() {
	for i := range d.kinds {
		d.kinds[i].weight *= 0.75
	}
	d.kinds = slices.DeleteFunc(d.kinds, func(k kind) bool { return k.weight < forgotten })
	clear(d.position)
	d.weight = 0
	for i, k := range d.kinds {
		d.position[k.kindKey] = i
		d.weight += k.weight
	}
}

// Fleet is how many GPUs there are of each model.
type Fleet map[string]structs.MilliGPU

// matching counts the GPUs of some models.
func (f Fleet) matching(models structs.GPUModels) (total structs.MilliGPU) {
	for model, gpus := range f {
		if models.Match(model) {
			total += gpus
		}
	}
	return total
}

// Scores returns a score for each model of a fleet, or nil if no GPU has been asked for. It
// works them out again only when a fifth of the demand or of the fleet is new.
func (d *Demand) Scores(fleet Fleet) map[string]*Score {
	if len(d.kinds) == 0 {
		return nil
	}
	size := fleet.matching(nil)
	if 5*d.fresh < d.weight && 5*max(size-d.scored, d.scored-size) <= size && len(d.scores) == len(fleet) {
		return d.scores
	}
	d.scores, d.fresh, d.scored = map[string]*Score{}, 0, size
	for model := range fleet {
		d.scores[model] = newScore(d.seenBy(model, fleet))
	}
	return d.scores
}

// seenBy returns the requests that a model can serve. One that has few GPUs to choose from
// is that much likelier to come to this model, and weighs more. Scarcity is the part of this
// model's GPUs that the choosy requests would take, were the fleet just full.
func (d *Demand) seenBy(model string, fleet Fleet) (kinds []kind, scarcity float64) {
	size := fleet.matching(nil)
	choices := map[string]structs.MilliGPU{} // the GPUs open to those that accept this model
	var all, choosy float64
	for _, k := range d.kinds {
		all += k.weight * float64(k.GPUs)
		choice, known := choices[k.modelNames]
		if !known {
			if k.models.Match(model) {
				choice = fleet.matching(k.models)
			}
			choices[k.modelNames] = choice
		}
		if choice == 0 {
			continue
		}
		k.weight *= float64(size) / float64(choice)
		if kinds = append(kinds, k); choice < size {
			choosy += k.weight * float64(k.GPUs)
		}
	}
	return kinds, min(choosy/all, 1)
}
