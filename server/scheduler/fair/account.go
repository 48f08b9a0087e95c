// Package fair says whose turn it is, and how much more each may have.
//
// It keeps an account for each queue, and below each leaf for each of its users. It
// knows nothing of nodes or jobs, and has no clock.
package fair

import (
	"github.com/muster/muster/structs"
)

// Tree is the accounts of one queue tree.
type Tree struct {
	Root   *Account
	queues map[string]*Account
	users  map[[2]string]*Account

	now      structs.Time
	capacity [structs.Resources]float64
	// scale shrinks the guarantees to what the cluster has.
	scale [structs.Resources]float64
	// era changes whenever every share must be worked out again.
	era      int
	contests bool
	claimed  []*Account
	blocked  []*Account
}

// Account is what one queue, or one user in a leaf, holds and has held.
type Account struct {
	Queue  *structs.Queue // for a user, the leaf
	User   string
	Parent *Account
	Held   structs.Holdings

	tree       *Tree
	depth      int
	limit      *structs.Quota // nil if there is none
	careful    bool           // some limit from here up names a model
	limited    bool           // there is some limit from here up
	claim      structs.Amounts
	claimant   Rank
	modelClaim []structs.ModelShare
	reserved   structs.Amounts
	promised   structs.Holdings

	history   [structs.Resources]float64 // in resource-seconds, as of settled
	settled   structs.Time
	share     float64
	sharedEra int

	// turns is the children that have something to try. A user has instead its first demand.
	turns   []*Account
	first   Demand
	listed  bool // in its parent's turns
	blocked bool
}

// New returns empty accounts for some queues.
func New(queues *structs.QueueTree, now structs.Time) *Tree {
	t := &Tree{queues: map[string]*Account{}, users: map[[2]string]*Account{}, now: now, era: 1}
	t.Root = t.open(nil, queues.Root, "")
	var grow func(*Account)
	grow = func(parent *Account) {
		t.contests = t.contests || *parent.Queue.Preempt || parent.Queue.Guarantee != structs.Amounts{}
		for _, queue := range parent.Queue.Children {
			t.queues[queue.Path] = t.open(parent, queue, "")
			grow(t.queues[queue.Path])
		}
	}
	grow(t.Root)
	return t
}

func (t *Tree) open(parent *Account, queue *structs.Queue, user string) *Account {
	a := &Account{Queue: queue, User: user, Parent: parent, tree: t, limit: &queue.Limit, settled: t.now}
	if user != "" {
		a.limit = &queue.UserLimit
	}
	a.careful, a.limited = len(a.limit.GPUModels) > 0, !a.limit.IsZero()
	if !a.limited {
		a.limit = nil
	}
	if parent != nil {
		a.depth, a.careful, a.limited = parent.depth+1, a.careful || parent.careful, a.limited || parent.limited
	}
	return a
}

// Queue returns the account of a queue, or nil.
func (t *Tree) Queue(path string) *Account { return t.queues[path] }

// User returns the account of a user in a queue, or nil if there is no such queue.
func (t *Tree) User(queue, user string) *Account {
	a := t.users[[2]string{queue, user}]
	if leaf := t.queues[queue]; a == nil && leaf != nil {
		a = t.open(leaf, leaf.Queue, user)
		t.users[[2]string{queue, user}] = a
	}
	return a
}

// Advance sets the time, and what the cluster has in all.
func (t *Tree) Advance(now structs.Time, capacity structs.Amounts) {
	t.now, t.era = now, t.era+1
	promised := t.Root.Queue.Guarantee.Vector()
	for r, amount := range capacity.Vector() {
		t.capacity[r], t.scale[r] = float64(amount), min(1, float64(amount)/float64(max(promised[r], 1)))
	}
}

// Charge adds n times some holdings to an account and all above it.
func (a *Account) Charge(holdings structs.Holdings, n int) {
	for ; a != nil; a = a.Parent {
		a.settle()
		a.Held, a.sharedEra = a.Held.Plus(holdings, n), 0
	}
}

// Promise is Charge for what is about to come or go. It counts toward limits and guarantees,
// and is no use.
func (a *Account) Promise(holdings structs.Holdings, n int) {
	for ; a != nil; a = a.Parent {
		a.promised = a.promised.Plus(holdings, n)
	}
}

// Reserve keeps n times some headroom for a reservation, as Claim does, until it is undone.
func (a *Account) Reserve(need structs.Amounts, n int) {
	for ; a != nil; a = a.Parent {
		a.reserved = a.reserved.Plus(need, n)
	}
}

func (a *Account) committed() structs.Amounts { return a.Held.Amounts.Plus(a.promised.Amounts, 1) }

// Under reports whether a is other, or below it.
func (a *Account) Under(other *Account) bool {
	return a != nil && (a == other || a.Parent.Under(other))
}

// Set makes a user's account hold exactly so much.
func (a *Account) Set(held structs.Holdings) { a.Charge(held.Plus(a.Held, -1), 1) }

// siblings returns the accounts at or above a and b that have the same parent. They
// are the same if a and b are. Both are users'.
func siblings(a, b *Account) (*Account, *Account) {
	for a.depth > b.depth {
		a = a.Parent
	}
	for b.depth > a.depth {
		b = b.Parent
	}
	for a.Parent != b.Parent {
		a, b = a.Parent, b.Parent
	}
	return a, b
}
