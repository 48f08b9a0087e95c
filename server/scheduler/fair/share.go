package fair

import (
	"math"

	"github.com/muster/muster/structs"
)

const (
	// HalfLife is how long it takes for past use to count half.
	HalfLife = structs.Day
	// horizon weighs what is held against what was: it counts as if kept this much
	// longer. So a burst of starts is shared at once, and the rounding that whole GPUs
	// force on it is made up over time.
	horizon = structs.Hour
	// queueHorizon is shorter, since weights are a promise: what is held is rounded in favour
	// of the lighter queue, and only past use makes that up.
	queueHorizon = 15 * structs.Minute
)

// meanLife is the time constant of the decay, in seconds.
var meanLife = HalfLife.Std().Seconds() / math.Ln2

func decay(elapsed structs.Duration) float64 { return math.Exp(-elapsed.Std().Seconds() / meanLife) }

// settle brings the history up to now.
func (a *Account) settle() {
	elapsed := a.tree.now.Sub(a.settled)
	if a.settled = a.tree.now; elapsed <= 0 {
		return
	}
	kept := decay(elapsed)
	for r, held := range a.Held.Vector() {
		a.history[r] = a.history[r]*kept + float64(held)*meanLife*(1-kept)
	}
}

// Recall adds earlier use, which was spread evenly over a time, to an account and all above it.
func (a *Account) Recall(use structs.Use, from, to structs.Time) {
	now := a.tree.now
	from, to = min(from, now-1), min(to, now)
	counts := decay(now.Sub(from + (to-from)/2))
	for ; a != nil; a = a.Parent {
		a.history[structs.ResourceCPUs] += counts * float64(use.CPUHeld)
		a.history[structs.ResourceMemory] += counts * float64(use.MemoryHeld) * float64(structs.MiB)
		a.history[structs.ResourceGPUs] += counts * float64(use.GPUHeld)
		a.sharedEra = 0
	}
}

// Share is the account's use of its dominant resource, present and recent, for its
// weight. Among siblings the lowest goes first.
func (a *Account) Share() float64 {
	if a.sharedEra == a.tree.era {
		return a.share
	}
	a.settle()
	a.share, a.sharedEra = 0, a.tree.era
	ahead, weight := horizon, 1.0
	if a.User == "" {
		ahead, weight = queueHorizon, a.Queue.Weight
	}
	for r, held := range a.Held.Vector() {
		if capacity := a.tree.capacity[r]; capacity > 0 {
			a.share = max(a.share, (a.history[r]+float64(held)*ahead.Std().Seconds())/capacity)
		}
	}
	a.share /= weight
	return a.share
}

// Guarantee is what a queue can take back: its own, scaled down if the cluster is too
// small for all.
func (a *Account) Guarantee() structs.Amounts {
	if a.User != "" {
		return structs.Amounts{}
	}
	g, scale := a.Queue.Guarantee, a.tree.scale
	return structs.Amounts{
		CPUs:   structs.MilliCPU(float64(g.CPUs) * scale[structs.ResourceCPUs]),
		Memory: structs.Bytes(float64(g.Memory) * scale[structs.ResourceMemory]),
		GPUs:   structs.MilliGPU(float64(g.GPUs) * scale[structs.ResourceGPUs]),
	}
}

// covers reports whether some work uses a guaranteed resource, and the account would be
// within its guarantee with n more of it.
func (a *Account) covers(work structs.Amounts, n int) bool {
	// GPUs are what is scarce, so no guarantee of anything else covers them.
	if own := a.Queue.Guarantee; a.User != "" || own == (structs.Amounts{}) || work.GPUs > 0 && own.GPUs == 0 {
		return false
	}
	uses, held := false, a.committed().Plus(work, n).Vector()
	for r, guaranteed := range a.Guarantee().Vector() {
		if guaranteed > 0 && held[r] > guaranteed {
			return false
		}
		uses = uses || guaranteed > 0 && work.Vector()[r] > 0
	}
	return uses
}

// Contests reports whether any queue can preempt at all.
func (t *Tree) Contests() bool { return t.contests }

// MayPreempt reports whether a user's demand could have any victim.
func (a *Account) MayPreempt(need structs.Amounts) bool {
	for above := a; above.Parent != nil; above = above.Parent {
		if above.covers(need, 1) {
			return true
		}
	}
	return *a.Queue.Preempt
}

// Outranks reports whether a user's demand may preempt some of another's work: in the
// same queue by priority, and else to bring its side up to its guarantee. Work within a
// guarantee is safe, and so then is the demand, which rules out a loop.
func (a *Account) Outranks(demand Demand, owner *Account, work Demand) bool {
	if a.Parent == owner.Parent {
		return *a.Queue.Preempt && demand.Priority > work.Priority
	}
	ours, theirs := siblings(a, owner)
	for above := owner; above != theirs.Parent; above = above.Parent {
		if above.covers(work.Need, 0) {
			return false
		}
	}
	return ours.covers(demand.Need, 1)
}
