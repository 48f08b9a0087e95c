package fair

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// Demand is what order needs to know of something that waits.
type Demand struct {
	Rank
	Need structs.Amounts
}

// Rank orders one user's work, and all of a fifo queue's: by priority, then by age. Work
// that runs again keeps its rank.
type Rank struct {
	Priority int
	Job      structs.JobID
	Task     int
}

// Compare is negative if r goes first.
func (r Rank) Compare(other Rank) int {
	switch {
	case r.Priority != other.Priority:
		return other.Priority - r.Priority
	case r.Job != other.Job:
		return cmp.Compare(r.Job, other.Job)
	default:
		return r.Task - other.Task
	}
}

// Compare is negative if the first of two users' demands goes first. That is decided where
// their branches part: a side within its guarantee before one that is not, and then the
// lower share.
func Compare(a *Account, aDemand Demand, b *Account, bDemand Demand) int {
	a, b = siblings(a, b)
	// Where priority preempts, to start the lower would only be to stop it again.
	byPriority := a.User != "" && (a.Queue.Order == structs.OrderFIFO || *a.Queue.Preempt && aDemand.Priority != bDemand.Priority)
	if a != b && !byPriority {
		switch aOwed, bOwed := a.covers(aDemand.Need, 1), b.covers(bDemand.Need, 1); {
		case aOwed && !bOwed:
			return -1
		case bOwed && !aOwed:
			return 1
		case a.Share() != b.Share():
			return cmp.Compare(a.Share(), b.Share())
		}
	}
	return aDemand.Compare(bDemand.Rank)
}

// Offer says what a user would start next.
func (a *Account) Offer(first Demand) {
	a.first = first
	a.list(true)
}

// Withdraw says that a user has nothing to try.
func (a *Account) Withdraw() { a.list(false) }

func (a *Account) list(wanted bool) {
	if wanted = wanted && !a.blocked; a.listed == wanted || a.Parent == nil {
		return
	}
	parent := a.Parent
	if a.listed = wanted; wanted {
		parent.turns = append(parent.turns, a)
	} else {
		parent.turns = slices.DeleteFunc(parent.turns, func(other *Account) bool { return other == a })
	}
	parent.list(len(parent.turns) > 0)
}

// Busy reports whether anyone has something to try.
func (t *Tree) Busy() bool { return len(t.Root.turns) > 0 }

// Yields reports whether another queue has something to try that goes before a user's demand.
func (a *Account) Yields(demand Demand) bool {
	if !a.tree.Busy() {
		return false
	}
	next := a.tree.Root.next()
	return next.Parent != a.Parent && Compare(next, next.first, a, demand) < 0
}

// Next returns the user whose turn it is, and whether anyone else is waiting for one.
func (t *Tree) Next() (user *Account, contested bool) {
	user = t.Root.next()
	for a := user.Parent; a != nil; a = a.Parent {
		contested = contested || len(a.turns) > 1
	}
	return user, contested
}

func (a *Account) next() *Account {
	if a.User != "" {
		return a
	}
	best := a.turns[0].next()
	for _, child := range a.turns[1:] {
		if user := child.next(); Compare(user, user.first, best, best.first) < 0 {
			best = user
		}
	}
	return best
}

// Block takes a queue out of turn until Reopen.
func (a *Account) Block() {
	a.list(false)
	a.blocked, a.tree.blocked = true, append(a.tree.blocked, a)
}

// Reopen lifts every block and claim.
func (t *Tree) Reopen() {
	for _, a := range t.blocked {
		a.blocked = false
		a.list(len(a.turns) > 0)
	}
	for _, a := range t.claimed {
		a.claim, a.modelClaim = structs.Amounts{}, nil
	}
	t.blocked, t.claimed = t.blocked[:0], t.claimed[:0]
}
