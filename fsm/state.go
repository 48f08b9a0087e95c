package fsm

import (
	"iter"
	"math"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
)

// State is the cluster at one Raft index. Neither it nor any record in it ever
// changes, so any number of goroutines can read it without a lock. A lookup that
// finds nothing returns nil.
type State struct {
	meta meta

	// The records, which a snapshot stores.
	users       table[*structs.User]
	tokens      table[*structs.Token]
	ledgers     table[*structs.Ledger] // each holds its node
	jobs        table[*structs.Job]
	allocations table[*structs.Allocation] // by instance and attempt
	again       table[*structs.Allocation] // the last attempts of instances that wait for another
	receipts    [2]table[receipt]          // the newer generation, then the older
	queues      *structs.QueueTree
	tenants     table[*structs.Tenant]
	use         table[*structs.DailyUse] // by day, tenant and model
	holds       table[*Hold]             // by first instance

	// What follows from the records.
	tenantsByName table[structs.TenantID]
	live          table[*structs.Allocation] // by node and id
	nodesByName   table[structs.NodeID]
	jobsByName    table[structs.JobID] // each job twice: under its user, and under its user and name
	unfinished    table[structs.JobID]
	finished      table[structs.JobID] // by when
	dependents    table[structs.JobID] // by the unfinished job that they wait for
	runningJobs   int

	checkpoints []checkpoint
}

type meta struct {
	Format  format.Version
	Index   uint64
	Cluster structs.Cluster

	LastJob        structs.JobID
	LastAlloc      structs.AllocID
	LastNode       structs.NodeID
	LastPlan       uint64
	LastCheckpoint uint64
	NodesVersion   uint64
	ReceiptsSince  structs.Time // when the newer generation began
}

func newState() *State {
	queues, _ := structs.NewQueueTree(structs.DefaultQueues()) // they are valid
	return &State{
		meta:          meta{Format: 1},
		queues:        queues,
		tenants:       newTable[*structs.Tenant](),
		tenantsByName: newTable[structs.TenantID](),
		use:           newTable[*structs.DailyUse](),
		holds:         newTable[*Hold](),
		users:         newTable[*structs.User](),
		tokens:        newTable[*structs.Token](),
		ledgers:       newTable[*structs.Ledger](),
		jobs:          newTable[*structs.Job](),
		allocations:   newTable[*structs.Allocation](),
		again:         newTable[*structs.Allocation](),
		receipts:      [2]table[receipt]{newTable[receipt](), newTable[receipt]()},
		live:          newTable[*structs.Allocation](),
		nodesByName:   newTable[structs.NodeID](),
		jobsByName:    newTable[structs.JobID](),
		unfinished:    newTable[structs.JobID](),
		finished:      newTable[structs.JobID](),
		dependents:    newTable[structs.JobID](),
	}
}

func (s *State) copy() *State {
	return &State{
		meta:          s.meta,
		queues:        s.queues,
		tenants:       s.tenants.copy(),
		tenantsByName: s.tenantsByName.copy(),
		use:           s.use.copy(),
		holds:         s.holds.copy(),
		users:         s.users.copy(),
		tokens:        s.tokens.copy(),
		ledgers:       s.ledgers.copy(),
		jobs:          s.jobs.copy(),
		allocations:   s.allocations.copy(),
		again:         s.again.copy(),
		receipts:      [2]table[receipt]{s.receipts[0].copy(), s.receipts[1].copy()},
		live:          s.live.copy(),
		nodesByName:   s.nodesByName.copy(),
		jobsByName:    s.jobsByName.copy(),
		unfinished:    s.unfinished.copy(),
		finished:      s.finished.copy(),
		dependents:    s.dependents.copy(),
		runningJobs:   s.runningJobs,
		checkpoints:   s.checkpoints,
	}
}

// Index is that of the last Raft entry applied.
func (s *State) Index() uint64 { return s.meta.Index }

// Format is the version in which entries and snapshots are written.
func (s *State) Format() format.Version { return s.meta.Format }

// Cluster returns the cluster's settings, which are zero before [Init].
func (s *State) Cluster() structs.Cluster { return s.meta.Cluster }

// LastPlan is the Number of the last [Plan] applied.
func (s *State) LastPlan() uint64 { return s.meta.LastPlan }

// NodesVersion changes whenever a node's record does, but not with its ledger.
func (s *State) NodesVersion() uint64 { return s.meta.NodesVersion }

// Totals counts what a state holds.
type Totals struct {
	PendingJobs, RunningJobs, FinishedJobs int
	LiveAllocations                        int
	Placed                                 uint64 // allocations ever made
}

// Totals costs O(1).
func (s *State) Totals() Totals {
	return Totals{
		PendingJobs: s.unfinished.len() - s.runningJobs, RunningJobs: s.runningJobs, FinishedJobs: s.finished.len(),
		LiveAllocations: s.live.len(), Placed: uint64(s.meta.LastAlloc),
	}
}

// User finds a user by name.
func (s *State) User(name string) *structs.User { return s.users.get(digestKey([]byte(name))) }

// Users yields every user, in no useful order.
func (s *State) Users() iter.Seq[*structs.User] { return s.users.all() }

// Token finds a token by the hash of its secret. It may have expired.
func (s *State) Token(hash structs.TokenHash) *structs.Token {
	if token := s.tokens.get(keyOf(hash)); token != nil && token.Hash == hash {
		return token
	}
	return nil
}

// Ledger finds a node's ledger, which holds the node.
func (s *State) Ledger(id structs.NodeID) *structs.Ledger { return s.ledgers.get(idKey(id)) }

// LedgerNamed finds a node's ledger by the node's name. The node may have been
// removed.
func (s *State) LedgerNamed(name string) *structs.Ledger {
	return s.Ledger(s.nodesByName.get(digestKey([]byte(name))))
}

// Ledgers yields the ledger of every node, removed ones too, in order of id
// from the given one.
func (s *State) Ledgers(from structs.NodeID) iter.Seq[*structs.Ledger] {
	return s.ledgers.upFrom(idKey(from))
}

// Job finds a job.
func (s *State) Job(id structs.JobID) *structs.Job { return s.jobs.get(idKey(id)) }

// Newest starts a list of jobs at its beginning.
const Newest = structs.JobID(math.MaxUint64)

// Jobs yields the jobs with ids up to from, newest first.
func (s *State) Jobs(from structs.JobID) iter.Seq[*structs.Job] { return s.jobs.downFrom(idKey(from)) }

// UnfinishedJobs is Jobs for those that are not final.
func (s *State) UnfinishedJobs(from structs.JobID) iter.Seq[*structs.Job] {
	return s.resolve(s.unfinished.downFrom(idKey(from)), nil)
}

// JobsOf is Jobs for one user.
func (s *State) JobsOf(user string, from structs.JobID) iter.Seq[*structs.Job] {
	return s.resolve(s.jobsByName.downFrom(key{nameGroup(user), uint64(from)}),
		func(job *structs.Job) bool { return job.User == user })
}

// JobsNamed is Jobs for one user and one name.
func (s *State) JobsNamed(user, name string, from structs.JobID) iter.Seq[*structs.Job] {
	return s.resolve(s.jobsByName.downFrom(key{nameGroup(user, name), uint64(from)}),
		func(job *structs.Job) bool { return job.User == user && job.Spec.Name == name })
}

// FinishedJobs yields the final jobs, starting with the one that ended first.
func (s *State) FinishedJobs() iter.Seq[*structs.Job] { return s.resolve(s.finished.all(), nil) }

func (s *State) resolve(ids iter.Seq[structs.JobID], keep func(*structs.Job) bool) iter.Seq[*structs.Job] {
	return func(yield func(*structs.Job) bool) {
		for id := range ids {
			if job := s.Job(id); (keep == nil || keep(job)) && !yield(job) {
				return
			}
		}
	}
}

// Allocations yields every attempt of a job, in order of task, index and attempt.
func (s *State) Allocations(job structs.JobID) iter.Seq[*structs.Allocation] {
	return s.AllocationsFrom(structs.Instance{Job: job}, 0)
}

// AllocationsFrom is Allocations, starting at the given attempt or after it.
func (s *State) AllocationsFrom(in structs.Instance, attempt int) iter.Seq[*structs.Allocation] {
	return s.allocations.upFrom(attemptKey(in, attempt))
}

// Attempt finds one attempt of an instance, or with 0 its latest.
func (s *State) Attempt(in structs.Instance, attempt int) *structs.Allocation {
	from := attemptKey(in, attempt)
	if attempt == 0 {
		from = attemptKey(in, math.MaxUint32)
	}
	for alloc := range s.allocations.downFrom(from) {
		if alloc.Instance == in && (attempt == 0 || attempt == alloc.Attempt) {
			return alloc
		}
		break
	}
	return nil
}

// Again yields the last attempt of each of a job's instances that waits for
// another, in order of task and index.
func (s *State) Again(job structs.JobID) iter.Seq[*structs.Allocation] {
	return s.again.upFrom(key{group: uint64(job)})
}

// Waits reports whether an instance wants a place. If it has run before, previous
// is its last attempt.
func (s *State) Waits(in structs.Instance) (previous *structs.Allocation, waits bool) {
	return s.waits(s.Job(in.Job), in)
}

func (s *State) waits(job *structs.Job, in structs.Instance) (previous *structs.Allocation, waits bool) {
	if job == nil || in.Task < 0 || in.Task >= len(job.Tasks) {
		return nil, false
	}
	if job.Tasks[in.Task].Fresh.Contains(in.Index) {
		return nil, true
	}
	previous = s.again.get(attemptKey(in, 0))
	return previous, previous != nil && previous.Instance == in
}

// Live yields the allocations that hold resources on a node, oldest first.
func (s *State) Live(node structs.NodeID) iter.Seq[*structs.Allocation] {
	return s.live.upFrom(liveKey(node, 0))
}

// LiveAllocation finds one of Live.
func (s *State) LiveAllocation(node structs.NodeID, id structs.AllocID) *structs.Allocation {
	return s.live.get(liveKey(node, id))
}
