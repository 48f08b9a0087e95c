package scheduler

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fair"
	"github.com/muster/muster/structs"
)

// recallAccounts starts the accounts with the use that the state remembers.
func recallAccounts(view *fsm.State, now structs.Time) *fair.Tree {
	accounts := fair.New(view.Queues(), now)
	recall := func(id structs.TenantID, use structs.Use, from, to structs.Time) {
		if tenant := view.Tenant(id); accounts.Queue(tenant.Queue) != nil {
			accounts.User(tenant.Queue, tenant.User).Recall(use, from, to)
		}
	}
	for day := range view.Use(structs.DayOf(now.Add(-10 * fair.HalfLife))) {
		recall(day.Tenant, day.Use, day.Day.Start(), (day.Day + 1).Start())
	}
	for ledger := range view.Ledgers(0) {
		for alloc := range view.Live(ledger.Node.ID) {
			tenant := view.Job(alloc.Job).Tenant
			alloc.UseByDay(now, nil, func(day structs.DayNumber, use structs.Use) {
				recall(tenant, use, max(day.Start(), alloc.Created), (day + 1).Start())
			})
		}
	}
	return accounts
}

func anyOnNotice(view *fsm.State) bool {
	for ledger := range view.Ledgers(0) {
		for alloc := range view.Live(ledger.Node.ID) {
			if alloc.OnNotice {
				return true
			}
		}
	}
	return false
}
