package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// UsageFilter chooses days, both ends included, and which of [view.UsageKeys] to split them by.
type UsageFilter struct {
	By           []string
	Since, Until structs.DayNumber
}

// Use adds what runs now to the daily totals of what has ended.
func (r Reader) Use(filter UsageFilter, now structs.Time) []view.UsageRow {
	type source struct {
		day    structs.DayNumber
		tenant structs.TenantID
		model  string
	}
	sources := map[source]structs.Use{}
	add := func(from source, use structs.Use) {
		if from.day >= filter.Since && from.day <= filter.Until {
			sources[from] = sources[from].Plus(use)
		}
	}
	for daily := range r.State.Use(filter.Since) {
		add(source{daily.Day, daily.Tenant, daily.Model}, daily.Use)
	}
	for ledger := range r.State.Ledgers(0) {
		for alloc := range r.State.Live(ledger.Node.ID) {
			tenant := r.State.Job(alloc.Job).Tenant
			sample, _ := r.Usage(alloc.Node, alloc.ID)
			alloc.UseByDay(now, &sample, func(day structs.DayNumber, use structs.Use) { add(source{day, tenant, alloc.GPUModel}, use) })
		}
	}

	totals := map[view.UsageRow]structs.Use{}
	by := func(key, value string) string {
		if slices.Contains(filter.By, key) {
			return value
		}
		return ""
	}
	for from, use := range sources {
		tenant, user := r.State.Tenant(from.tenant), view.OtherUsers
		if r.Caller.ActsFor(tenant.User) {
			user = tenant.User
		}
		day := time.Unix(0, int64(from.day.Start())).UTC().Format(time.DateOnly)
		row := view.UsageRow{Day: by("day", day), Queue: by("queue", tenant.Queue), User: by("user", user), Model: by("model", from.model)}
		totals[row] = totals[row].Plus(use)
	}
	return usageRows(totals)
}

func usageRows(totals map[view.UsageRow]structs.Use) []view.UsageRow {
	const hour = 3600.0
	rows := []view.UsageRow{}
	for row, use := range totals {
		row.GPUHoursHeld, row.GPUHoursUsed = float64(use.GPUHeld)/1000/hour, float64(use.GPUUsed)/1000/hour
		row.CPUHoursHeld, row.CPUHoursUsed = float64(use.CPUHeld)/1000/hour, float64(use.CPUUsed)/1000/hour
		row.MemoryGiBHoursHeld = float64(use.MemoryHeld) / 1024 / hour
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b view.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User), cmp.Compare(a.Model, b.Model))
	})
	return rows
}
