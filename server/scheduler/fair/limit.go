package fair

import (
	"math"

	"github.com/muster/muster/structs"
)

// Limited reports whether any limit applies to the account.
func (a *Account) Limited() bool { return a.limited }

// LimitsModels reports whether it matters to any limit which GPUs the account gets.
func (a *Account) LimitsModels() bool { return a.careful }

// Headroom says how many times need fits within every limit from a up, models apart, and
// whose limit allows no more.
func (a *Account) Headroom(need structs.Amounts) (times int, binding *Account) {
	times = math.MaxInt
	for ; a != nil && a.limited; a = a.Parent {
		if a.limit == nil {
			continue
		}
		taken, limits := a.committed().Plus(a.claim, 1).Vector(), a.limit.Vector()
		for r, amount := range need.Vector() {
			if amount > 0 && limits[r] != structs.NoLimit && int(max(limits[r]-taken[r], 0)/amount) < times {
				times, binding = int(max(limits[r]-taken[r], 0)/amount), a
			}
		}
	}
	return times, binding
}

// Refuses returns the first account from a up that more would take over its limit, and
// that limit in words; or nil. What is already over a limit that more does not touch is
// no obstacle.
func (a *Account) Refuses(more structs.Holdings) (binding *Account, limit string) {
	for ; a != nil && a.limited; a = a.Parent {
		if a.limit == nil {
			continue
		}
		if limit := a.limit.Concerning(more).Exceeded(a.Held.Plus(a.promised, 1).Plus(more, 1)); limit != "" {
			return a, limit
		}
	}
	return nil, ""
}

// RefusesPromised is Refuses for what the account has been promised already.
func (a *Account) RefusesPromised(promised structs.Holdings) (binding *Account, limit string) {
	a.Promise(promised, -1)
	defer a.Promise(promised, 1)
	return a.Refuses(promised)
}

// Claim keeps the headroom that one demand waits for from those that come after it, until
// Reopen. Small jobs could otherwise keep an account too near its limit for ever.
func (a *Account) Claim(need structs.Amounts) {
	if a.claim == (structs.Amounts{}) {
		a.claim, a.tree.claimed = need, append(a.tree.claimed, a)
	}
}
