package query

import (
	"slices"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Cluster counts the nodes, jobs and allocations. The servers are not in the
// state, so they are given.
func (r Reader) Cluster(leader string, servers []view.Server) view.Cluster {
	totals := r.State.Totals()
	cluster := view.Cluster{
		Leader: leader, Servers: orEmpty(servers),
		Nodes:       map[view.NodeState]int{view.NodeReady: 0},
		Jobs:        view.JobTotals{Pending: totals.PendingJobs, Running: totals.RunningJobs},
		Allocations: view.AllocationTotals{Live: totals.LiveAllocations, PlacedTotal: totals.Placed},
	}
	for ledger := range r.State.Ledgers(0) {
		if present(ledger) {
			cluster.Nodes[nodeState(ledger)]++
		}
	}
	return cluster
}

// Users lists, by name, every user for an admin and the caller alone for others.
func (r Reader) Users() []view.User {
	users := []view.User{}
	for user := range r.State.Users() {
		if r.Caller.ActsFor(user.Name) {
			users = append(users, NewUser(user))
		}
	}
	slices.SortFunc(users, func(a, b view.User) int { return strings.Compare(a.Name, b.Name) })
	return users
}

// NewUser shows a user.
func NewUser(user *structs.User) view.User {
	return view.User{Name: user.Name, Account: user.Account, Admin: user.Admin}
}
