package query

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// descend lists the queues below one, each before its children.
func descend(parent *structs.Queue) (queues []*structs.Queue) {
	for _, child := range parent.Children {
		queues = append(append(queues, child), descend(child)...)
	}
	return queues
}

// Queues shows every queue, each before its children.
func (r Reader) Queues(now structs.Time) []view.Queue {
	tree := r.State.Queues()
	accounts, _ := scheduler.Accounts(r.State, now)
	queues := descend(tree.Root)
	type sums struct {
		running, pending int
		weight, use      float64 // of its children
	}
	totals := map[*structs.Queue]*sums{tree.Root: {}}
	use := func(q *structs.Queue) float64 { return accounts.Queue(q.Path).Share() * q.Weight }
	for _, q := range queues {
		totals[q] = &sums{}
		totals[q.Parent].weight += q.Weight
		totals[q.Parent].use += use(q)
	}
	for tenant := range r.State.Tenants() {
		for q := tree.Find(tenant.Queue); q != nil; q = q.Parent {
			totals[q].running += tenant.Running
			totals[q].pending += tenant.Pending
		}
	}
	shown := make([]view.Queue, len(queues))
	for i, q := range queues {
		account, siblings := accounts.Queue(q.Path), totals[q.Parent]
		held, guarantee, contested := account.Held.Amounts, account.Guarantee(), tree.Root.Guarantee
		shown[i] = view.Queue{
			Path: q.Path, Weight: q.Weight, Guarantee: guarantee, Limit: q.Limit, Held: held,
			Borrowed: structs.Amounts{
				CPUs:   borrowed(held.CPUs, guarantee.CPUs, contested.CPUs),
				Memory: borrowed(held.Memory, guarantee.Memory, contested.Memory),
				GPUs:   borrowed(held.GPUs, guarantee.GPUs, contested.GPUs),
			},
			FairShare: q.Weight / siblings.weight, Running: totals[q].running, Pending: totals[q].pending,
		}
		if siblings.use > 0 {
			shown[i].Share = use(q) / siblings.use
		}
	}
	return shown
}

func borrowed[T ~int64](held, guaranteed, guaranteedToAll T) T {
	if guaranteedToAll == 0 {
		return 0
	}
	return max(held-guaranteed, 0)
}

// ReviewQueues says how a tree differs from the present one, and what in it may be a mistake.
func (r Reader) ReviewQueues(next *structs.QueueTree) view.QueuesApplied {
	review, present := view.QueuesApplied{Changes: []string{}}, r.State.Queues()
	for _, q := range descend(present.Root) {
		if next.Find(q.Path) == nil {
			review.Changes = append(review.Changes, "removed "+q.Path)
		}
	}
	for _, q := range descend(next.Root) {
		if before := present.Find(q.Path); before == nil {
			review.Changes = append(review.Changes, "added "+q.Path)
		} else if changed := changedSettings(before, q); changed != "" {
			review.Changes = append(review.Changes, "changed "+q.Path+": "+changed)
		}
		for _, user := range q.Users {
			if r.State.User(user) == nil {
				review.Warnings = append(review.Warnings, fmt.Sprintf("queue %s lists %s, and there is no such user", q.Path, user))
			}
		}
	}
	_, capacity := scheduler.Accounts(r.State, structs.Now())
	for i, promised := range next.Root.Guarantee.Vector() {
		if resource, has := structs.Resource(i), capacity.Vector()[i]; promised > has {
			review.Warnings = append(review.Warnings, fmt.Sprintf(
				"the guarantees come to %v = %s, and the open nodes have %s, so each is scaled down", resource, resource.Format(promised), resource.Format(has)))
		}
	}
	if !slices.Contains(next.Leaves(), structs.DefaultQueue) {
		review.Warnings = append(review.Warnings, "jobs cannot run in a queue named default, so each must name its queue")
	}
	return review
}

// changedSettings compares what is in force, so it takes in what a queue inherits.
func changedSettings(before, after *structs.Queue) string {
	was, is := settingsOf(before.QueueSpec), settingsOf(after.QueueSpec)
	for name := range was {
		if is[name] == nil {
			is[name] = json.RawMessage("none")
		}
	}
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if was[name] == nil {
			was[name] = json.RawMessage("none")
		}
		if !slices.Equal(was[name], is[name]) {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", name, was[name], is[name]))
		}
	}
	return strings.Join(changes, ", ")
}

func settingsOf(spec structs.QueueSpec) (settings map[string]json.RawMessage) {
	spec.Queues = nil
	encoded, _ := json.Marshal(spec) // a valid spec has a JSON form, which is an object
	_ = json.Unmarshal(encoded, &settings)
	return settings
}

// maxListed is how many jobs a [view.JobList] shows.
const maxListed = 10

// JobList shows the first of some jobs that the caller may see.
func (r Reader) JobList(ids []structs.JobID) (list view.JobList) {
	for _, id := range ids {
		switch job := r.State.Job(id); {
		case !r.Caller.ActsFor(job.User):
			list.Hidden++
		case len(list.Jobs) == maxListed:
			list.More++
		default:
			list.Jobs = append(list.Jobs, NewJob(job))
		}
	}
	return list
}
