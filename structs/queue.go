package structs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// QueueSpec is a queue as an operator describes it. What is left out of Order and the
// settings below it comes from the parent.
type QueueSpec struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight,omitempty"` // against its siblings; by default 1
	// Guarantee is what it can take back from those who have borrowed it. By default it is
	// the sum of its children's.
	Guarantee Amounts  `json:"guarantee,omitzero"`
	Limit     Quota    `json:"limit,omitzero"`
	Users     []string `json:"users,omitempty"` // who may submit to it and below it; by default everyone

	Order    QueueOrder `json:"order,omitempty"`
	Backfill *bool      `json:"backfill,omitempty"`
	// ReserveAfter is how long the job at its head waits before capacity is set aside.
	ReserveAfter *Duration `json:"reserve_after,omitempty"`
	Preempt      *bool     `json:"preempt,omitempty"` // by priority, within it
	// UserLimit is for each user, in each queue that jobs run in.
	UserLimit        Quota    `json:"user_limit,omitzero"`
	DefaultTimeLimit Duration `json:"default_time_limit,omitempty"`
	MaxTimeLimit     Duration `json:"max_time_limit,omitempty"`

	Queues []QueueSpec `json:"queues,omitempty"`
}

// QueueOrder says whose job goes next within a queue.
type QueueOrder uint8

// The orders.
const (
	OrderInherited QueueOrder = iota
	OrderFair                 // the user with the least use; and of theirs, by priority and age
	OrderFIFO                 // by priority and age, whoever's it is
)

var queueOrders = names[QueueOrder]{"", "fair", "fifo"}

func (o QueueOrder) String() string { return queueOrders.of(o) }

// MarshalText implements [encoding.TextMarshaler].
func (o QueueOrder) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (o *QueueOrder) UnmarshalText(text []byte) error { return queueOrders.parse(text, o) }

// DefaultReserveAfter keeps short waits from idling anything.
const DefaultReserveAfter = Minute

// Limits of the tree.
const (
	MaxQueueDepth = 8
	MaxQueues     = 10_000
)

// Queue is a queue in its tree, with every setting filled in. Jobs run in the leaves.
type Queue struct {
	QueueSpec
	Path     string // "research/vision"; empty for the root
	Parent   *Queue
	Children []*Queue
}

// QueueTree is all of a cluster's queues.
type QueueTree struct {
	Root   *Queue // its Queues are the specs as they were given
	byPath map[string]*Queue
}

// QueueError is a fault in one setting of a queue. A reader of queue files turns its
// place into a line.
type QueueError struct {
	Path  string
	Field string // as a queue file spells it
	Err   error
}

func (e *QueueError) Error() string { return fmt.Sprintf("queue %q: %s: %v", e.Path, e.Field, e.Err) }
func (e *QueueError) Unwrap() error { return e.Err }

func (q *Queue) invalid(field, format string, args ...any) *QueueError {
	return &QueueError{Path: q.Path, Field: field, Err: fmt.Errorf(format, args...)}
}

// DefaultQueues are those of a new cluster.
func DefaultQueues() []QueueSpec { return []QueueSpec{{Name: DefaultQueue}} }

// NewQueueTree checks specs, and builds their tree. Its error is a [*QueueError].
func NewQueueTree(specs []QueueSpec) (*QueueTree, error) {
	t := &QueueTree{byPath: map[string]*Queue{}, Root: &Queue{QueueSpec: QueueSpec{
		Weight: 1, Order: OrderFair, Backfill: new(true), ReserveAfter: new(DefaultReserveAfter), Preempt: new(false), Queues: specs,
	}}}
	if len(specs) == 0 {
		return nil, t.Root.invalid("queues", "a cluster needs at least one queue")
	}
	if err := t.grow(t.Root, 1); err != nil {
		return nil, err
	}
	return t, nil
}

// Find returns the queue at a path, or nil.
func (t *QueueTree) Find(path string) *Queue { return t.byPath[path] }

// Leaves lists the paths that jobs can name.
func (t *QueueTree) Leaves() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.byPath)), func(path string) bool { return len(t.byPath[path].Children) > 0 })
}

func (t *QueueTree) grow(parent *Queue, depth int) *QueueError {
	var promised Amounts
	for _, spec := range parent.Queues {
		q := parent.child(spec)
		switch {
		case depth > MaxQueueDepth:
			return q.invalid("name", "the tree is at most %d deep", MaxQueueDepth)
		case len(t.byPath) == MaxQueues:
			return q.invalid("name", "a cluster has at most %d queues", MaxQueues)
		case t.byPath[q.Path] != nil:
			return q.invalid("name", "another queue has this name")
		}
		t.byPath[q.Path], parent.Children = q, append(parent.Children, q)
		if err := cmp.Or(t.grow(q, depth+1), q.validate()); err != nil {
			return err
		}
		promised = promised.Plus(q.Guarantee, 1)
	}
	own := &parent.Guarantee
	*own = Amounts{cmp.Or(own.CPUs, promised.CPUs), cmp.Or(own.Memory, promised.Memory), cmp.Or(own.GPUs, promised.GPUs)}
	for r, sum := range promised.Vector() {
		if r := Resource(r); sum > own.Vector()[r] {
			return parent.invalid("guarantee", "its queues are guaranteed %v = %s in all, which is more than it is", r, r.Format(sum))
		}
	}
	return nil
}

func (q *Queue) child(spec QueueSpec) *Queue {
	child := &Queue{QueueSpec: spec, Path: spec.Name, Parent: q}
	if q.Path != "" {
		child.Path = q.Path + "/" + spec.Name
	}
	setDefault(&child.Weight, 1)
	setDefault(&child.Order, q.Order)
	setDefault(&child.Backfill, q.Backfill)
	setDefault(&child.ReserveAfter, q.ReserveAfter)
	setDefault(&child.Preempt, q.Preempt)
	setDefault(&child.MaxTimeLimit, q.MaxTimeLimit)
	if child.DefaultTimeLimit == 0 && q.DefaultTimeLimit != 0 {
		child.DefaultTimeLimit = min(q.DefaultTimeLimit, cmp.Or(child.MaxTimeLimit, q.DefaultTimeLimit))
	}
	if child.UserLimit.IsZero() {
		child.UserLimit = q.UserLimit
	}
	return child
}

func (q *Queue) validate() *QueueError {
	switch {
	case CheckName(q.Name) != nil:
		return q.invalid("name", "%w", CheckName(q.Name))
	case !(q.Weight >= 0.001 && q.Weight <= 1e6):
		return q.invalid("weight", "%v is not from 0.001 to 1000000", q.Weight)
	case q.Order > OrderFIFO:
		return q.invalid("order", "%v is not an order", q.Order)
	case q.MaxTimeLimit != 0 && q.DefaultTimeLimit > q.MaxTimeLimit:
		return q.invalid("default_time_limit", "it is above max_time_limit, %v", q.MaxTimeLimit)
	case q.Parent.MaxTimeLimit != 0 && q.MaxTimeLimit > q.Parent.MaxTimeLimit:
		return q.invalid("max_time_limit", "it is above that of %s, %v", q.Parent.Path, q.Parent.MaxTimeLimit)
	case q.Limit.Exceeded(Holdings{Amounts: q.Guarantee}) != "":
		return q.invalid("guarantee", "it is above the limit of %s", q.Limit.Exceeded(Holdings{Amounts: q.Guarantee}))
	case q.Users != nil && len(q.Users) == 0:
		return q.invalid("users", "the list is empty: leave it out to let everyone in")
	}
	for _, user := range q.Users {
		if err := CheckName(user); err != nil {
			return q.invalid("users", "%w", err)
		}
	}
	if err := GPUModels(slices.Sorted(maps.Keys(q.Limit.GPUModels))).validate(); err != nil {
		return q.invalid("limit", "%w", err)
	}
	if err := GPUModels(slices.Sorted(maps.Keys(q.UserLimit.GPUModels))).validate(); err != nil {
		return q.invalid("user_limit", "%w", err)
	}
	return nil
}
