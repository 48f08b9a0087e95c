package simulate

import (
	"cmp"
	"slices"

	"github.com/muster/muster/structs"
)

// shares measures fairness without the scheduler's help. At each moment it divides what is
// in use as an ideal scheduler would, to which work is a liquid: guarantees first, then by
// weight, and to nobody more than they want or may have.
type shares struct {
	resource structs.Resource // GPUs, or CPUs in a cluster that has none
	root     *account
	accounts map[[2]string]*account // by queue and user
	bends    []bend
}

// account is a queue, or a user in one. Amounts are in thousandths of the resource.
type account struct {
	queue            *structs.Queue
	user             string
	resource         structs.Resource
	parent           *account
	active           []*account // the children that want anything
	weight           float64
	guarantee, limit float64

	wanted, held int64
	most, due    float64 // of what is being divided

	// These add up the seconds during which some of its work waited.
	backlogged, heldSum, dueSum, belowGuarantee float64
}

func newShares(queues *structs.QueueTree, capacity structs.Amounts) *shares {
	s := &shares{resource: structs.ResourceGPUs, accounts: map[[2]string]*account{}}
	if capacity.GPUs == 0 {
		s.resource = structs.ResourceCPUs
	}
	var open func(*account, *structs.Queue)
	open = func(parent *account, q *structs.Queue) {
		a := &account{
			queue: q, resource: s.resource, parent: parent, weight: q.Weight,
			guarantee: float64(q.Guarantee.Vector()[s.resource]), limit: float64(q.Limit.Vector()[s.resource]),
		}
		s.accounts[[2]string{q.Path}] = a
		for _, child := range q.Children {
			open(a, child)
		}
	}
	open(nil, queues.Root)
	s.root = s.accounts[[2]string{}]
	return s
}

func (s *shares) user(queue, user string) *account {
	key := [2]string{queue, user}
	if s.accounts[key] == nil {
		leaf := s.accounts[[2]string{queue}]
		s.accounts[key] = &account{
			queue: leaf.queue, user: user, resource: s.resource, parent: leaf, weight: 1, limit: float64(leaf.queue.UserLimit.Vector()[s.resource]),
		}
	}
	return s.accounts[key]
}

// want adds n times some amounts to what an account's jobs need, whether they run or wait.
func (a *account) want(amounts structs.Amounts, n int64) {
	more := n * amounts.Vector()[a.resource]
	for ; a != nil && more != 0; a = a.parent {
		switch a.wanted += more; {
		case a.parent == nil:
		case a.wanted == more:
			a.parent.active = append(a.parent.active, a)
		case a.wanted == 0:
			a.parent.active = slices.DeleteFunc(a.parent.active, func(other *account) bool { return other == a })
		}
	}
}

func (a *account) hold(amounts structs.Amounts, n int64) {
	for ; a != nil; a = a.parent {
		a.held += n * amounts.Vector()[a.resource]
	}
}

// pass counts a time in which nothing changed.
func (s *shares) pass(elapsed structs.Duration) {
	if elapsed > 0 && s.root.wanted > s.root.held {
		s.root.measure()
		s.root.due = float64(s.root.held)
		s.count(s.root, elapsed.Std().Seconds())
	}
}

// measure works out the most that an account, and each below it, could use.
func (a *account) measure() float64 {
	a.most = 0
	if a.user != "" {
		a.most = float64(a.wanted)
	}
	for _, child := range a.active {
		a.most += child.measure()
	}
	a.most = min(a.most, a.limit)
	return a.most
}

func (a *account) least() float64 { return min(a.guarantee, a.most) }

func (s *shares) count(a *account, seconds float64) {
	if a.wanted <= a.held {
		return
	}
	a.backlogged += seconds
	a.heldSum += seconds * float64(a.held)
	a.dueSum += seconds * a.due
	if float64(a.held) < a.least() {
		a.belowGuarantee += seconds
	}
	s.divide(a.due, a.active)
	for _, child := range a.active {
		s.count(child, seconds)
	}
}

// bend is a level at which an account starts or stops taking more.
type bend struct{ level, slope float64 }

// divide raises a level until the accounts have the total between them. Each gets the level
// times its weight, within its least and its most.
func (s *shares) divide(total float64, among []*account) {
	var level, slope, given float64
	s.bends = s.bends[:0]
	for _, a := range among {
		given += a.least()
		s.bends = append(s.bends, bend{a.least() / a.weight, a.weight}, bend{a.most / a.weight, -a.weight})
	}
	if given > total {
		for _, a := range among {
			a.due = a.least() * total / given
		}
		return
	}
	slices.SortFunc(s.bends, func(a, b bend) int { return cmp.Compare(a.level, b.level) })
	for _, b := range s.bends {
		more := slope * (b.level - level)
		if given+more > total {
			level += (total - given) / slope
			break
		}
		level, slope, given = b.level, slope+b.slope, given+more
	}
	for _, a := range among {
		a.due = min(max(level*a.weight, a.least()), a.most)
	}
}
