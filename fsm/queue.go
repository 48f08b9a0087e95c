package fsm

import (
	"fmt"
	"iter"
	"strings"

	"github.com/muster/muster/structs"
)

// ApplyQueues replaces the queue tree. It is refused whole if it would leave an
// unfinished job with no way to run.
type ApplyQueues struct{ Queues []structs.QueueSpec }

func (op *ApplyQueues) apply(m *Machine) Result {
	tree, err := structs.NewQueueTree(op.Queues)
	if err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	const shown = 5
	var examples []string
	stranded := 0
	for job := range m.state.UnfinishedJobs(Newest) {
		if _, err := tree.Holds(job.Spec); err != nil {
			if stranded++; stranded <= shown {
				examples = append(examples, fmt.Sprintf("job %d of %s (%v)", job.ID, job.User, err))
			}
		}
	}
	if stranded > 0 {
		return refuse(ErrConflict, "this would strand %d of the unfinished jobs, so let them end or stop them first: %s", stranded, strings.Join(examples, "; "))
	}
	m.state.queues = tree
	return Result{}
}

// Queues returns the queue tree. It is the same pointer until the tree is replaced.
func (s *State) Queues() *structs.QueueTree { return s.queues }

// admit checks a job against its queue, and returns its spec with the queue's time limit.
func (s *State) admit(user *structs.User, spec *structs.JobSpec) (*structs.JobSpec, Result) {
	queue, err := s.queues.Holds(spec)
	if err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	if !queue.Admits(user.Name) {
		return nil, refuse(ErrForbidden, "%s is not among the users of queue %s", user.Name, queue.Path)
	}
	limit, err := queue.TimeLimit(spec.TimeLimit)
	if err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	if limit != spec.TimeLimit {
		spec = new(*spec)
		spec.TimeLimit = limit
	}
	return spec, Result{}
}

// Tenant finds a tenant.
func (s *State) Tenant(id structs.TenantID) *structs.Tenant { return s.tenants.get(idKey(id)) }

// Tenants yields everyone who has ever had a job, once for each queue.
func (s *State) Tenants() iter.Seq[*structs.Tenant] { return s.tenants.all() }

func tenantKey(queue, user string) key { return digestKey([]byte(queue + "\x00" + user)) }

func (s *State) putTenant(tenant *structs.Tenant) {
	s.tenants.put(idKey(tenant.ID), tenant)
	s.tenantsByName.put(tenantKey(tenant.Queue, tenant.User), tenant.ID)
}

// tenantOf finds a tenant, or adds one.
func (s *State) tenantOf(queue, user string) structs.TenantID {
	id, known := s.tenantsByName.lookup(tenantKey(queue, user))
	if !known {
		id = structs.TenantID(s.tenants.len() + 1)
		s.putTenant(&structs.Tenant{ID: id, Queue: queue, User: user})
	}
	return id
}

// editTenant returns a tenant that may be changed in place.
func (m *Machine) editTenant(id structs.TenantID) *structs.Tenant {
	tenant := m.tenants[id]
	if tenant == nil {
		tenant = new(*m.state.Tenant(id))
		m.state.tenants.put(idKey(id), tenant)
		m.tenants[id] = tenant
	}
	return tenant
}

// countJob adds n of a job, as it now is, to its tenant.
func countJob(tenant *structs.Tenant, job *structs.Job, n int) {
	switch job.State {
	case structs.JobPending:
		tenant.Pending += n
	case structs.JobRunning:
		tenant.Running += n
	default:
	}
}

// Use yields the daily totals of allocations that have ended, from a day on. They outlive
// their jobs.
func (s *State) Use(from structs.DayNumber) iter.Seq[*structs.DailyUse] {
	return s.use.allFrom(key{group: useKey(from, 0, "").group})
}

func useKey(day structs.DayNumber, tenant structs.TenantID, model string) key {
	return key{uint64(max(day, 0))<<32 | uint64(tenant), nameGroup(model)}
}

// charge adds an allocation that has ended to its tenant's totals.
func (s *State) charge(tenant structs.TenantID, alloc *structs.Allocation) {
	alloc.UseByDay(alloc.Outcome.At, alloc.Outcome.Usage, func(day structs.DayNumber, use structs.Use) {
		k := useKey(day, tenant, alloc.GPUModel)
		if earlier := s.use.get(k); earlier != nil {
			use = use.Plus(earlier.Use)
		}
		s.use.put(k, &structs.DailyUse{Day: day, Tenant: tenant, Model: alloc.GPUModel, Use: use})
	})
}
